"""A store's values by label, as NumPy arrays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.streams import SAMPLER_VERSION
from lssvm_sweep.errors import InputError
from lssvm_sweep.expressions import Expression
from lssvm_sweep.store import chunks
from lssvm_sweep.store.layout import Layout
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.root import Root
from lssvm_sweep.store.variables import Table
from lssvm_sweep.study.grid import Grid
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Study

_CHECKSUM = re.compile("[0-9a-f]{64}")


class Reader:
    """The store as it was laid out when `root` was read."""

    def __init__(self, location: Location, root: Root, read_only: bool = True) -> None:
        self.location, self.root = location, root
        store = location.zarr_store(read_only)
        self.arrays = {name: chunks.open_array(store, name, m) for name, m in root.arrays.items()}

    @classmethod
    def checked(cls, location: Location, root: Root, read_only: bool = True) -> Self:
        """Refuses a selection that xarray has saved: it keeps the attributes of the whole store."""
        reader = cls(location, root, read_only)
        if root.arrays and not reader._is_as_laid_out():
            raise InputError(
                f"{location} is not as lssvm-sweep wrote it, and may be a saved selection. "
                "It can be analysed, but not run, planned or verified"
            )
        return reader

    def _is_as_laid_out(self) -> bool:
        plans = self.layout.arrays if "trial" in self.arrays and self.arrays["trial"].ndim else {}
        if not plans or any(
            getattr(self.arrays.get(n), "shape", 0) != plans[n].shape for n in plans
        ):
            return False
        for name, plan in plans.items():
            array = self.arrays[name]
            if plan.dims == (name,) and self.location.exists(chunks.key_of(array, (0,))):
                first = slice(array.chunks[0])
                with suppress(*chunks.UNREADABLE):  # Damage is for `verify` to find.
                    if array[first].tolist() != np.asarray(plan.values)[first].tolist():
                        return False
        return True

    @cached_property
    def layout(self) -> Layout:
        model = self.root.attributes["model"]
        return Layout(
            Grid.from_json(self.root.attributes["grid"]),
            self.arrays["trial"].shape[0],
            model["keep_scores"],
            Expression.parse(model["n_test"], allowed=["n"]),
        )

    def index(self, point: Point) -> tuple[int, ...]:
        """-1 for a label that the store lacks."""
        grid = self.layout.grid
        return tuple(int(grid.positions(dim, [x])[0]) for dim, x in point.labels.items())

    def trials(self, name: str, table: Table, grid: Grid, point: Point, trials: range) -> Array:
        """A variable of `table` on `grid`'s cells: (*cells, trial, ...). Zero where not stored."""
        positions = [self.layout.grid.positions(dim, grid.members[dim]) for dim in table.dims]
        stop, index = min(trials.stop, self.layout.trials), self.index(point)
        if name not in self.arrays or -1 in index or stop <= trials.start:
            return np.zeros((*grid.shape(table.dims), len(trials)), np.int8)
        region = (*index, *[slice(None)] * len(positions), slice(trials.start, stop))
        stored = self.arrays[name][region]
        # The padding at the end of each axis is what position -1 finds.
        padding = [(0, 1)] * len(positions) + [(0, trials.stop - stop)]
        padding += [(0, 0)] * (stored.ndim - len(padding))
        return np.pad(stored, padding)[np.ix_(*positions)]


def joined(study: Study, location: Location, root: Root | None) -> tuple[Study, Grid]:
    """The study under the store's labels, and the grid that holds both. Refuses a mismatch."""
    if root is None or not root.arrays:
        return study, study.grid
    require_same_model(root.attributes, study, location)
    whole = Grid.from_json(root.attributes["grid"]).union(study.grid)
    return replace(study, grid=study.grid.within(whole)), whole


def require_same_model(attributes: Mapping[str, Any], study: Study, store: object) -> None:
    """Refuse a study whose draws or results would not be those of the store."""
    if attributes["sampler_version"] != SAMPLER_VERSION:
        raise InputError(f"{store} was drawn by another version of the sampler")
    stored, given = _by_key(attributes["model"]), _by_key(study.identity)
    # A change from or to real data changes every other key too, so it comes first.
    for key in sorted(stored | given, key=lambda key: key in stored and key in given):
        if stored.get(key) != given.get(key):
            was, now = (repr(side[key]) if key in side else "absent" for side in (stored, given))
            change = f"{store} has {was}, and the study has {now}"
            if _CHECKSUM.search(was) and _CHECKSUM.search(now):
                change = f"the file's content differs from that with which {store} was made"
            raise InputError(
                f"{key}: {change}. Only title, trials, target_se and the values on the axes "
                "may change; use another store"
            )


def _by_key(identity: Mapping[str, Any]) -> dict[str, Any]:
    data = {f"data.{key}": value for key, value in identity.get("data", {}).items()}
    return {key: value for key, value in identity.items() if key != "data"} | data
