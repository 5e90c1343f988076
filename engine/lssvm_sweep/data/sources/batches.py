"""The form in which every source hands over its samples: a few rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.sampler import MAX_SIZE
from lssvm_sweep.errors import InputError

MAX_MAGNITUDE = 1e60
"""The theory takes fourth powers."""
_BATCH_VALUES = 2**18


@dataclass(frozen=True)
class Batch:
    values: Floats
    """(rows, p) in float64, all finite."""
    labels: Sequence[str]
    """One for each row, as `labels.canonical` spells it."""


def batch_rows(p: int) -> int:
    """The same for every source, so that the same samples give the same bits in any format."""
    if not 1 <= p <= MAX_SIZE:
        raise InputError(f"a sample has {p:,} features; it needs from 1 to {MAX_SIZE:,}")
    return max(1, _BATCH_VALUES // p)


def slices(count: int, p: int) -> Iterator[slice]:
    """The rows of each batch."""
    step = batch_rows(p)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@np.errstate(all="ignore")
def as_floats(rows: Array, first_row: int = 0) -> Floats:
    """(rows, p) in float64, of an array's rows from `first_row` on."""
    if rows.dtype.kind not in "biuf":
        raise InputError(f"it holds values of type {rows.dtype}, where real numbers are needed")
    values = np.ascontiguousarray(rows.reshape(len(rows), -1), dtype=float)
    if not (usable := np.abs(values) <= MAX_MAGNITUDE).all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(
            f"row {first_row + row + 1}, column {column + 1} (counting from 1) is "
            f"{values[row, column]}; every value must be a number within ±{MAX_MAGNITUDE:g}"
        )
    return values
