"""Each class cut into two shells of nearly constant norm, and the kernel expanded between them.

A sample of shell k has covariance `stretch`_k C_a about the mean of its class a. Shells are
numbered k and l, class 1's first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Bools, Floats, Ints
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Kernel

CLASS = np.array([0, 0, 1, 1])
"""Of each shell."""
_OUTWARD = np.array([-1, 1, -1, 1])
ROUNDING = 1e-6


def by_class(values: Floats) -> Floats:
    """The sums (..., cls) of values (..., k)."""
    return values[..., ::2] + values[..., 1::2]


def gamma_rule(variance: Floats, nodes: int) -> tuple[Floats, Floats]:
    """(cls, node): the Gauss rule's nodes and weights, for gamma laws of mean 1 and `variance`."""
    i, v = np.arange(nodes), variance[:, None]
    jacobi = np.zeros((len(v), nodes, nodes))
    jacobi[:, i, i] = 1 + 2 * i * v
    jacobi[:, i[1:], i[:-1]] = np.sqrt(i[1:] * v * (1 + i[:-1] * v))
    values, vectors = np.linalg.eigh(jacobi)
    return values, vectors[:, 0] ** 2


@dataclass(frozen=True)
class Shells:
    traces: Traces
    sizes: Floats
    """(cls,): n_a"""
    share: Floats
    """(k,): of its class"""
    stretch: Floats
    """(k,)"""
    norm_variance: Floats
    """(cls,): of a sample's squared norm, over its mean squared"""

    @classmethod
    def of(cls, traces: Traces, sizes: Floats) -> Self:
        """The two-point Gauss rule of the gamma law with the squared norm's mean and variance."""
        u = np.nan_to_num(2 * traces.norm_spread / traces.trace**2, posinf=0)
        v = u[CLASS]
        share = (1 - _OUTWARD * np.sqrt(v / (1 + v))) / 2
        return cls(traces, sizes, share, 1 + v + _OUTWARD * np.sqrt(v * (1 + v)), u)

    @property
    def counts(self) -> Floats:
        """(k,): n_k, the expected number of training samples"""
        return self.sizes[CLASS] * self.share

    @property
    def tau(self) -> float:
        return self.traces.tau(self.sizes[0] / self.sizes.sum())

    def distances(self) -> tuple[Floats, Floats]:
        """(2, k, l): the mean and sd of |x - y|^2 / p, first without the mean difference."""
        traces, r = self.traces, self.stretch
        apart = np.multiply.outer([0, 1], CLASS[:, None] != CLASS)
        norm, spread = r * traces.trace[CLASS], r * traces.mean_spread[CLASS]
        mean = np.add.outer(norm, norm) + apart * traces.mean_distance
        inner = np.outer(r, r) * traces.product[CLASS][:, CLASS]
        sd = 2 * np.sqrt(inner + apart * np.add.outer(spread, spread))
        return mean / traces.p, np.fmax(sd, ROUNDING * mean.max()) / traces.p


@dataclass(frozen=True)
class Expansion:
    """Kernels between the shells. Each field's first dimension is the kernel, or the cell."""

    level: Floats
    """(., k, l): the mean kernel if the classes had one mean, less a constant"""
    signal: Floats
    """(., k, l): what the mean difference adds to it"""
    slope: Floats
    """(., k): the kernel's linear term is sqrt(slope_k slope_l) x'y"""
    noise: Floats
    """(., k, l): the variance of the terms after that"""
    peak: Floats
    """(., 1): f(0)"""
    excess: Floats
    """(., k): k(x, x) less the mean and the linear term is f(0) + excess"""
    definite: Bools
    """(.,): whether every term is a positive semi-definite kernel"""

    @classmethod
    def of(cls, kernels: Sequence[Kernel], shells: Shells) -> Self:
        """By differences over one sd of the distance, the scale on which the samples see f."""
        mean, sd = shells.distances()
        x = np.append(0, np.maximum([mean - sd, mean, mean + sd], 0))
        f = np.array([kernel(x, shells.tau) for kernel in kernels])
        below, at, above = np.moveaxis(f[:, 1:].reshape(-1, 3, *mean.shape), 1, 0)
        level, shifted = np.moveaxis((above + below) / 2, 1, 0)
        bend = level - at[:, 0]
        slopes = (below - above)[:, 0] / (sd[0] * shells.traces.p)

        # Slopes of both signs are no product of features: they share their mean, the rest is noise.
        slope = np.diagonal(slopes, axis1=1, axis2=2)
        one_sign = np.abs(np.sign(slope).sum(axis=1, keepdims=True)) == len(CLASS)
        common = (slope * shells.counts).sum(axis=1, keepdims=True) / shells.sizes.sum()
        slope = np.where(one_sign, slope, common)
        rest = np.maximum(slopes**2 - (1 + ROUNDING) * slope[:, :, None] * slope[:, None], 0)
        linear = slope * shells.stretch * shells.traces.trace[CLASS]
        return cls(
            level=level - level[:, :1, :1],
            signal=shifted - level,
            slope=slope,
            noise=2 * bend**2 + rest * (sd[0] * shells.traces.p / 2) ** 2,
            peak=f[:, :1],
            excess=-np.diagonal(at[:, 0], axis1=1, axis2=2) - linear,
            definite=((slopes >= 0) & (bend >= 0) & (rest == 0)).all(axis=(1, 2)),
        )

    def __getitem__(self, index: Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def magnitude(self) -> Floats:
        """(.,): about the largest value of the kernel; not finite unless they all are."""
        parts = (self.level, self.signal, self.peak, self.excess)
        return np.abs(np.hstack([part.reshape(len(part), -1) for part in parts])).max(axis=1)
