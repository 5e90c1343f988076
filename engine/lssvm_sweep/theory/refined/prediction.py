"""The two parts joined, for every cell of one point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.model import Model
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.asymptotic import gaussian_error
from lssvm_sweep.theory.refined import ridge
from lssvm_sweep.theory.refined.limit import empirical_limit, gaussian_limit
from lssvm_sweep.theory.refined.pair import MAX_ORDER, order, pair_of
from lssvm_sweep.theory.refined.resolvent import Resolvent


@dataclass(frozen=True)
class Refined:
    h_mean: Floats
    """(kernel, gamma, cls): E_a - (c2 - c1)"""
    var: Floats
    """(kernel, gamma, cls)"""
    error: Floats
    """(kernel, gamma, cls): the error at g = c2 - c1"""
    reason: Array
    """(kernel, gamma): why a cell is NaN, or "" """


def peak_bytes(model: Model) -> int:
    return 2**27 + 8 * 30 * min(order(model), MAX_ORDER) ** 2


@np.errstate(all="ignore")
def refine(model: Model, n: int, n1: int, kernels: Sequence[Kernel], gamma: ArrayLike) -> Refined:
    gamma = np.asarray(gamma, float)
    shape = (len(kernels), len(gamma))
    mean, var, reason = np.empty((*shape, 2)), np.empty((*shape, 2)), np.full(shape, "", object)
    if order(model) > MAX_ORDER or not len(kernels):
        reason[:] = "the covariances are too large"
        return Refined(mean * np.nan, var * np.nan, var * np.nan, reason)
    sizes, pair, traces = np.array([n1, n - n1], float), pair_of(model), model.traces
    if isinstance(model, Empirical):
        exact = empirical_limit(model, sizes, kernels)
    else:
        exact = gaussian_limit(pair, traces, sizes, kernels)
    features = ridge.Features.of(kernels, traces, traces.tau(n1 / n))
    M1, W1 = ridge.limit(features, traces, sizes)
    k, g = np.indices(shape).reshape(2, -1)
    M, W, sign, radius = ridge.solve(features[k], Resolvent(pair, model.p), sizes, gamma[g])
    mean[k, g] = M + sign * (exact.mean - M1)[k] * np.sqrt(W / W1[k])
    var[k, g] = W * (exact.var / W1)[k]
    reason[~((var > 0).all(-1) & (radius.reshape(shape) < 0.9))] = "the system is close to singular"
    reason[exact.reason != ""] = exact.reason[exact.reason != "", None]
    mean[reason != ""] = var[reason != ""] = np.nan
    return Refined(mean, var, gaussian_error(mean, var), reason)
