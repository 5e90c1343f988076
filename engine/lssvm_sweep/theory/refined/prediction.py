"""The two parts joined, for every cell of one point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lssvm_sweep.arrays import Array, Floats, Ints
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.gaussian import GaussianMixture
from lssvm_sweep.data.model import Model
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.law import Law
from lssvm_sweep.theory.refined import reasons
from lssvm_sweep.theory.refined.limit import (
    Limit,
    empirical_limit,
    entries_limit,
    entries_refusal,
    gaussian_limit,
)
from lssvm_sweep.theory.refined.pair import MAX_ORDER, order, pair_of
from lssvm_sweep.theory.refined.resolvent import Resolvent
from lssvm_sweep.theory.refined.ridge import Ridge, ridge
from lssvm_sweep.theory.refined.rows import MAX_BATCH, MIN_ROWS
from lssvm_sweep.theory.refined.shells import Expansion, Shells
from lssvm_sweep.theory.refined.skewness import Probes, has_strong_spikes

_CELLS_AT_ONCE = 256
_NEARLY_ZERO = 1e-12
"""Gamma times the kernel's magnitude, where part B stands in for its own limit."""
_MAX_STRAIN = 1 / 3
"""Part B's mismatch with part A, squared, times how far gamma has moved it from its limit."""
_MAX_ENTRIES_STRAIN = 0.03
"""The same where the entries are not normal: part B knows their kurtosis and nothing more."""


@dataclass(frozen=True)
class Refined:
    h_mean: Floats
    """(kernel, gamma, cls): E_a - (c2 - c1)"""
    var: Floats
    """(kernel, gamma, cls)"""
    skewness: Floats
    """(kernel, gamma, cls); NaN also on real data, and for classes with strong spikes"""
    error: Floats
    """(kernel, gamma, cls): the error at g = c2 - c1"""
    reason: Array
    """(kernel, gamma): why a cell is NaN, or "" """

    @classmethod
    def blank(cls, kernels: int, gammas: int, reason: str) -> Self:
        h_mean, var, skewness, error = np.full((4, kernels, gammas, 2), np.nan)
        return cls(h_mean, var, skewness, error, np.full((kernels, gammas), reason, object))


def peak_bytes(model: Model) -> int:
    """About the most memory that `refine` takes, beyond the model and the results."""
    if _refusal(model):
        return 0
    if isinstance(model, Empirical):
        sizes = [len(rows) for rows in model.rows]
        batch = sum(min(size, MAX_BATCH) for size in sizes)
        work = max(5 * batch**2 + 4 * batch * model.p, 3 * sum(sizes) * model.p)
        return 2**25 + 8 * (work + 9 * order(model) ** 2)
    return 2**25 + 8 * (24 * order(model) ** 2 + 3 * model.p)


@np.errstate(all="ignore")
def refine(model: Model, n: int, n1: int, kernels: Sequence[Kernel], gamma: ArrayLike) -> Refined:
    """The prediction at one point. A cell's bits do not depend on the other kernels and gammas."""
    gamma = np.asarray(gamma, float)
    result = Refined.blank(len(kernels), len(gamma), refusal := _refusal(model))
    if refusal or not result.reason.size:
        return result
    kernels = [kernel.equivalent() for kernel in kernels]
    if not all(covered := [kernel.geometry == "distance" for kernel in kernels]):
        result.reason[:] = reasons.INNER_PRODUCTS
        rest = refine(model, n, n1, list(compress(kernels, covered)), gamma)
        for name, values in vars(rest).items():
            getattr(result, name)[covered] = values
        return result

    sizes, pair = np.array([n1, n - n1], float), pair_of(model)
    if isinstance(model, Empirical):
        exact = empirical_limit(model, sizes, kernels)
    elif isinstance(model, GaussianMixture):
        exact = gaussian_limit(pair, model.traces, sizes, kernels)
    else:
        exact = entries_limit(model, sizes, kernels)
    shells, resolvent = Shells.of(model.traces, sizes), Resolvent(pair, model.p)
    expansion, probes = Expansion.of(kernels, shells), Probes.of(kernels, shells)
    magnitude, spiked = expansion.magnitude(), not exact.shape and has_strong_spikes(pair)
    result.reason[:] = np.where(np.isfinite(magnitude), exact.reason, reasons.NOT_FINITE)[:, None]

    for k, g in _batches(result.reason == ""):
        distinct, repeat = np.unique(k, return_inverse=True)
        start = ridge(expansion[distinct], shells, resolvent, _NEARLY_ZERO / magnitude[distinct])
        M1, W1 = (start.mean / start.gain)[repeat], (start.var / start.gain / start.gain)[repeat]
        found = ridge(expansion[k], shells, resolvent, gamma[g])
        mean, var, result.reason[k, g] = _joined(model, exact, k, M1, W1, found)
        if exact.shape:
            error = exact.shape.error(k, mean, var)
        elif spiked:
            error = Law(mean, var, np.zeros(2)).error(np.zeros(()))
        else:
            skewness = np.where(np.isnan(var), np.nan, probes.skewness(k, found))
            result.skewness[k, g], error = skewness, Law(mean, var, skewness).error(np.zeros(()))
        result.h_mean[k, g], result.var[k, g], result.error[k, g] = mean, var, error
    return result


def _refusal(model: Model) -> str:
    if not isinstance(model, Empirical | GaussianMixture):
        return entries_refusal(model)
    if isinstance(model, Empirical) and min(map(len, model.rows)) < MIN_ROWS:
        return reasons.TOO_FEW_ROWS.format(limit=MIN_ROWS)
    if (size := order(model)) > MAX_ORDER:
        return reasons.TOO_LARGE.format(order=size, limit=MAX_ORDER)
    return ""


def _batches(cells: Array) -> Iterator[tuple[Ints, Ints]]:
    k, g = np.nonzero(cells)
    for start in range(0, len(k), _CELLS_AT_ONCE):
        yield k[start : start + _CELLS_AT_ONCE], g[start : start + _CELLS_AT_ONCE]


def _joined(
    model: Model, exact: Limit, k: Ints, M1: Floats, W1: Floats, found: Ridge
) -> tuple[Floats, Floats, Array]:
    """Part B, shifted and scaled so that its own limits M1 and W1 become the exact ones."""
    M0, W0, growth = exact.mean[k], exact.var[k], found.var / W1
    mean = found.mean + np.sign(found.gain) * (M0 - M1) * np.sqrt(growth)
    var = W0 * growth
    mismatch = np.maximum((M0 - M1) ** 2 / W1, np.log(W0 / W1) ** 2)
    strain = mismatch * np.abs(np.log(growth / found.gain**2))
    failures = {
        reasons.CROWDED: found.crowded,
        reasons.SINGULAR: found.singular & _in_range(W1),
        reasons.NO_VARIANCE: ~(_in_range(W1) & _in_range(var) & np.isfinite(mean).all(axis=1)),
        reasons.FAR_FROM_QUADRATIC: (strain > _MAX_STRAIN).any(axis=1),
    }
    if not isinstance(model, Empirical | GaussianMixture):
        failures[reasons.FAR_FROM_NORMAL] = (strain > _MAX_ENTRIES_STRAIN).any(axis=1)
    reason = np.select(list(failures.values()), list(failures), "")
    mean[reason != ""] = var[reason != ""] = np.nan
    return mean, var, reason


def _in_range(var: Floats) -> Array:
    return (var.min(axis=1) > reasons.LEAST_VARIANCE) & (var.max(axis=1) < np.inf)
