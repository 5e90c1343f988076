"""Where a table's samples begin: after any title, and after the header if there is one."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from lssvm_sweep.data.sources.decimals import is_number, is_whole
from lssvm_sweep.data.sources.labels import MISSING, canonical
from lssvm_sweep.data.sources.options import TableOptions
from lssvm_sweep.data.sources.records import SAMPLE_LINES, Record
from lssvm_sweep.errors import InputError

_COLUMNS_LOOKED_AT = 100


@dataclass(frozen=True)
class Body:
    """What most of the first records look like."""

    rows: list[Record]
    """Those of the commonest width, among the records that hold a number."""

    @classmethod
    def of(cls, sample: list[Record]) -> "Body":
        rows = [r for r in sample if not r.comment and any(map(is_number, r.cells))]
        if not rows:
            raise InputError(f"there is no row of numbers in the first {SAMPLE_LINES} lines")
        widths = Counter(len(row.cells) for row in rows)
        width = max(widths, key=lambda width: (widths[width], width))
        return cls([row for row in rows if len(row.cells) == width])

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    @cached_property
    def filled(self) -> int:
        return max(row.filled for row in self.rows)

    @cached_property
    def numeric(self) -> list[int]:
        """The leading columns that mostly hold numbers."""
        return [
            column
            for column in range(min(self.width, _COLUMNS_LOOKED_AT))
            if 2 * sum(map(is_number, self.column(column))) >= len(self.rows)
        ]

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*(row.cells for row in self.rows), strict=True))

    def column(self, column: int) -> tuple[str, ...]:
        return self._columns[column] if column < len(self._columns) else ()

    def numeric_cells(self, record: Record) -> list[str]:
        return [record.cells[column] for column in self.numeric if column < len(record.cells)]

    def has_fractions(self) -> bool:
        cells = (cell for row in self.rows for cell in self.numeric_cells(row))
        return any(is_number(cell) and not is_whole(cell.strip("+- ")) for cell in cells)

    def is_sample(self, record: Record) -> bool:
        numbers = sum(map(is_number, self.numeric_cells(record)))
        whole = not record.comment and len(record.cells) >= self.width
        return whole and 2 * numbers > len(self.numeric)

    def is_heading(self, record: Record) -> bool:
        """Words above all the numbers. pandas and R give the index no heading."""
        filled = record.filled
        if filled == self.filled - 1 and not record.comment:
            fits = not record.cells[0] or filled > 1 or self._counts_from_one()
        else:
            fits = filled == self.filled
        words = all(_is_word(cell) for cell in self.numeric_cells(record) if cell)
        return fits and words and not self.shares_a_label(record)

    def shares_a_label(self, record: Record) -> bool:
        """Whether it is a full row, and one of its words recurs beneath it."""
        if len(record.cells) != self.width:
            return False
        words = [(i, cell) for i, cell in enumerate(record.cells) if _is_word(cell)]
        return any(
            canonical(row.cells[i]) == canonical(word)
            for i, word in words[:_COLUMNS_LOOKED_AT] + words[-_COLUMNS_LOOKED_AT:]
            for row in self.rows
        )

    def is_title(self, record: Record) -> bool:
        """Words that fit neither a header nor a sample that lost some cells."""
        cells = [cell for cell in record.cells if cell]
        words = (
            all(map(_is_word, cells))
            or (0 in self.numeric and _is_word(record.cells[0]))
            or (len(cells) == 1 and len(cells[0].split()) > 1 and not is_number(cells[0]))
        )
        misfit = len(cells) != self.filled and not self.is_sample(record)
        return record.comment or (words and misfit and not self.shares_a_label(record))

    def _counts_from_one(self) -> bool:
        return all(row.cells[0] == str(number) for number, row in enumerate(self.rows, 1))


def split_header(sample: list[Record], options: TableOptions) -> tuple[Record | None, list[Record]]:
    """The header, if any, and the records that are samples."""
    body = Body.of(sample)
    first = next((i for i, record in enumerate(sample) if body.is_sample(record)), 0)
    if options.header is not False:
        named = [i for i in range(first + 1) if options.names_a_column_of(sample[i].cells)]
        worded = [i for i in range(first) if body.is_heading(sample[i])]
        if named:  # Full rows of words beneath it are units.
            units = [i for i in worded if sample[i].filled == body.filled]
            return sample[named[-1]], sample[max(named + units) + 1 :]
        if worded:
            return sample[worded[-1]], sample[worded[-1] + 1 :]
    start = next((i for i, record in enumerate(sample) if not body.is_title(record)), 0)
    top, rest = sample[start], sample[start + 1 :]
    if options.header is None and start:
        _refuse_split_decimals(sample[start - 1], body, options)
    if options.header or (options.header is None and _numbers_the_columns(top, rest, options)):
        return top, rest
    return None, sample[start:]


def _refuse_split_decimals(above: Record, body: Body, options: TableOptions) -> None:
    """Where commas mark both decimals and columns, a header looks like a title."""
    cells = above.filled
    if 1 < cells < body.filled <= 2 * cells and not above.comment and not body.has_fractions():
        raise InputError(
            f"line {above.line} has {cells} cells and the rows beneath it {body.filled}; if "
            "commas mark the decimals, separate the columns with semicolons; if it is a title, "
            + options.advice("set data.header = false", "delete it")
        )


def _numbers_the_columns(top: Record, rest: list[Record], options: TableOptions) -> bool:
    """Whether `top` is the header that pandas writes for columns without names: 0, 1, 2, ..."""
    if not rest or next(filter(is_number, top.cells), None) != "0":
        return False
    numbers = list(filter(is_number, top.cells))
    if numbers != [str(i) for i in range(len(numbers))]:
        return False
    body = Body.of(rest)
    if body.shares_a_label(top):
        return False
    if not top.cells[0] and body.rows[0].cells[0]:
        return True
    if len(numbers) == 1:
        return False
    # No mean or covariance has such a first row. A sample may, if it is short; but a wrong guess
    # shows when a file of labels is counted.
    unlikely = 16 if not body.has_fractions() else 3 if options.labels is None else 5
    if options.matrix or len(numbers) >= unlikely:
        return True
    raise InputError(
        f"line {top.line} ({', '.join(top.cells):.60}) may be a sample or a header that numbers "
        "the columns; set data.header = true or false"
    )


def _is_word(cell: str) -> bool:
    """Text that is not a number, a mistyped number or the mark of a missing one."""
    text = cell.lower()
    numeric = re.match(r"[^\w\s]{0,3}\d|[+-]?inf(inity)?$|#\w+[/!?]", text) or is_number(text)
    return not numeric and text not in MISSING
