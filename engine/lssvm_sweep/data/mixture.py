"""The two-class mixture x = mu_a + A z, where A A' = C_a."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import Covariance, trace_of_product
from lssvm_sweep.data.entries import Entries, Normal
from lssvm_sweep.data.sampler import Sampler
from lssvm_sweep.data.streams import Draw, Stream
from lssvm_sweep.data.traces import Traces

_NO_FOURTH_MOMENT = "the entries have no fourth moment, so the distances have no variance"


@dataclass(frozen=True, eq=False)
class Mixture(Sampler):
    means: Floats
    """(2, p)"""
    covariances: tuple[Covariance, Covariance]
    entries: tuple[Entries, Entries] = (Normal(), Normal())

    @property
    def p(self) -> int:
        return self.means.shape[1]

    @property
    def beyond_theorem(self) -> str:
        return _NO_FOURTH_MOMENT if np.isnan([z.moments() for z in self.entries]).any() else ""

    @cached_property
    def traces(self) -> Traces:
        d = self.means[1] - self.means[0]
        both = self.covariances
        skewness_term, kurtosis_term = np.zeros((2, 2))
        for a, (covariance, entries) in enumerate(zip(both, self.entries, strict=True)):
            if entries != Normal():
                (skewness, kurtosis), b = entries.moments(), covariance.column_norms()
                skewness_term[a] = skewness * b @ covariance.times_root(d)
                kurtosis_term[a] = kurtosis * b @ b / 2
        return Traces(
            p=self.p,
            trace=np.array([c.variances().sum() for c in both]),
            product=np.array([[trace_of_product(a, b) for b in both] for a in both]),
            mean_distance=float(d @ d),
            mean_spread=np.array([c.quadratic_form(d) for c in both]),
            skewness_term=skewness_term,
            kurtosis_term=kurtosis_term,
        )

    @property
    def piece_width(self) -> int:
        return super().piece_width if all(c.streams for c in self.covariances) else self.p

    def pieces(self, draws: Sequence[Draw]) -> Iterator[tuple[Floats, Floats]]:
        sizes = draws[0]
        return zip(
            self._stream(draws, Stream.TRAIN, sizes.n1, sizes.n2),
            self._stream(draws, Stream.TEST, sizes.n_test, sizes.n_test),
            strict=True,
        )

    def _stream(self, draws: Sequence[Draw], stream: Stream, n1: int, n2: int) -> Iterator[Floats]:
        width = self.piece_width
        fillers = [self._filler(draw, stream, n1) for draw in draws]
        buffer = np.empty((len(draws), 1 + width, n1 + n2))
        buffer[:, 0] = 0
        for start in range(0, self.p, width):
            z = buffer[:, : 1 + min(width, self.p - start)]
            for fill, out in zip(fillers, z[:, 1:], strict=True):
                fill(out)
            classes = z[..., :n1], z[..., n1:]
            for covariance, samples in zip(self.covariances, classes, strict=True):
                covariance.colour(samples, start)
            z[:, 0] = z[:, -1]
            for mean, samples in zip(self.means[:, start : start + width], classes, strict=True):
                if used := np.flatnonzero(mean).max(initial=-1) + 1:
                    samples[:, 1 : 1 + used] += mean[:used, None]
            yield z[:, 1:]

    def _filler(self, draw: Draw, stream: Stream, n1: int) -> Callable[[Floats], object]:
        """Return a function that puts a trial's next entries in z (coordinate, sample)."""
        generators = draw.generator(stream, 0), draw.generator(stream, 1)

        def fill(z: Floats) -> None:
            classes = z[:, :n1], z[:, n1:]
            for entries, generator, out in zip(self.entries, generators, classes, strict=True):
                out[:] = entries.draw(generator, out.shape)

        return fill
