"""Selections of a store: checking one, and picking cells from it."""

import math
from collections.abc import Collection, Hashable, Mapping
from itertools import combinations, islice
from numbers import Real
from typing import Any, TypeVar

import dask.base
import dask.threaded
import numpy as np
import xarray as xr

from lssvm_sweep.arrays import Array, Bools, Ints
from lssvm_sweep.errors import InputError, suggestion
from lssvm_sweep.specs import digits, number
from lssvm_sweep.store.dataset import require_current, with_losses_marked
from lssvm_sweep.store.reader import reading
from lssvm_sweep.store.variables import CLASSIFIERS, LSSVM, TABLES, Table

T = TypeVar("T")

LEARNERS = ("kernel", "classifier")
"""The dimensions whose labels name a learner."""

_PAIRS_COMPARED = 64
WITHIN_A_CELL = ("trial", "kept_trial", "sample")
_SUMMED_OVER = {*WITHIN_A_CELL, "cls"}


def load(lazy: T) -> T:
    """Xarray objects, or a collection of them, in memory.

    Threads of this process do the reading: the workers of a default Client may not see the store.
    """
    with reading():
        return dask.base.compute(lazy, scheduler=dask.threaded.get)[0]


def prepared(ds: xr.Dataset) -> xr.Dataset:
    """A selection, found current, with its coordinates in memory and `trial` as a dimension."""
    if not isinstance(ds, xr.Dataset):
        raise InputError(
            f"expected a store's Dataset, not a {type(ds).__name__}; "
            "use what `run` returns, or xarray.open_zarr(path)"
        )
    require_current(ds)
    ds = with_losses_marked(ds)
    ds = ds.assign_coords(load(ds.coords.to_dataset()).coords)
    for dim in WITHIN_A_CELL[:2]:
        if dim in ds.coords and dim not in ds.dims:
            ds = ds.drop_vars(dim).assign_coords({dim: [ds[dim].item()]})
    _refuse_repeated_trials(ds)
    return ds


def _refuse_repeated_trials(ds: xr.Dataset) -> None:
    """A trial number may recur with another draw: from another seed, or in other cells."""
    name = "h_var" if "h_var" in ds else "classifier_error"
    if "trial" not in ds.indexes or ds.indexes["trial"].is_unique or name not in ds:
        return
    numbers = ds["trial"].values
    repeated = ds.indexes["trial"][ds.indexes["trial"].duplicated()].unique()
    pairs = (pair for x in repeated for pair in combinations(np.flatnonzero(numbers == x), 2))
    positions = np.transpose(list(islice(pairs, _PAIRS_COMPARED)))
    first, second = (ds[name].variable.isel(trial=at) for at in positions)
    cells = [dim for dim in first.dims if dim != "trial"]
    is_same = abs(first - second) <= 1e-4 * abs(first)
    same, held = load((is_same.sum(cells), (first + second).notnull().sum(cells)))
    if (is_repeat := (2 * same > held).values).any():
        raise InputError(
            f"trial {numbers[positions[0][is_repeat][0]]} is in this Dataset more than once, which "
            "would make standard errors too small; join stores with `merge`, which counts it once. "
            "If the seeds differ, give the trials distinct numbers"
        )


def variable(ds: xr.Dataset, name: str) -> xr.Variable:
    """One variable or coordinate that the analysis cannot do without."""
    if name in ds.variables:
        return ds.variables[name]
    if has_only_classifiers(ds) and not is_of_classifiers(name):
        raise InputError(
            "this store has classifiers and no LS-SVM, so there are no scores and no moments of h; "
            "use error_rate or difference"
        )
    raise InputError(
        f"the Dataset has no {name!r}; pass a store, or a .sel() of one that keeps "
        "every variable and does not use drop=True"
    )


def point_axes(ds: xr.Dataset) -> list[str]:
    """In the store's order, those that a selection has fixed included."""
    parameters = ds.attrs.get("model", {}).get("parameters", ())
    names = ["n", "ratio" if "ratio" in ds.coords else "p", "c1", *parameters]
    names += ds["tau"].dims if "tau" in ds.coords else ()
    return [str(name) for name in dict.fromkeys(names) if name in ds.coords]


