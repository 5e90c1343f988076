"""The means over trials of what a store has recorded of each fit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import xarray as xr

from lssvm_sweep import units
from lssvm_sweep.analysis.number_format import NumberFormat, supported_digits
from lssvm_sweep.analysis.selections import labelled, prepared
from lssvm_sweep.analysis.streaming import Variables, along_quantity, by_points, over_trials
from lssvm_sweep.study.record import stored_record
from lssvm_sweep.trials.block import DONE

ERROR_NAMES = {"error": "test error", "loo_error": "leave-one-out", "train_error": "training error"}
"""The quantities that are error rates."""


def recorded_names(ds: xr.Dataset) -> list[str]:
    """Return the recorded statistics that have a value for every fit."""
    return [s.name for s in stored_record(ds.attrs) if "gamma" in s.dims and s.name in ds]


def recorded_means(ds: xr.Dataset) -> xr.Dataset:
    """Return `simulated`, `se` and `trials`, each (point..., kernel, gamma, quantity).

    The quantities are the test error and the `recorded_names`. Classes count by their shares.
    """
    ds = prepared(ds)
    names = ["error", *recorded_names(ds)]
    share = 1 + ds["offset"].variable * (2 * ds["cls"].variable - 3)

    def mean_of(name: str) -> Variables:
        inputs = {"values": ds[name].variable, "status": ds["status"].variable, "share": share}
        return by_points(inputs, lambda points: over_trials(points, _per_trial))

    return labelled(along_quantity(list(map(mean_of, names))), ds.assign_coords(quantity=names))


def _per_trial(part: Variables) -> xr.Variable:
    values, share = part["values"], part["share"]
    if "cls" in values.dims:
        values = (values * share).sum("cls", skipna=False) / share.sum("cls")
    return values.where(part["status"] == DONE)


def recorded_columns(
    means: xr.Dataset, numbers: NumberFormat
) -> dict[str, Callable[[Mapping[str, Any]], str]]:
    """Return a table's columns by heading. Each makes text of a row that has a cell's labels."""

    def text(name: str, row: Mapping[str, Any]) -> str:
        labels = {dim: row[str(dim)] for dim in means.dims if dim != "quantity"}
        cell = means.sel(labels | {"quantity": name})
        mean, se, trials = (cell[key].item() for key in ("simulated", "se", "trials"))
        fewer = f" in {units.count(trials, 'trial')}" if 0 < trials < row["trials"] else ""
        if name in ERROR_NAMES:
            return numbers.estimate(100 * mean, 100 * se) + fewer
        if (rounded := supported_digits(mean, se)) is None:
            return numbers.estimate(mean, se, ".4g") + fewer
        both = f"{rounded[0].replace('-', numbers.minus)} {numbers.plus_minus} {rounded[1]}"
        return (f"({both})e{rounded[2]}" if rounded[2] else both) + fewer

    names = means["quantity"].values.tolist()
    return {f"{ERROR_NAMES[n]} (%)" if n in ERROR_NAMES else n: partial(text, n) for n in names}
