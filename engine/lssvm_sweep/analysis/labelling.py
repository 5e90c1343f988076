"""What makes a statistic's arrays a Dataset: long names, coordinates and attributes."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from lssvm_sweep.analysis.scaling import scales_notice
from lssvm_sweep.analysis.selections import WITHIN_A_CELL
from lssvm_sweep.store.dataset import require_current

_LONG_NAMES = {
    "simulated": "mean over trials",
    "se": "standard error over trials",
    "theory": "prediction of the theory",
    "trials": "trials counted",
    "gap": "normalised gap, simulation less theory",
    "gap_se": "standard error of the gap",
    "kernel_controlled": "control variates were used",
    "kernel_control_gain": "plain variance of the estimate over its variance with controls",
    "kernel_control_off_centre": "the controls are far from their exact means, and were not used",
    "limit": "limit of the gap as n grows",
    "limit_se": "standard error of the limit",
    "limit_bias": "expected error of the limit, from terms left out of the fit",
    "chi2": "chi-square of the limit's fit",
    "dof": "degrees of freedom",
    "p_value": "p-value of a zero limit, adjusted for false discoveries",
    "consistent": "the limit is consistent with zero",
    "fit_a": "coefficient of 1/sqrt(n)",
    "fit_b": "coefficient of 1/n",
    "theory_fit_c": "coefficient of n^(-3/2)",
    "theory_fit_d": "coefficient of n^-2",
    "theory_fit_e": "coefficient of n^(-5/2)",
    "theory_fit_f": "coefficient of n^-3",
    "theory_fit_degree": "degree of the limit's fit in 1/sqrt(n)",
    "rate": "exponent r of gap ~ n^-r",
    "rate_low": "lower end of the rate's 95% interval",
    "rate_high": "upper end of the rate's 95% interval",
    "fit_amplitude": "coefficient of n^-r",
    "fit_from": "least n in the rate's fit",
}


def labelled(result: Mapping[str, xr.Variable], ds: xr.Dataset, **attrs: Any) -> xr.Dataset:
    """A result with the coordinates of `ds` that apply to it, its dimensions in their order."""
    require_current(ds)  # A run may have reordered the store while it was being read.
    points = ds["tau"].dims if "tau" in ds.coords else ()
    order = dict.fromkeys([*points, "kernel", "gamma", "classifier", ..., "cls", "quantity"])
    parameters = " ".join(ds.attrs.get("model", {}).get("parameters", ()))
    about = {"scales": scales_notice(ds), "parameters": parameters}
    bare = xr.Dataset(attrs=attrs | {key: text for key, text in about.items() if text})
    for name in filter(result.__contains__, _LONG_NAMES):
        values = result[name].transpose(*order, missing_dims="ignore")
        bare[name] = (values.dims, values.values, {"long_name": _LONG_NAMES[name]})
    coords = {
        name: coord.astype(object) if coord.dtype.kind == "T" else coord  # See `open_dataset`.
        for name, coord in ds.coords.variables.items()
        if set(coord.dims) <= set(bare.dims) and name not in WITHIN_A_CELL
    }
    return bare.assign_coords(coords).drop_encoding()