def is_of_classifiers(name: Hashable) -> bool:
    """Whether a name in a store is the classifiers'. A parameter may be named `classifiers`."""
    return name == "classifier" or str(name).startswith("classifier_")


def tables_of(ds: xr.Dataset) -> list[Table]:
    """Return the kinds of cell that a store has: the LS-SVM's, the classifiers', or both."""
    return [table for table in TABLES if table.status in ds]


def has_lssvm(ds: xr.Dataset) -> bool:
    return LSSVM in tables_of(ds)


def has_only_classifiers(ds: xr.Dataset) -> bool:
    return tables_of(ds) == [CLASSIFIERS]


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}: {value!r} is unknown; {suggestion(value, choices)}")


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
        match = _matching(name, ds[name].values, value)
        for dim in ds[name].dims:
            matches[dim] = match & matches.get(dim, True)
    for dim, match in matches.items():
        if match.sum() != 1:
            found = _listed(ds[dim].values[match])
            raise InputError(f"{dict(labels)} must pick one {dim}, and picks {found}")
    is_classifier = any(map(is_of_classifiers, labels))
    if is_classifier and {"kernel", "gamma"} & {*matches, *labels}:
        raise InputError("name a classifier, or the LS-SVM's kernel and gamma, not both")
    return ds.isel({dim: match.argmax() for dim, match in matches.items()}), is_classifier


def narrowed(ds: xr.Dataset, name: str, wanted: object) -> xr.Dataset:
    """`ds` with the `wanted` value, or list of values, of an axis or option. No dimension goes."""
    usable = [
        str(name) for name, x in ds.coords.items() if x.ndim == 1 and x.dims[0] not in _SUMMED_OVER
    ]
    if name not in usable:
        raise InputError(f"{name!r} is no axis or option here; {suggestion(name, usable)}")
    values = load(ds[name]).values
    kept = np.zeros(len(values), bool)
    for value in wanted if isinstance(wanted, list) and wanted else [wanted]:
        kept |= _matching(name, values, number(value) if values.dtype.kind in "iuf" else str(value))
    return ds.isel({ds[name].dims[0]: np.flatnonzero(kept)})


def _matching(name: str, values: Array, value: object) -> Bools:
    """Return where a coordinate has this value, to 12 digits. It must have it somewhere."""
    if np.ndim(value):  # type: ignore[arg-type]
        raise InputError(f"expected one value for each label, not {value!r}")
    value = np.asarray(value).item()
    if isinstance(value, Real) and values.dtype.kind in "iuf":
        match = np.isclose(values, float(value), rtol=1e-12, atol=0)
    else:
        match = np.asarray(values.astype(object) == value)
    if not match.any():
        known = values[(values == values) & (values != "")]
        shown = digits(value) if isinstance(value, float) else repr(value)
        raise InputError(f"there is no {name} = {shown}; choose from {_listed(known)}")
    return match


def _listed(values: Array) -> str:
    words = list(dict.fromkeys(map(str, np.ravel(values))))
    return ", ".join(words if len(words) <= 12 else [*words[:10], "...", words[-1]]) or "none"


def even_positions(sizes: Mapping[str, int], most: int) -> dict[str, Ints]:
    """Along each dimension, for at most `most` combinations. Its last position is always kept."""
    counts = dict(sizes)
    while math.prod(counts.values()) > most:
        longest = max(counts, key=counts.__getitem__)
        counts[longest] = min(counts[longest] - 1, most)
    return {
        dim: np.linspace(sizes[dim] - 1, 0, count).round().astype(int)[::-1]
        for dim, count in counts.items()
    }


def thinned(ds: xr.Dataset, dims: Collection[str], most: int) -> xr.Dataset:
    """`ds` at the `even_positions` of those of `dims` that it has."""
    sizes = {dim: ds.sizes[dim] for dim in dims if dim in ds.dims}
    positions = even_positions(sizes, most)
    return ds.isel({dim: kept for dim, kept in positions.items() if len(kept) < sizes[dim]})
