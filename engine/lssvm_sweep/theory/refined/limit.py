"""Part A for a model: each kernel goes the cheapest way to its moments, or gets a reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.covariances import Diagonal
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.mixture import Mixture
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Gaussian, Kernel, Matched, Quadratic
from lssvm_sweep.theory.refined import reasons
from lssvm_sweep.theory.refined.closed_forms import gaussian_moments, parabola_moments
from lssvm_sweep.theory.refined.kernel_moments import KernelMoments, PairWeights
from lssvm_sweep.theory.refined.pair import Pair
from lssvm_sweep.theory.refined.products import MAX_KINDS, kinds_of_coordinates, product_moments
from lssvm_sweep.theory.refined.quadrature import quadrature_moments
from lssvm_sweep.theory.refined.rows import row_moments
from lssvm_sweep.theory.refined.shape import Shape

_TAILS = (24, 18)
_AGREEMENT = 5e-3
"""Between two grids: of the mean in standard deviations, and of the variance in proportion."""
_NODES = (64, 48)
_EXACT = 1e-9
"""The same between two quadrature rules of the entries."""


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


def entries_limit(model: Mixture, sizes: Floats, kernels: Sequence[Kernel]) -> Limit:
    """Return the limit for any entries. It is exact, and known for diagonal covariances alone."""
    mean, var = np.full((2, len(kernels), 2), np.nan)
    refusal = entries_refusal(model)
    reason = np.full(len(kernels), refusal or reasons.NOT_A_PRODUCT, object)
    widths = {i: k.sigma2 for i, k in enumerate(kernels) if isinstance(k, Gaussian)}
    if widths and not refusal:
        rules = (product_moments(model, np.array(list(widths.values())), n) for n in _NODES)
        fine, coarse = (Limit.of(moments, PairWeights.of(sizes)) for moments in rules)
        found, where = _checked(fine, coarse, agreement=_EXACT), list(widths)
        mean[where], var[where], reason[where] = found.mean, found.var, found.reason
    return Limit(mean, var, reason)


def entries_refusal(model: Mixture) -> str:
    """Return why `entries_limit` covers no kernel on this model, or ""."""
    if model.beyond_theorem:
        return model.beyond_theorem
    if not all(isinstance(c, Diagonal) for c in model.covariances):
        return reasons.NOT_A_PRODUCT
    if len(kinds_of_coordinates(model)[1]) > MAX_KINDS:
        return reasons.TOO_MANY_KINDS.format(limit=MAX_KINDS)
    return ""


def _checked(fine: Limit, coarse: Limit, *, agreement: float = _AGREEMENT) -> Limit:
    changes = np.hstack([(coarse.mean - fine.mean) / np.sqrt(fine.var), coarse.var / fine.var - 1])
    resolved = (np.abs(changes) < agreement).all(axis=1)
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
