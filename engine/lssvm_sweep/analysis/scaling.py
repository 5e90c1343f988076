"""Quantities that a study lets change with n, though the theorem holds them fixed."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from lssvm_sweep.expressions import Expression
from lssvm_sweep.study.grid import Grid

_LEAST_POWER = 0.1
"""A scale that moves like a lesser power of n counts as settling to a constant."""


def gamma_used(ds: xr.Dataset) -> xr.DataArray:
    """Return the gamma of each cell, after `gamma_scale`."""
    return ds["gamma"] * _scale(ds, "gamma_scale")


def scales_notice(ds: xr.Dataset) -> str:
    """Say what the labels of gamma and p/n are multiplied by, or return "" if by nothing."""
    model = ds.attrs.get("model", {})
    return " ".join(
        f"{name} is in units of {model[key]}."
        for key, name in (("grid.gamma_scale", "Gamma"), ("grid.ratio_scale", "The ratio p/n"))
        if key in model
    )


def option_used(ds: xr.Dataset, name: str) -> xr.DataArray:
    """Return a numeric option of the kernels in each cell, though some may be expressions."""
    option = ds[name]
    if option.dtype.kind in "iuf":
        return option
    used = xr.DataArray(np.nan)
    for text in set(np.ravel(option.values)) - {""}:
        used = xr.where(option == text, _evaluated(ds, text), used)
    return used


def departures(ds: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield each way in which the study leaves the theorem's regime as n grows, with its cells."""
    yield (
        "gamma_scale makes gamma grow with n, and the theorem holds it fixed.",
        _power_of_n(_scale(ds, "gamma_scale")) > _LEAST_POWER,
    )
    yield (
        "ratio_scale makes p/n change with n, and the theorem holds it fixed.",
        abs(_power_of_n(_scale(ds, "ratio_scale"))) > _LEAST_POWER,
    )
    if "grid" in ds.attrs and ds["n"].size > 1:
        kernels = Grid.from_json(ds.attrs["grid"]).kernels
        changing = [label for label, kernel in kernels.items() if kernel.names & {"n", "p"}]
        yield (
            "A kernel's option changes with n or p, and the theorem holds f fixed.",
            ds["kernel"].astype(object).isin(changing),
        )


def _scale(ds: xr.Dataset, key: str) -> xr.DataArray:
    return _evaluated(ds, ds.attrs.get("model", {}).get(f"grid.{key}", "1"))


def _evaluated(ds: xr.Dataset, text: str) -> xr.DataArray:
    expression = Expression.parse(text, allowed=None)
    return xr.DataArray(expression({name: ds[name].astype(float) for name in expression.names}))


def _power_of_n(scale: xr.DataArray) -> xr.DataArray:
    """Return the exponent with which `scale` moves from the least size to the largest."""
    if "n" not in scale.dims or scale.sizes["n"] < 2:
        return xr.DataArray(0.0)
    n = scale["n"].values
    first, last = (scale.isel(n=int(i), drop=True) for i in (n.argmin(), n.argmax()))
    return xr.DataArray(np.log(last / first) / np.log(n.max() / n.min()))
