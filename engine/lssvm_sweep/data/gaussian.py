"""The two-class Gaussian mixture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import Covariance, trace_of_product
from lssvm_sweep.data.sampler import Sampler
from lssvm_sweep.data.streams import Draw, Stream
from lssvm_sweep.data.traces import Traces


@dataclass(frozen=True, eq=False)
class GaussianMixture(Sampler):
    means: Floats
    """(2, p)"""
    covariances: tuple[Covariance, Covariance]

    @property
    def p(self) -> int:
        return self.means.shape[1]

    @cached_property
    def traces(self) -> Traces:
        d = self.means[1] - self.means[0]
        both = self.covariances
        return Traces(
            p=self.p,
            trace=np.array([c.variances().sum() for c in both]),
            product=np.array([[trace_of_product(a, b) for b in both] for a in both]),
            mean_distance=float(d @ d),
            mean_spread=np.array([c.quadratic_form(d) for c in both]),
        )

    @property
    def piece_width(self) -> int:
        return super().piece_width if all(c.streams for c in self.covariances) else self.p

    def pieces(self, draws: Sequence[Draw]) -> Iterator[tuple[Floats, Floats]]:
        sizes = draws[0]
        return zip(
            self._stream([draw.generator(Stream.TRAIN) for draw in draws], sizes.n1, sizes.n2),
            self._stream([draw.generator(Stream.TEST) for draw in draws], *[sizes.n_test] * 2),
            strict=True,
        )

    def _stream(self, generators: list[np.random.Generator], n1: int, n2: int) -> Iterator[Floats]:
        width = self.piece_width
        buffer = np.empty((len(generators), 1 + width, n1 + n2))
        buffer[:, 0] = 0
        for start in range(0, self.p, width):
            z = buffer[:, : 1 + min(width, self.p - start)]
            for generator, normals in zip(generators, z[:, 1:], strict=True):
                generator.standard_normal(out=normals)
            classes = z[..., :n1], z[..., n1:]
            for covariance, samples in zip(self.covariances, classes, strict=True):
                covariance.colour(samples, start)
            z[:, 0] = z[:, -1]
            for mean, samples in zip(self.means[:, start : start + width], classes, strict=True):
                if used := np.flatnonzero(mean).max(initial=-1) + 1:
                    samples[:, 1 : 1 + used] += mean[:used, None]
            yield z[:, 1:]
