"""The test scores that the first trials keep."""

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.selections import variable
from lssvm_sweep.analysis.streaming import Variables
from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError


def kept_trials(ds: xr.Dataset) -> xr.Dataset:
    """A prepared selection cut down to the trials that have scores, with `scores` along `trial`."""
    variable(ds, "status")
    if "scores" not in ds or not variable(ds, "kept_trial").size:
        raise InputError("this needs test scores, and none are kept; run with keep_scores above 0")
    trial, kept = variable(ds, "trial").values, variable(ds, "kept_trial").values
    has_scores = np.isin(trial, kept)
    if not has_scores.any():
        raise InputError(
            f"this needs test scores, which only trials {kept.min()} to {kept.max()} have here; "
            "select some of those"
        )
    ds = ds.isel(trial=has_scores).sel(kept_trial=trial[has_scores])
    scores = ds["scores"].variable
    if "sample" not in scores.dims:
        raise InputError("this needs each trial's test scores; do not select a single sample")
    dims = ["trial" if dim == "kept_trial" else dim for dim in scores.dims]
    ds = ds.drop_vars(["scores", "kept_trial"])
    return ds.assign(scores=(dims, scores.data))


def share_above(part: Variables) -> xr.Variable:
    """The share of each class's test points with h above `cut`, from the scores and moments."""
    cut = part["cut"]
    many = "threshold" in cut.dims
    shares = xr.apply_ufunc(
        _share_above,
        part["scores"],
        part["h_mean"],
        part["h_var"],
        cut if many else cut.set_dims(("threshold", *cut.dims)),
        input_core_dims=[["sample"], [], [], ["threshold"]],
        output_core_dims=[["threshold"]],
    )
    return shares if many else shares.isel(threshold=0)


def _share_above(scores: Floats, h_mean: Floats, h_var: Floats, cuts: Floats) -> Floats:
    """(..., sample), (...), (...) and (..., threshold) give (..., threshold)."""
    distance = cuts - h_mean[..., None]
    count = np.isfinite(scores).sum(-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z = distance / np.sqrt(h_var)[..., None]
        above = [(scores > z[..., [k]]).sum(-1) for k in range(z.shape[-1])]
        share = np.stack(above, axis=-1) / count
    # Where h is constant it has no scores, and all of it lies on one side.
    share = np.where(h_var[..., None] == 0, distance < 0, share)
    return np.where(np.isnan(distance + h_var[..., None]), np.nan, share)
