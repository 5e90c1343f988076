"""The skewness of h, from part B's mean and variance of h at test points of known radius.

A test point is placed at 6 x 3 nodes: by its squared norm, and by its component along the mean
difference. Given those, h is taken to be normal. Arrays are (cell, cls, node, l), for shells l.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.refined.pair import Pair
from lssvm_sweep.theory.refined.ridge import Ridge
from lssvm_sweep.theory.refined.shells import CLASS, ROUNDING, Shells, by_class, gamma_rule

_RADII = 6
_ALONG, _ALONG_WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
"""The three-point Gauss rule of a standard normal."""

# Where simulation showed a normal h to do better; docs/refined-theory.md has the gaps there.
_FEW_DIRECTIONS = 6
_CONCENTRATION = 4


def has_strong_spikes(pair: Pair) -> bool:
    """Whether, in either class, a few directions out of many hold most of the norm's variance.

    The norm then moves with a sample's components along them, which the nodes take to be apart.
    """
    directions = pair.dimensions(2)
    few = np.minimum(_FEW_DIRECTIONS, pair.dimensions(1) / _CONCENTRATION)
    return bool((directions < few).any())


@dataclass(frozen=True)
class Probes:
    """Kernels between the test point's nodes and the shells: each is (kernel, cls, node, l)."""

    shells: Shells
    weight: Floats
    """(cls, node)"""
    level: Floats
    """The mean kernel if the classes had one mean."""
    signal: Floats
    """What the mean difference adds to it."""
    linear: Floats
    """The variance of the kernel's linear term, over tr C_a C_b."""
    noise: Floats
    """The variance of the terms after that."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel], shells: Shells) -> Self:
        traces, r_l = shells.traces, shells.stretch
        radii, shares = gamma_rule(shells.norm_variance, _RADII)
        r, g = radii.repeat(len(_ALONG), axis=1)[..., None], np.tile(_ALONG, _RADII)[:, None]
        apart = (np.arange(2)[:, None] != CLASS)[:, None]

        together = r * traces.trace[:, None, None] + r_l * traces.trace[CLASS]
        shift = traces.mean_distance + 2 * g * np.sqrt(r * traces.mean_spread[:, None, None])
        t = np.stack([together, together + apart * shift]) / traces.p
        inner = r * r_l * traces.product[:, None, CLASS]
        s = 2 * np.sqrt([inner, inner + apart * r_l * traces.mean_spread[CLASS]]) / traces.p
        s = np.fmax(s, ROUNDING * t.max())

        x = np.maximum([t - s, t, t + s], 0)
        below, at, above = np.stack([kernel(x, shells.tau) for kernel in kernels], axis=2)
        level, shifted = (above + below) / 2
        slope = (below - above)[1] / (traces.p * s[1])
        return cls(
            shells=shells,
            weight=np.kron(shares, _ALONG_WEIGHTS),
            level=level - level[:, :1, :1, :1],
            signal=shifted - level,
            linear=slope**2 * r * r_l,
            noise=2 * (shifted - at[1]) ** 2,
        )

    def skewness(self, k: Ints, fit: Ridge) -> Floats:
        """(cell, cls), for cells with the kernels k."""
        counts = self.shells.counts
        omega, e, V = (x[:, None, None] for x in (fit.omega, fit.residual, fit.shell_var))
        o = omega / fit.gain[..., None, None]

        x = self.level[k] + fit.unexplained[:, None, None, None] * self.signal[k]
        x -= o @ fit.Phi[:, None]
        m = x - (o * x).sum(-1, keepdims=True)
        # How one more training sample in shell l, at its class's expense, would move h.
        influence = (m - (m * omega) @ fit.G[:, None]) * o * e / counts
        influence -= by_class(influence * self.shells.share)[..., CLASS]
        overlap = self.linear[k] * fit.product[:, :, None, CLASS] + self.noise[k]

        mean = (m * o * e).sum(-1)
        var = (counts * influence**2 + overlap * (V + e**2) * o**2 / counts).sum(-1)
        mean -= (self.weight * mean).sum(-1, keepdims=True)
        total = (self.weight * (mean**2 + var)).sum(-1, keepdims=True)
        standard = np.sign(fit.gain[..., None]) * mean / np.sqrt(total)
        return (self.weight * standard * (standard**2 + 3 * var / total)).sum(-1)
