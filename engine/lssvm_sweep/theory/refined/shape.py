"""The shape of h on real data, which is far from normal.

As gamma -> 0, h is the test point's margin plus what the training set adds. The margins of all the
rows are known, and only the second part, a sum over many samples, is taken to be normal.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.theory.asymptotic import SIGNS

_STEP = 1 / 32
_HALF = 512
_POINTS = _STEP * np.arange(-_HALF, _HALF + 1)
"""In standard deviations."""


def histogram(margins: Floats) -> Floats:
    """(point,): the share of these centred values that is nearest to each point."""
    steps = np.nan_to_num(margins / margins.std() / _STEP).clip(-_HALF, _HALF)
    return np.bincount(steps.round().astype(int) + _HALF, minlength=len(_POINTS)) / len(margins)


@dataclass(frozen=True)
class Shape:
    histogram: Floats
    """(kernel, cls, point): of the margins"""
    share: Floats
    """(kernel, cls): of the variance of h that is the margins'"""

    def error(self, kernel: Ints, mean: Floats, var: Floats) -> Floats:
        """(cell, cls): the share of h on the wrong side of 0, given each cell's moments."""
        share = self.share[kernel, :, None].clip(0, 1 - _STEP**2)
        centres = (mean / np.sqrt(var))[..., None] + np.sqrt(share) * _POINTS
        wrong = ndtr(-SIGNS[:, None] * centres / np.sqrt(1 - share))
        return (self.histogram[kernel] * wrong).sum(axis=-1)
