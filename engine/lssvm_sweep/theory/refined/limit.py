"""Part A for a model: each kernel goes the cheapest way to its moments, or has a reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Gaussian, Kernel, Matched, Quadratic
from lssvm_sweep.theory.refined.closed_forms import gaussian_moments, parabola_moments
from lssvm_sweep.theory.refined.moments import KernelMoments, Weights
from lssvm_sweep.theory.refined.pair import Pair
from lssvm_sweep.theory.refined.quadrature import quadrature_moments
from lssvm_sweep.theory.refined.rows import row_moments

NOT_COMMUTING = "this kernel family needs covariances that commute"
UNRESOLVED = "the kernel is too steep or too rough to be integrated over the distances"

_TAILS = (32, 24)
_AGREEMENT = 2e-3
"""Between two grids: of the mean in standard deviations, and of the variance in proportion."""


@dataclass(frozen=True)
class Limit:
    """As gamma -> 0."""

    mean: Floats
    """(kernel, cls): of h / gamma"""
    var: Floats
    """(kernel, cls): of h / gamma"""
    reason: Array
    """(kernel,): why there is no result, or "" """
    margins: tuple[Floats, Floats] | None = None
    """For real data, (kernel, sample) per class: a sample's expected h / gamma, less the mean."""

    @classmethod
    def of(cls, moments: KernelMoments, weights: Weights) -> Self:
        return cls(weights.mean(moments), weights.variance(moments), np.full(len(moments.m), ""))


def gaussian_limit(pair: Pair, traces: Traces, sizes: Floats, kernels: Sequence[Kernel]) -> Limit:
    weights, tau = Weights.of(sizes), traces.tau(sizes[0] / sizes.sum())
    shape = (len(kernels), 2)
    whole = Limit(np.full(shape, np.nan), np.full(shape, np.nan), np.full(len(kernels), "", object))

    def fill(chosen: dict[int, Kernel], part: Limit) -> None:
        at = list(chosen)
        whole.mean[at], whole.var[at], whole.reason[at] = part.mean, part.var, part.reason

    others = dict(enumerate(kernels))
    widths = {i: k.sigma2 for i, k in others.items() if isinstance(k, Gaussian)}
    if widths:
        moments = gaussian_moments(pair, traces, np.array(list(widths.values())))
        fill({i: others.pop(i) for i in widths}, Limit.of(moments, weights))
    parabolas = {
        i: others.pop(i) for i, k in enumerate(kernels) if isinstance(k, Quadratic | Matched)
    }
    if parabolas:
        moments = parabola_moments(pair, traces, list(parabolas.values()), tau)
        fill(parabolas, Limit.of(moments, weights))
    if pair.matrices:
        whole.reason[list(others)] = NOT_COMMUTING
    elif others:
        fine, coarse = (
            Limit.of(
                quadrature_moments(pair.spectrum, traces.p, list(others.values()), tau, t), weights
            )
            for t in _TAILS
        )
        gaps = np.hstack([(coarse.mean - fine.mean) / np.sqrt(fine.var), coarse.var / fine.var - 1])
        resolved = (np.abs(gaps) < _AGREEMENT).all(axis=1)
        fill(others, Limit(fine.mean, fine.var, np.where(resolved, "", UNRESOLVED)))
    return whole


def empirical_limit(model: Empirical, sizes: Floats, kernels: Sequence[Kernel]) -> Limit:
    """Drawing without replacement takes away the variance of the mean over all the rows."""
    c, weights = sizes / sizes.sum(), Weights.of(sizes)
    moments = row_moments(model, kernels, model.traces.tau(c[0]))
    replaced = Limit.of(moments.whole, weights)
    evened = weights.evened(np.array([len(rows) for rows in model.rows], float))
    first, second = (2 * c.prod() * margins for margins in moments.margins)
    var = replaced.var - evened.variance(moments.of_rows)
    return Limit(replaced.mean, var, replaced.reason, (first, second))
