"""Finding damaged and missing chunks, and marking what they held to be run again."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.errors import breaking_off
from lssvm_sweep.store import chunks, growth, lock
from lssvm_sweep.store.chunks import Region
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.reader import Reader
from lssvm_sweep.store.root import METADATA, Root
from lssvm_sweep.store.variables import Table, tables
from lssvm_sweep.trials.block import DONE, FAILED, NOT_RUN

_FINITE_WHEN_DONE = ("h_mean", "h_var", "error", "error_at_zero", "classifier_error")


@dataclass(frozen=True)
class Fault:
    key: str
    problem: str
    region: Region = ()

    @property
    def name(self) -> str:
        return self.key.partition("/")[0]


def verify(location: Location) -> list[Fault]:
    """Reads every chunk. It needs no lock."""
    return _faults(Reader.checked(location, Root.read(location)))


def repair(location: Location, notify: Callable[[str], None]) -> list[Fault]:
    """Returns the faults. Coordinates and metadata are mended; the next run redoes the rest."""
    Root.read(location)
    with breaking_off(), closing(lock.acquire(location, notify)) as held:
        reader = Reader.checked(location, Root.read(location), read_only=False)
        faults = _faults(reader)
        # Status is mended first and marked before anything is erased, so a kill hides no fault.
        for fault in sorted(faults, key=lambda fault: not fault.name.endswith("status")):
            if fault.region:
                held.check()
                _mend(reader, fault)
        growth.tidy(location, held, reader.root, reader.root.arrays)
    return faults


def _faults(reader: Reader) -> list[Fault]:
    if not reader.arrays:
        return []
    faults = [
        Fault(f"{name}/{METADATA}", "differs from the root's copy")
        for name in reader.arrays
        if not growth.agrees(reader.location, reader.root, name)
    ]
    for name, plan in reader.layout.arrays.items():
        if not plan.is_sparse:
            faults += _dense_faults(reader, name)
    for table in tables(reader.layout.grid):
        faults += _trial_faults(reader, table)
    return faults


def _read(reader: Reader, name: str, region: Region) -> Array | None:
    """None if it is damaged."""
    with suppress(*chunks.UNREADABLE):
        return reader.arrays[name][region]
    return None


def _dense_faults(reader: Reader, name: str) -> Iterator[Fault]:
    stored = set(reader.location.keys(name))
    for key, region in chunks.chunks_of(reader.arrays[name]):
        if key not in stored:
            yield Fault(key, "is missing", region)
        elif _read(reader, name, region) is None:
            yield Fault(key, "is damaged", region)


def _trial_faults(reader: Reader, table: Table) -> Iterator[Fault]:
    # Status is listed first. It is written last, so a run in progress shows no fault.
    with_status = set(reader.location.keys(table.status))
    status = reader.arrays[table.status]
    ended_well = [run["outcome"] for run in reader.root.attributes["runs"][-1:]] == ["done"]
    with_error = set(reader.location.keys(table.error))
    for key, region in chunks.chunks_of(status):
        if key in with_status:
            if _read(reader, table.status, region) is None:
                yield Fault(key, "is damaged", region)
        elif ended_well and with_error.intersection(
            chunks.keys_under(reader.arrays[table.error], (*region, slice(0, 2)))
        ):
            yield Fault(key, "is missing", region)

    for name in (name for name in table.values if name in reader.arrays):
        stored = set(reader.location.keys(name))
        for key, region in chunks.chunks_of(reader.arrays[name]):
            trials = region[: status.ndim]
            if key in stored or with_status.intersection(chunks.keys_under(status, trials)):
                problem = _problem(reader, table, name, key, region)
                yield from [Fault(key, problem, region)] if problem else []


def _problem(reader: Reader, table: Table, name: str, key: str, region: Region) -> str | None:
    trials = region[: reader.arrays[table.status].ndim]
    status = _read(reader, table.status, trials)
    done = np.zeros(1, bool) if status is None else status == DONE
    values = _read(reader, name, region)
    if values is None:
        return "is damaged"
    if not done.any():
        return None
    if not reader.location.exists(key):
        return "is missing"
    # A chunk that went missing may since have been written afresh, for later trials.
    if name == "scores":
        h_var = _read(reader, "h_var", trials)
        lost = h_var is not None and np.isnan(values[done][..., 0][h_var[done] > 0]).any()
    else:
        lost = name in _FINITE_WHEN_DONE and np.isnan(values[done]).any()
    return "lacks values of finished trials" if lost else None


def _mend(reader: Reader, fault: Fault) -> None:
    name, region = fault.name, fault.region
    plan = reader.layout.arrays[name]
    for table in tables(reader.layout.grid):
        status = reader.arrays[table.status]
        if name in table.values:
            _unmark(reader, table, region[: status.ndim], DONE)
        elif name == table.reason:
            # The same draws fail again, and so give their reasons back.
            _unmark(reader, table, (*region, slice(0, reader.layout.trials)), FAILED)
    reader.location.delete([fault.key])
    reader.arrays[name][region] = plan.fill_value if plan.values is None else plan.values[region]


def _unmark(reader: Reader, table: Table, region: Region, mark: int) -> None:
    status = reader.arrays[table.status]
    codes = status[region]
    if (codes == mark).any():
        status[region] = np.where(codes == mark, NOT_RUN, codes)
