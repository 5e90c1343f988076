"""Two classes of real data, with optional white noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.streams import Draw, Stream
from lssvm_sweep.data.traces import Traces


@dataclass(frozen=True, eq=False)
class Empirical:
    """A sample is `scale` times a row of its class, plus N(0, `noise_variance` I)."""

    rows: tuple[Floats, Floats]
    """(N_a, p) in float64. All points of a study share these arrays."""
    row_traces: Traces
    """Of the rows' sample means and covariances (ddof 1)."""
    scale: float
    noise_variance: float

    @property
    def p(self) -> int:
        return self.rows[0].shape[1]

    @cached_property
    def traces(self) -> Traces:
        rows, s2, v = self.row_traces, self.scale**2, self.noise_variance
        trace, mean_distance = s2 * rows.trace, s2 * rows.mean_distance
        return Traces(
            p=self.p,
            trace=trace + self.p * v,
            product=s2**2 * rows.product + v * np.add.outer(trace, trace) + self.p * v**2,
            mean_distance=mean_distance,
            mean_spread=s2**2 * rows.mean_spread + v * mean_distance,
        )

    def samples(self, draw: Draw) -> tuple[Floats, Floats]:
        """The training set (n, p) and the test set (2 n_test, p), which share no row."""
        generator = draw.generator(Stream.TRAIN)
        first, second = (
            rows[generator.permutation(len(rows))[: n + draw.n_test]]
            for rows, n in zip(self.rows, (draw.n1, draw.n2), strict=True)
        )
        train = np.vstack([first[: draw.n1], second[: draw.n2]])
        test = np.vstack([first[draw.n1 :], second[draw.n2 :]])
        return (
            self._noisy(train, draw.generator(Stream.TRAIN_NOISE)),
            self._noisy(test, draw.generator(Stream.TEST_NOISE)),
        )

    def _noisy(self, rows: Floats, generator: np.random.Generator) -> Floats:
        if not self.noise_variance:
            return self.scale * rows
        noise = generator.standard_normal((self.p, len(rows))).T
        return self.scale * rows + np.sqrt(self.noise_variance) * noise
