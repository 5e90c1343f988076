"""The form in which every source hands over its samples: a few rows at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.sampler import MAX_SIZE
from lssvm_sweep.errors import InputError

MAX_MAGNITUDE = 1e60
"""The theory takes fourth powers."""
_BATCH_VALUES = 2**18


@dataclass(frozen=True)
class Columns:
    """The role of each column of a source. Positions count from 0."""

    headings: Sequence[str] = ()
    """One for each column of a table, and "" where there is none. An array has none."""
    features: Sequence[int] = ()
    """Empty if the features are the rows of a table."""
    labels: int | None = None
    left_out: Sequence[int] = ()
    """Those that the study drops, and any index."""
    empty: Sequence[int] = ()

    def name(self, column: int) -> str:
        heading = self.headings[column] if self.headings else ""
        return f"column {column + 1}" + (f" ({heading:.40})" if heading else "")

    def key(self, column: int) -> str:
        """The column as a study would name it."""
        heading = self.headings[column] if self.headings else ""
        is_plain = re.fullmatch(r"[\w .-]+", heading) and self.headings.count(heading) == 1
        return f'"{heading}"' if is_plain else str(column + 1)


@dataclass(frozen=True)
class Batch:
    values: Floats
    """(rows, p) in float64, all finite."""
    labels: Sequence[str]
    """One for each row, as `labels.canonical` spells it."""
    columns: Columns = field(default_factory=Columns)
    """The same for all the batches of a source."""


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
