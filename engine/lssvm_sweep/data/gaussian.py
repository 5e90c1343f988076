"""The two-class Gaussian mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import Covariance, trace_of_product
from lssvm_sweep.data.streams import Draw, Stream
from lssvm_sweep.data.traces import Traces


@dataclass(frozen=True, eq=False)
class GaussianMixture:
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

    def samples(self, draw: Draw) -> tuple[Floats, Floats]:
        """The training set (n, p) and the test set (2 n_test, p)."""
        return (
            self._sample(draw.generator(Stream.TRAIN), draw.n1, draw.n2),
            self._sample(draw.generator(Stream.TEST), draw.n_test, draw.n_test),
        )

    def _sample(self, generator: np.random.Generator, n1: int, n2: int) -> Floats:
        z = np.split(generator.standard_normal((self.p, n1 + n2)), [n1], axis=1)
        return np.vstack([self.covariances[a].colour(z[a]).T + self.means[a] for a in (0, 1)])
