"""What each column of a table is: a feature, the labels, an index, or empty."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from lssvm_sweep.data.sources.decimals import is_number, is_whole
from lssvm_sweep.data.sources.header import Body
from lssvm_sweep.data.sources.options import TableOptions, find_column
from lssvm_sweep.data.sources.records import Record
from lssvm_sweep.errors import InputError

_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
"""The heading of an index, as pandas and R write it and as they read it back."""
_INDEX_NAME = re.compile(r"(?i)(.*[ _.])?(id|idx|index)|row[ _.]?(id|names?)?|n[or]\.?|#|level_0")
_ROWS_THAT_COUNT = 6
_ROWS_THAT_DIFFER = 20


@dataclass(frozen=True)
class ColumnRoles:
    """Positions count from 0."""

    headings: list[str]
    """One for each column; "" where there is none."""
    features: list[int]
    labels: int | None
    empty: list[int]

    @classmethod
    def of(cls, header: Record | None, body: Body, options: TableOptions) -> Self:
        survey = _Survey(header, body, options)
        headings = survey.headings
        if options.label_file in headings:
            raise InputError(
                f"data.labels: {options.label_file!r} is both a column and a file; give the "
                f"column's position, {headings.index(options.label_file) + 1}, or rename the file"
            )
        labels = None if options.labels is None else find_column(options.labels, headings, "labels")
        taken = {labels, *(find_column(column, headings, "drop") for column in options.drop)}
        empty = [c for c in range(len(headings)) if c not in taken and survey.is_empty(c)]
        filled = sorted(set(range(len(headings))) - set(empty))
        features = [
            column
            for column in filled
            if column not in taken and not survey.is_index(column, first=column == filled[0])
        ]
        if not features:
            raise InputError("no column is left for the features")
        return cls(headings, features, labels, empty)

    def place(self, line: int, column: int) -> str:
        return f"line {line}, {_name(self.headings, column)}"

    def key(self, column: int) -> str:
        return _key(self.headings, column)


def _name(headings: list[str], column: int) -> str:
    return f"column {column + 1}" + (f" ({headings[column]:.40})" if headings[column] else "")


def _key(headings: list[str], column: int) -> str:
    """As a study would name the column."""
    heading = headings[column]
    return f'"{heading}"' if re.fullmatch(r"[\w .-]+", heading) else str(column + 1)


@dataclass(frozen=True)
class _Survey:
    """The columns as the first rows show them."""

    header: Record | None
    body: Body
    options: TableOptions

    @cached_property
    def headings(self) -> list[str]:
        if self.header is None:
            return [""] * self.body.width
        headings = [cell.strip() for cell in self.header.cells]
        missing = self.body.width - len(headings)
        if missing <= 0:
            return headings
        if missing == 1 and not headings[0]:
            return [*headings, ""]
        if missing == 1 and (self.options.index or self._has_row_names()):
            return ["", *headings]
        raise InputError(
            f"line {self.header.line}: the header has {len(headings)} cells, but line "
            f"{self.body.rows[0].line} has {self.body.width}; give each column a heading or, "
            "if commas mark the decimals, separate the columns with semicolons"
        )

    def _has_row_names(self) -> bool:
        """R's `write.table` leaves out their heading. They are distinct, and not fractions."""
        cells = self._cells(0)
        text = not any(map(is_number, cells))
        return len(set(cells)) == len(cells) and (text or self._counts(0) or self._sparse_index(0))

    def is_empty(self, column: int) -> bool:
        return not self.headings[column] and not any(self._cells(column))

    def is_index(self, column: int, first: bool) -> bool:
        if self.options.index is False or (first and self.options.index):
            return bool(self.options.index)
        heading = self.headings[column]
        if self.header and _UNNAMED.fullmatch(heading) and (first or heading):
            cells = self._cells(column)
            if all(is_whole(cell) or not is_number(cell) for cell in cells):
                return True
            raise self._doubt(column, "has no heading, as an index has none")
        if self.options.matrix:
            return first and not any(map(is_number, self._cells(column)))
        expected = _INDEX_NAME.fullmatch(heading) or (first and not self.header)
        if len(self.body.rows) >= _ROWS_THAT_COUNT and self._counts(column):
            if expected:
                return True
            raise self._doubt(column, "counts the rows")
        enough = bool(heading) or len(self.body.rows) >= _ROWS_THAT_DIFFER
        if expected and enough and self._sparse_index(column):
            raise self._doubt(column, "holds a different whole number in each row")
        return False

    def _cells(self, column: int) -> list[str]:
        return [row.cells[column].strip() for row in self.body.rows if column < self.body.width]

    def _counts(self, column: int) -> bool:
        if column >= self.body.width:
            return False
        rows = self.body.rows
        return any(
            all(row.cells[column].strip() == str(i) for i, row in enumerate(rows, start))
            for start in (0, 1)
        )

    def _sparse_index(self, column: int) -> bool:
        """As the index of a table that was filtered or shuffled."""
        cells = self._cells(column)
        return len(set(cells)) == len(cells) > 1 and all(map(is_whole, cells))

    def _doubt(self, column: int, because: str) -> InputError:
        values = ", ".join(self._cells(column)[:3])
        advice = self.options.advice(
            f"set data.drop = [{_key(self.headings, column)}] to leave it out, "
            "or data.index = false to keep it as a feature",
            "delete it or give it a heading",
        )
        return InputError(
            f"{_name(self.headings, column)} may be an index: it {because} ({values}, ... from "
            f"line {self.body.rows[0].line}); {advice}"
        )
