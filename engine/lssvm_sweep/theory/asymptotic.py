"""The theorem of Liao and Couillet, broadcast over points, kernels and gammas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Kernel

SIGNS = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Theorem:
    h_mean: Floats
    """(point, kernel, gamma, cls): E_a - (c2 - c1)"""
    var: Floats
    """(point, kernel, gamma, cls): Var_a"""
    error: Floats
    """(point, kernel, gamma, cls): the error at g = c2 - c1; NaN where Var_a is 0"""
    D: Floats
    """(point, kernel)"""
    V1: Floats
    """(point, kernel, cls), as are V2 and V3"""
    V2: Floats
    V3: Floats


def gaussian_error(h_mean: Floats, var: Floats) -> Floats:
    """(..., cls): the share of N(h_mean, var) on the wrong side of 0; NaN unless var > 0."""
    return ndtr(-SIGNS * h_mean / np.sqrt(np.where(var > 0, var, np.nan)))


@np.errstate(all="ignore")
def theorem(traces: Traces, n: Ints, n1: Ints, kernels: Sequence[Kernel], gamma: Floats) -> Theorem:
    """`traces`, `n` and `n1` have one leading dimension, the points."""
    c = np.stack([n1, n - n1], axis=-1) / n[:, None]
    tau = traces.tau(c[:, 0])
    derivatives = [np.broadcast_arrays(tau, *k.distance_derivatives(tau))[2:] for k in kernels]
    f1, f2 = np.stack(derivatives, -1)

    # Dimensions are (point, kernel, cls) from here on.
    f1, f2, p = f1[..., None], f2[..., None], traces.p.astype(float)[:, None, None]
    # A difference in the traces moves every distance, but no inner product of two samples.
    of_distances = np.array([kernel.geometry == "distance" for kernel in kernels])
    T = (traces.trace_difference[:, None] * of_distances)[..., None]
    D = (
        -2 * f1 / p * traces.mean_distance[:, None, None]
        + f2 / p**2 * T**2
        + 2 * f2 / p**2 * traces.squared_difference[:, None, None]
    )
    V1 = f2**2 / p**4 * T**2 * traces.norm_spread[:, None]
    V1 -= 2 * f1 * f2 / p**3 * T * traces.skewness_term[:, None]
    V2 = 2 * f1**2 / p**2 * traces.mean_spread[:, None]
    V3 = 2 * f1**2 / p**2 * np.einsum("iab,ib->ia", traces.product, 1 / (n[:, None] * c))[:, None]

    c1c2 = c.prod(-1)[:, None, None]
    h_mean = 2 * SIGNS * c[:, None, ::-1] * c1c2 * D
    h_mean -= 2 * c1c2 * _diagonal_difference(traces, tau, kernels) / n[:, None, None]
    var = 8 * c1c2**2 * (V1 + V2 + V3)
    # One class with no fourth moment spoils the training set, and so every prediction.
    heavy_tailed = np.isnan(traces.kurtosis_term).any(axis=-1)
    h_mean[heavy_tailed] = var[heavy_tailed] = np.nan
    # Gamma scales h, so it leaves the error alone.
    error = gaussian_error(h_mean, var)[:, :, None].repeat(len(gamma), axis=2)
    g = gamma[:, None]
    return Theorem(g * h_mean[:, :, None], g**2 * var[:, :, None], error, D[..., 0], V1, V2, V3)


def _diagonal_difference(traces: Traces, tau: Floats, kernels: Sequence[Kernel]) -> Floats:
    """(point, kernel, 1): class 2's k(x, x) less class 1's, which is 0 for a distance kernel."""
    difference = np.zeros((len(tau), len(kernels), 1))
    for k, kernel in enumerate(kernels):
        if kernel.geometry == "inner":
            difference[:, k] = np.diff(kernel(traces.trace / traces.p[:, None], tau[:, None]))
    return difference
