"""The total error of two Gaussian classes against the threshold, and where it is least."""

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.theory.asymptotic import gaussian_error


def total_error(h_mean: Floats, var: Floats, weight: Floats, cut: Floats) -> Floats:
    """(..., cls) three times and (...) give (...): the error when h > cut predicts class 2."""
    with np.errstate(over="ignore"):
        return (weight * gaussian_error(h_mean - cut[..., None], var)).sum(-1)


def best_cut(h_mean: Floats, var: Floats, weight: Floats) -> Floats:
    """(..., cls) three times give (...): the value of h with the least `total_error`.

    It is infinite where always naming one class is best, and NaN where a variance is 0.
    """
    h_mean, var, weight = np.broadcast_arrays(h_mean, np.where(var > 0, var, np.nan), weight)
    sd1 = np.sqrt(var[..., 0])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # The weighted densities cross where u^2 - r (u - d)^2 = odds, in class 1's standard units.
        d = (h_mean[..., 1] - h_mean[..., 0]) / sd1
        r = var[..., 0] / var[..., 1]
        odds = 2 * np.log(weight[..., 0] / weight[..., 1]) - np.log(r)
        # The roots in the form that survives equal variances, where one goes to infinity.
        q = -(r * d + np.copysign(np.sqrt(r * d**2 + (1 - r) * odds), d))
        roots = h_mean[..., 0] + sd1 * np.stack([-(r * d**2 + odds) / q, q / (1 - r)])
    infinity = np.full(d.shape, np.inf)
    cuts = np.stack([infinity, -infinity, *roots])
    errors = total_error(h_mean, var, weight, cuts)
    best = np.where(np.isnan(errors), np.inf, errors).argmin(0, keepdims=True)
    return np.where(np.isnan(errors[0]), np.nan, np.take_along_axis(cuts, best, 0)[0])
