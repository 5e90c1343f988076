"""The driver's hold on a store: it alone writes, and never alters a finished value."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Array, Ints
from lssvm_sweep.data.streams import SAMPLER_VERSION
from lssvm_sweep.store import growth, lock
from lssvm_sweep.store.dataset import reading
from lssvm_sweep.store.layout import Layout
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.reader import Reader, joined
from lssvm_sweep.store.root import FORMAT_VERSION, Root
from lssvm_sweep.store.variables import CLASSIFIERS, LSSVM, Table, tables
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Study
from lssvm_sweep.trials.block import NOT_RUN, Block


class Writer:
    def __init__(self, location: Location, held: lock.Lock, study: Study) -> None:
        self._location, self._lock = location, held
        root = Root.find(location)
        self.study, grid = joined(study, location, root)
        if root is None or not root.arrays:
            root = Root(_first_attributes(study), {})
            root.write(location)
        self.reader = Reader.checked(location, root, read_only=False)
        growth.tidy(location, held, root, root.arrays)
        self._grid, self._started = grid, time.monotonic()
        self._room = 0  # The trials that the store is known to hold on this grid.

    def begin(self, versions: Mapping[str, str]) -> None:
        """Open this run's record."""
        earlier = self.reader.root.attributes["runs"]
        record = {
            "name": self.study.name,
            "study": self.study.written,
            "started": _now(),
            "outcome": "running",
            "cpu_seconds": 0.0,
            "wall_seconds": 0.0,
            "versions": dict(versions),
        }
        runs = [r | {"outcome": "killed"} if r["outcome"] == "running" else r for r in earlier]
        self._set_attributes(title=self.study.title, runs=[*runs, record])

    def record(self, outcome: str, cpu_seconds: float) -> None:
        *earlier, record = self.reader.root.attributes["runs"]
        wall_seconds = time.monotonic() - self._started
        times = {"cpu_seconds": round(cpu_seconds, 3), "wall_seconds": round(wall_seconds, 3)}
        self._set_attributes(runs=[*earlier, record | {"outcome": outcome} | times])

    def _set_attributes(self, **changes: Any) -> None:
        self._lock.check()
        root = self.reader.root
        self.reader.root = replace(root, attributes=root.attributes | changes)
        self.reader.root.write(self._location)

    def want(self, trials: Sequence[int], point: Point | None = None) -> None:
        """Grow the store to hold the study, and ask these `trials` of one point or of each."""
        if max(trials) > self._room:
            self._make_room(max(trials))
        for table in tables(self.study.grid):
            self.merge(table.wanted, np.reshape(trials, (-1, *[1] * len(table.dims))), point)

    def _make_room(self, trials: int) -> None:
        root, settings = self.reader.root, self.study.settings
        stored = root.arrays["trial"]["shape"][0] if root.arrays else 0
        layout = Layout(self._grid, max(trials, stored), settings.keep_scores, settings.n_test)
        grown = growth.grow(self._location, self._lock, root, layout)
        if grown is not root:
            self.reader = Reader(self._location, grown, read_only=False)
        self._room = layout.trials

    def read_study(self, name: str) -> Array:
        """A variable without trials, on the study's points (flattened) and cells."""
        _, selection = self._select(name, None)
        values = self.reader.arrays[name][...][selection]
        return values.reshape(-1, *values.shape[len(self._grid.axes) :])

    def merge(self, name: str, values: Array, point: Point | None = None) -> None:
        """Into a variable without trials, on the study's cells of one point or of all.

        A count keeps its maximum; a number or a text that is already there stays.
        """
        array = self.reader.arrays[name]
        region, selection = self._select(name, point)
        stored = array[region]
        old = stored[selection]
        new = np.broadcast_to(values, (len(values), *old.shape[len(self._grid.axes) :]))
        merged = _merged(old, new.reshape(old.shape))
        if not np.array_equal(old, merged, equal_nan=old.dtype.kind == "f"):
            stored[selection] = merged
            self._lock.check()
            array[region] = stored

    def _select(self, name: str, point: Point | None) -> tuple[tuple[slice, ...], tuple[Ints, ...]]:
        """The region to read, and the study's place within it."""
        members = self.study.grid.members
        dims = [dim for dim in self.reader.layout.arrays[name].dims if dim in members]
        positions = [self._grid.positions(dim, members[dim]) for dim in dims]
        region = tuple(slice(i, i + 1) for i in self.reader.index(point)) if point else ()
        positions[: len(region)] = [np.zeros(1, int)] * len(region)
        return region, np.ix_(*positions)

    def write(self, block: Block, results: Mapping[str, Array]) -> None:
        """Store a block's values, then why any failed, and last their status."""
        of_table = ((LSSVM, (block.kernels, block.gammas)), (CLASSIFIERS, (block.classifiers,)))
        for table, members in of_table:
            if table.status in results:
                self._write_table(table, members, block, results)

    def _write_table(
        self,
        table: Table,
        members: Sequence[Sequence[Any]],
        block: Block,
        results: Mapping[str, Array],
    ) -> None:
        positions = [self._grid.positions(d, m) for d, m in zip(table.dims, members, strict=True)]
        solved = np.nonzero(results[table.status][..., 0] != NOT_RUN)
        cells = tuple(along[chosen] for along, chosen in zip(positions, solved, strict=True))
        index = self.reader.index(block.point)

        def put(name: str) -> None:
            array, values = self.reader.arrays[name], results[name][solved]
            trials = slice(block.trials.start, block.trials.start + values.shape[1])
            rest = map(slice, values.shape[2:])
            region = (*index, *[slice(None)] * len(cells), trials, *rest)
            every_cell = self._grid.shape(table.dims)
            if len(values) == np.prod(every_cell):
                stored = np.empty((*every_cell, *values.shape[1:]), array.dtype)
            else:
                stored = array[region]
            stored[cells] = values
            self._lock.check()
            array[region] = stored

        with ThreadPoolExecutor() as threads:  # On S3, most of a write is waiting.
            list(threads.map(put, table.values.keys() & results.keys()))
        if (reasons := results[table.reason][solved]).any():
            array = self.reader.arrays[table.reason]
            stored = array[index].astype(object)
            stored[cells] = _merged(stored[cells], reasons)
            self._lock.check()
            array[index] = stored
        put(table.status)


@contextmanager
def writing(study: Study, location: Location, notify: Callable[[str], None]) -> Iterator[Writer]:
    """Lock the store, or make it. A refusal leaves the location as it was."""
    joined(study, location, Root.find(location))
    with closing(lock.acquire(location, notify)) as held, reading(location):
        yield Writer(location, held, study)


def _merged(old: Array, new: Array) -> Array:
    if old.dtype.kind == "i":
        return np.maximum(old, new)
    if old.dtype.kind == "f":
        return np.where(np.isnan(old), new, old)
    return np.where(old == "", new, old.astype(object))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _first_attributes(study: Study) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "sampler_version": SAMPLER_VERSION,
        "title": study.title,
        "seed": study.settings.seed,
        "precision": study.settings.precision,
        "model": study.identity,
        "checksums": dict(study.population.checksums),
        "created": _now(),
        "reorderings": 0,
        "runs": [],
    }
