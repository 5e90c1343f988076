"""Changing a store's shape so that a kill at any moment leaves it whole.

An array whose chunks stay where they are is only given a larger shape. Any other is copied to
its new positions under the other chunk-key separator (`c/0/0` or `c.0.0`), where no reader
looks. One write of the root then commits the change, and the old keys are deleted.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Ints
from lssvm_sweep.store import chunks
from lssvm_sweep.store.chunks import CHUNK_KEY, Metadata, ZarrArray
from lssvm_sweep.store.layout import ArrayPlan, Layout
from lssvm_sweep.store.location import PARTIAL, Location
from lssvm_sweep.store.lock import Lock
from lssvm_sweep.store.root import METADATA, Root, encode
from lssvm_sweep.study.grid import Grid


def grow(location: Location, lock: Lock, root: Root, layout: Layout) -> Root:
    """Lay the store out as `layout`, which holds all of its labels. Returns the new root."""
    moves = _moves(root, layout.grid)
    arrays, copied = dict(root.arrays), []
    for name, plan in layout.arrays.items():
        old = root.arrays.get(name)
        if old and tuple(old["shape"]) == plan.shape:
            continue
        if old and plan.is_resizable and _stays_in_place(old, plan, moves):
            arrays[name] = old | {"shape": list(plan.shape)}
            if plan.values is not None:
                _fill(location, lock, name, arrays[name], plan)
        else:
            separator = "." if old and chunks.separator_of(old) == "/" else "/"
            arrays[name] = chunks.describe(plan, separator)
            lock.check()
            location.delete(_stale(location.keys(name), root.arrays))
            _fill(location, lock, name, arrays[name], plan, old, moves)
            copied += [name] if old else []
    if arrays == root.arrays:
        return root

    grown = Root(
        root.attributes
        | {
            "grid": layout.grid.as_json(),
            "coordinates": " ".join(layout.auxiliary),
            "reorderings": root.attributes["reorderings"] + bool(copied),
        },
        arrays,
    )
    lock.check()
    grown.write(location)
    tidy(location, lock, grown, [name for name in arrays if arrays[name] != root.arrays.get(name)])
    return grown


def tidy(location: Location, lock: Lock, root: Root, names: Iterable[str]) -> None:
    """Bring these arrays' own metadata in line with the root's, and delete what is left over."""
    for name in names:
        lock.check()
        if not agrees(location, root, name):
            location.write(f"{name}/{METADATA}", encode(root.arrays[name]))
        location.delete(_stale(location.keys(name), root.arrays))


def agrees(location: Location, root: Root, name: str) -> bool:
    """Whether the array's own metadata is the root's."""
    try:
        return json.loads(location.read(f"{name}/{METADATA}") or "{}") == root.arrays[name]
    except ValueError:
        return False


def _stale(keys: list[str], arrays: Mapping[str, Metadata]) -> list[str]:
    """Unfinished writes, and chunks that the root does not point to."""

    def is_stale(key: str) -> bool:
        if not (match := CHUNK_KEY.fullmatch(key)):
            return key.endswith(PARTIAL)
        name, separator = match.groups()
        return name not in arrays or separator != chunks.separator_of(arrays[name])

    return list(filter(is_stale, keys))


def _moves(root: Root, grid: Grid) -> dict[str, Ints]:
    """By dimension, the new position of each old label."""
    if "grid" not in root.attributes:
        return {}
    old = Grid.from_json(root.attributes["grid"])
    return {dim: grid.positions(dim, members) for dim, members in old.members.items()}


def _stays_in_place(old: Metadata, plan: ArrayPlan, moves: Mapping[str, Ints]) -> bool:
    same_chunks = tuple(old["chunk_grid"]["configuration"]["chunk_shape"]) == plan.chunks
    moved = (moves[dim] for dim in plan.dims if dim in moves)
    return same_chunks and all(np.array_equal(to, np.arange(len(to))) for to in moved)


def _fill(
    location: Location,
    lock: Lock,
    name: str,
    metadata: Metadata,
    plan: ArrayPlan,
    old: Metadata | None = None,
    moves: Mapping[str, Ints] | None = None,
) -> None:
    """Write a coordinate's values, or what the old array held, through to the disk."""
    store = location.zarr_store(read_only=False)
    target = chunks.open_array(store, name, metadata)
    if not old and plan.is_sparse:
        return
    source = chunks.open_array(store, name, old) if old else None
    stored = set(location.keys(name)) if old else set()
    for key, region in chunks.chunks_of(target):
        values = None if plan.values is None else plan.values[region]
        if values is None and source is not None:
            values = _gather(source, stored, plan, region, moves or {})
        if values is not None or not plan.is_sparse:
            lock.check()
            target[region] = plan.fill_value if values is None else values
            location.flush([key])


def _gather(
    source: ZarrArray,
    stored: set[str],
    plan: ArrayPlan,
    region: chunks.Region,
    moves: Mapping[str, Ints],
) -> Any:
    """The old values that belong in `region` of the new array; None if there are none."""
    to = [moves.get(dim, np.arange(n)) for dim, n in zip(plan.dims, source.shape, strict=True)]
    # Labels keep their order, so those that land in the region are one slice of the old array.
    old_region = tuple(
        slice(*np.searchsorted(positions, [part.start, part.stop]).tolist())
        for positions, part in zip(to, region, strict=True)
    )
    if any(part.start == part.stop for part in old_region):
        return None
    if stored.isdisjoint(chunks.keys_under(source, old_region)):
        return None
    old_values = source[old_region]
    values = np.full([s.stop - s.start for s in region], plan.fill_value, old_values.dtype)
    within = (p[old] - new.start for p, old, new in zip(to, old_region, region, strict=True))
    values[np.ix_(*within)] = old_values
    return values
