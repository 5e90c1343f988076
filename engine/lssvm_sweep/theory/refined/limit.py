"""Part A for a model: each kernel goes the cheapest way to its moments, or gets a reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Gaussian, Kernel, Matched, Quadratic
from lssvm_sweep.theory.refined import reasons
from lssvm_sweep.theory.refined.closed_forms import gaussian_moments, parabola_moments
from lssvm_sweep.theory.refined.kernel_moments import KernelMoments, PairWeights
from lssvm_sweep.theory.refined.pair import Pair
from lssvm_sweep.theory.refined.quadrature import quadrature_moments
from lssvm_sweep.theory.refined.rows import row_moments
from lssvm_sweep.theory.refined.shape import Shape

_TAILS = (24, 18)
_AGREEMENT = 5e-3
"""Between two grids: of the mean in standard deviations, and of the variance in proportion."""


@dataclass(frozen=True)
class Limit:
    """The law of h / gamma as gamma -> 0."""

    mean: Floats
    """(kernel, cls)"""
    var: Floats
    """(kernel, cls)"""
    reason: Array
    """(kernel,): why there is no result, or "" """
    shape: Shape | None = None
    """None where it is taken to be normal."""

    @classmethod
    def of(cls, moments: KernelMoments, weights: PairWeights) -> Self:
        return cls(weights.mean(moments), weights.variance(moments), np.full(len(moments.m), ""))


def gaussian_limit(pair: Pair, traces: Traces, sizes: Floats, kernels: Sequence[Kernel]) -> Limit:
    weights, tau = PairWeights.of(sizes), traces.tau(sizes[0] / sizes.sum())
    mean, var = np.full((2, len(kernels), 2), np.nan)
    reason = np.full(len(kernels), reasons.NOT_COMMUTING, object)
    left = dict(enumerate(kernels))

    def settle(indices: list[int], part: Limit) -> None:
        mean[indices], var[indices], reason[indices] = part.mean, part.var, part.reason
        for index in indices:
            del left[index]

    if widths := {i: k.sigma2 for i, k in left.items() if isinstance(k, Gaussian)}:
        moments = gaussian_moments(pair, traces, np.array(list(widths.values())))
        settle(list(widths), Limit.of(moments, weights))
    if parabolas := {i: k for i, k in left.items() if isinstance(k, Quadratic | Matched)}:
        moments = parabola_moments(pair, traces, list(parabolas.values()), tau)
        settle(list(parabolas), Limit.of(moments, weights))
    if (rest := list(left.values())) and not pair.matrices:
        grids = (quadrature_moments(pair.spectrum, traces.p, rest, tau, tail) for tail in _TAILS)
        settle(list(left), _checked(*(Limit.of(moments, weights) for moments in grids)))
    return Limit(mean, var, reason)


def _checked(fine: Limit, coarse: Limit) -> Limit:
    changes = np.hstack([(coarse.mean - fine.mean) / np.sqrt(fine.var), coarse.var / fine.var - 1])
    resolved = (np.abs(changes) < _AGREEMENT).all(axis=1)
    return Limit(fine.mean, fine.var, np.where(resolved, "", reasons.UNRESOLVED))


def empirical_limit(model: Empirical, sizes: Floats, kernels: Sequence[Kernel]) -> Limit:
    """Drawing without replacement takes away the variance of the mean over all the rows."""
    c, weights = sizes / sizes.sum(), PairWeights.of(sizes)
    moments = row_moments(model, kernels, model.traces.tau(c[0]))
    replaced = Limit.of(moments.whole, weights)
    evened = weights.evened(np.array([len(rows) for rows in model.rows], float))
    var = replaced.var - evened.variance(moments.of_rows)
    share = (2 * c.prod()) ** 2 * moments.margin_var / var
    return Limit(replaced.mean, var, replaced.reason, Shape(moments.margin_histogram, share))
