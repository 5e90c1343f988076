"""How far from Gaussian the decision function is."""

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.labelling import labelled
from lssvm_sweep.analysis.scores import kept_trials
from lssvm_sweep.analysis.selections import prepared
from lssvm_sweep.analysis.streaming import Variables, by_points, over_trials
from lssvm_sweep.arrays import Floats
from lssvm_sweep.trials.block import DONE


def moments(ds: xr.Dataset) -> xr.Dataset:
    """Estimate the skewness and excess kurtosis of h over a class's test points.

    Parameters
    ----------
    ds
        A store's Dataset, or any selection of it. The trials that kept their scores are used.

    Returns
    -------
    xarray.Dataset
        `simulated`, `se`, `theory` and `trials`, each (point..., kernel, gamma, cls, quantity),
        with `quantity` = ["skewness", "excess_kurtosis"]. `theory` is the theorem's, which is 0.
        The refined theory's skewness is the store's `refined_skewness`.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> shape = ls.moments(ls.run("kernel-table", quiet=True).sel(kernel="gaussian(sigma2=1)"))
    >>> bool(abs(shape["simulated"].sel(quantity="skewness")).max() < 0.3)
    True
    """
    ds = prepared(ds)
    kept = kept_trials(ds)
    inputs = {name: kept[name].variable for name in ("scores", "status")}
    result = by_points(inputs, lambda points: over_trials(points, _per_trial))
    return labelled(
        {**result, "theory": xr.zeros_like(result["simulated"])},
        ds.assign_coords(quantity=["skewness", "excess_kurtosis"]),
    )


def _per_trial(part: Variables) -> xr.Variable:
    shape = xr.apply_ufunc(
        _shape, part["scores"], input_core_dims=[["sample"]], output_core_dims=[["quantity"]]
    )
    return shape.where(part["status"] == DONE)


def _shape(scores: Floats) -> Floats:
    """(..., sample) gives (..., 2): Fisher's G1 and G2, whose mean is 0 for any Gaussian sample.

    The plain kurtosis is 6/(m + 1) too low for m points, which a few hundred trials would detect.
    """
    present = np.isfinite(scores)
    m = present.sum(-1).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        x = np.where(present, scores, 0).astype(float)
        x = np.where(present, x - (x.sum(-1) / m)[..., None], 0.0)
        square = x * x
        m2, m3, m4 = square.sum(-1) / m, np.vecdot(square, x) / m, np.vecdot(square, square) / m
        G1 = m3 / m2**1.5 * np.sqrt(m * (m - 1)) / (m - 2)
        G2 = ((m + 1) * (m4 / m2**2 - 3) + 6) * (m - 1) / ((m - 2) * (m - 3))
    return np.stack([np.where(m > 2, G1, np.nan), np.where(m > 3, G2, np.nan)], axis=-1)
