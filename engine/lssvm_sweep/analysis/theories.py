"""The LS-SVM's theories as the analysis sees them: the two in a store, and a user's own."""

from typing import Literal

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.selections import (
    check_choice,
    has_only_classifiers,
    load,
    point_axes,
    variable,
)
from lssvm_sweep.analysis.streaming import Variables
from lssvm_sweep.errors import InputError, located
from lssvm_sweep.store.variables import CLASSIFIERS, LSSVM, Table

Theory = Literal["asymptotic", "refined", "own"]
"""The last is known only to a Dataset that `with_theory` has returned."""
TheoryLike = Theory | xr.Dataset

STORED_THEORIES: tuple[Theory, ...] = ("asymptotic", "refined")
QUANTITIES = ("h_mean", "var", "error")
CAVEAT = (
    "The theorem's error rates assume that h is Gaussian within each class. On real data and for "
    "narrow kernels it is not, and they can be poor even where the mean and the variance are "
    "right. The refined theory gives h a skewed law for generated classes without strong spikes. "
    "On real data it takes h's shape from the data, but only at g = c2 - c1 and for small gamma."
)
"""The attribute `caveat` of every result that holds a predicted error rate."""

_PREFIXES = {"asymptotic": "theory", "refined": "refined", "own": "theory_own"}


def theories_of(ds: xr.Dataset) -> tuple[Theory, ...]:
    return (*STORED_THEORIES, "own") if "theory_own_var" in ds else STORED_THEORIES


def with_theory(
    ds: xr.Dataset, theory: TheoryLike, of: Literal["lssvm", "classifier"] | None = "lssvm"
) -> tuple[xr.Dataset, Theory]:
    """Return a prepared selection that holds the theory's predictions, and their name in it.

    `of` says whose theory a user's Dataset is. With None, the Dataset's own labels decide.
    """
    if not isinstance(theory, xr.Dataset):
        check_choice("theory", theory, theories_of(ds))
        return ds, theory
    with located("theory"):
        given = {name: load(theory[name]) for name in QUANTITIES if name in theory.data_vars}
        if not given:
            raise InputError(f"the Dataset must have one or more of {', '.join(QUANTITIES)}")
        if (
            of == "classifier"
            or has_only_classifiers(ds)
            or (not of and _names_classifiers(theory))
        ):
            if "error" not in given:
                raise InputError("a theory of classifiers must have the variable error")
            error = _over_cells(given["error"], ds, CLASSIFIERS)
            return ds.assign(classifier_theory_error=error), "asymptotic"
        predicted = {
            f"theory_own_{name}": _over_cells(given.get(name, xr.DataArray(np.nan)), ds, LSSVM)
            for name in QUANTITIES
        }
    return ds.assign(predicted), "own"


def _names_classifiers(theory: xr.Dataset) -> bool:
    """A scalar label says little: any Dataset computed from a selection inherits those."""
    is_of_lssvm = {"h_mean", "var"} & {*theory.data_vars} or {*LSSVM.dims} & {*theory.dims}
    return "classifier" in theory.coords and not is_of_lssvm


def _over_cells(values: xr.DataArray, ds: xr.Dataset, table: Table) -> xr.Variable:
    """Match a user's prediction to the cells by label. It is NaN at a label that it lacks."""
    if values.dtype.kind not in "iuf":
        raise InputError(f"{values.name} must hold numbers")
    sizes = {**variable(ds, table.status).sizes, **ds["cls"].sizes}
    del sizes["trial"]
    # A prediction that was selected at one label says nothing of the others.
    for axis in [*point_axes(ds), *table.dims, "cls"]:
        if axis in ds.coords and axis in values.coords and not values[axis].ndim:
            values = values.expand_dims(axis)

    positions = {}
    for dim in values.dims:
        if dim not in ds.coords or not sizes.keys() >= set(ds[dim].dims):
            raise InputError(f"{values.name} lies along {dim!r}, which is no axis of these cells")
        if dim not in values.indexes or not values.indexes[dim].is_unique:
            raise InputError(f"{values.name} needs a coordinate {dim!r}, with each label once")
        labels = ds[dim].variable
        found = values.indexes[dim].get_indexer(labels.values.ravel().tolist())
        if found.size and found.max() < 0:
            raise InputError(f"{values.name} has none of the selection's values of {dim}")
        positions[dim] = xr.Variable(labels.dims, found.reshape(labels.shape))
    matched = values.variable.astype(float).isel(positions)
    for at in positions.values():
        matched = matched.where(at >= 0)
    return matched.set_dims(sizes)


def prediction(ds: xr.Dataset, theory: Theory) -> Variables:
    """Return the theory's value of each of QUANTITIES, loaded: (point..., kernel, gamma, cls)."""
    return load({name: variable(ds, f"{_PREFIXES[theory]}_{name}") for name in QUANTITIES})


def law_of(ds: xr.Dataset, theory: Theory) -> tuple[xr.Variable, xr.Variable, xr.Variable]:
    """Return the mean, variance and skewness of h. Where a theory has no skewness, h is normal."""
    predicted = prediction(ds, theory)
    skewness = xr.zeros_like(predicted["var"])
    if (name := f"{_PREFIXES[theory]}_skewness") in ds.data_vars:
        skewness = load({name: variable(ds, name)})[name].fillna(0)
    return predicted["h_mean"], predicted["var"], skewness
