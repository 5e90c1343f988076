"""Means over trials with their standard errors, gathered a few trials at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from lssvm_sweep.arrays import Floats, Ints


@dataclass(frozen=True)
class RunningMean:
    """What a mean and its standard error need to know of some trials. Each field is (...)."""

    count: Ints
    centre: Floats
    """The mean, or 0 if there are no trials."""
    spread: Floats
    """The root of the sum of squared deviations. The sum itself underflows for narrow kernels."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        """`values` is (..., trial); those that are not finite do not count."""
        # NumPy sums pairwise, and fastest, along a contiguous axis.
        values = np.ascontiguousarray(values, dtype=float)
        counts = np.isfinite(values)
        count = counts.sum(-1)
        centre = np.where(counts, values, 0.0).sum(-1) / np.maximum(count, 1)
        deviation = np.where(counts, np.abs(values - centre[..., None]), 0.0)
        scale = deviation.max(-1, initial=np.finfo(float).tiny)
        deviation /= scale[..., None]
        return cls(count, centre, scale * np.linalg.norm(deviation, axis=-1))

    def __add__(self, other: Self) -> Self:
        """The pairwise update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        step = other.centre - self.centre
        spread = np.hypot(np.hypot(self.spread, other.spread), step * np.sqrt(self.count * share))
        return type(self)(count, self.centre + share * step, spread)

    @property
    def mean(self) -> Floats:
        return np.where(self.count > 0, self.centre, np.nan)

    @property
    def se(self) -> Floats:
        """NaN for fewer than two trials."""
        return self.spread / np.sqrt(
            np.where(self.count > 1, self.count * (self.count - 1), np.nan)
        )


def half_width(se: Any, trials: Any) -> Any:
    """Of the 95% interval, from Student's t. It takes arrays, labelled or not."""
    return se * stdtrit(trials - 1.0, 0.975)


def interval(result: xr.Dataset, se: str = "se") -> xr.DataArray:
    """The `half_width` of a result's estimates, allowing for what their controls have used up."""
    return half_width(result[se], result["dof"] + 1 if "dof" in result else result["trials"])
