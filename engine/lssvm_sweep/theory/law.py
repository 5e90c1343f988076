"""The law of h within a class: a shifted lognormal with a given mean, variance and skewness.

With no skewness it is normal. Every argument broadcasts, and a variance of 0 gives NaN.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from lssvm_sweep.arrays import Floats
from lssvm_sweep.theory.asymptotic import SIGNS

_LEAST_SKEWNESS = 1e-8
"""Below this the law is taken to be normal."""


@dataclass(frozen=True, eq=False)
class Law:
    """h = mean + sd (y - 1) / q, where y = exp(v z - v^2 / 2) and z is standard normal."""

    mean: Floats
    var: Floats
    skewness: Floats

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.where(self.var > 0, self.var, np.nan))

    @cached_property
    def _shape(self) -> tuple[Floats, Floats]:
        """q and v. The skewness is 3 q + q^3, and y has variance q^2."""
        q = 2 * np.sinh(np.arcsinh(self.skewness / 2) / 3)
        q = np.where(np.abs(self.skewness) < _LEAST_SKEWNESS, 0.0, q)
        return q, np.copysign(np.sqrt(np.log1p(q**2)), q)

    @np.errstate(all="ignore")
    def quantile(self, z: Floats) -> Floats:
        """The value of h that is as far into this law as z is into the standard normal."""
        q, v = self._shape
        return self.mean + self.sd * np.where(q == 0, z, np.expm1(v * (z - v / 2)) / q)

    @np.errstate(all="ignore")
    def score(self, h: Floats) -> Floats:
        """The inverse of `quantile`. It is infinite past the end of the short tail."""
        (q, v), standard = self._shape, (h - self.mean) / self.sd
        return np.where(q == 0, standard, np.log1p(np.maximum(q * standard, -1)) / v + v / 2)

    @np.errstate(all="ignore")
    def density(self, h: Floats) -> Floats:
        (q, v), z = self._shape, self.score(h)
        slope = np.where(q == 0, 1.0, q / v) / self.sd
        # The factor 1 / y is within the exponent, so that the density is 0 where y is.
        return slope * np.exp(v**2 - (z + v) ** 2 / 2) / math.sqrt(2 * math.pi)

    def error(self, cut: Floats) -> Floats:
        """(..., cls): the share of each class on its wrong side of the value `cut` (...) of h."""
        return ndtr(SIGNS * self.score(np.asarray(cut)[..., None]))
