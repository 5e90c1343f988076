"""Picking cells by their labels, or by the options of their kernel or classifier."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from lssvm_sweep.arrays import Array, Bools
from lssvm_sweep.errors import InputError, suggestion

_SUMMED_OVER = {"trial", "kept_trial", "sample", "cls"}


def pick(ds: xr.Dataset, labels: Mapping[str, Any]) -> tuple[xr.Dataset, bool]:
    """The selection with one value on each axis that `labels` touches; and is it a classifier's?"""
    if not isinstance(labels, Mapping):
        raise InputError(f'expected labels such as {{"gamma": 1}}, not {labels!r}')
    usable = [
        name for name, coord in ds.coords.items() if coord.ndim <= 1 and name not in _SUMMED_OVER
    ]
    matches: dict[Hashable, Bools] = {}
    for name, value in labels.items():
        if name not in usable:
            raise InputError(f"{name!r} is no axis or option here; {suggestion(name, usable)}")
        values = ds[name].values
        match = _equal(values, value)
        if not match.any():
            known = values[(values == values) & (values != "")]
            raise InputError(f"there is no {name} = {value!r}; choose from {_listed(known)}")
        for dim in ds[name].dims:
            matches[dim] = match & matches.get(dim, True)
    for dim, match in matches.items():
        if match.sum() != 1:
            found = _listed(ds[dim].values[match])
            raise InputError(f"{dict(labels)} must pick one {dim}, and picks {found}")
    is_classifier = any(name.startswith("classifier") for name in labels)
    if is_classifier and {"kernel", "gamma"} & {*matches, *labels}:
        raise InputError("name a classifier, or the LS-SVM's kernel and gamma, not both")
    return ds.isel({dim: match.argmax() for dim, match in matches.items()}), is_classifier


def _equal(values: Array, value: object) -> Bools:
    """Numbers that agree to 12 digits are one value."""
    if np.ndim(value):  # type: ignore[arg-type]
        raise InputError(f"expected one value for each label, not {value!r}")
    value = np.asarray(value).item()
    if isinstance(value, Real) and values.dtype.kind in "iuf":
        return np.isclose(values, float(value), rtol=1e-12, atol=0)
    return np.asarray(values.astype(object) == value)


def _listed(values: Array) -> str:
    words = list(dict.fromkeys(map(str, np.ravel(values))))
    return ", ".join(words if len(words) <= 12 else [*words[:10], "...", words[-1]]) or "none"
