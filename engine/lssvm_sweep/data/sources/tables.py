"""The rows of a delimited text file, as numbers and labels."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.sources.batches import MAX_MAGNITUDE, Batch, batch_rows
from lssvm_sweep.data.sources.columns import ColumnRoles
from lssvm_sweep.data.sources.decimals import Decimals, is_number
from lssvm_sweep.data.sources.header import Body, split_header
from lssvm_sweep.data.sources.labels import MISSING, label_of
from lssvm_sweep.data.sources.options import TableOptions
from lssvm_sweep.data.sources.records import Line, Record, open_lines, read_records
from lssvm_sweep.errors import InputError

_SUMMARIES = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})


def table_batches(
    path: Path, options: TableOptions, classes: Collection[str] = ()
) -> Iterator[Batch]:
    """Every label is "" unless `options` names their column. A doubt may be raised at the end."""
    with open_lines(path) as lines:
        table = _Table(lines, options, classes)
        rows, size = table.rows(), batch_rows(len(table.columns.features))
        while batch := list(islice(rows, size)):
            values, labels = zip(*batch, strict=True)
            yield Batch(np.array(values), labels)


class _Table:
    def __init__(self, lines: Iterator[Line], options: TableOptions, classes: Collection[str]):
        self.options, self.classes = options, classes
        delimiter, sample, rest = read_records(lines, options.decimal)
        self.header, sample = split_header(sample, options)
        sample = list(filter(self._is_sample, sample))
        self.body = Body.of(sample)
        self.columns = ColumnRoles.of(self.header, self.body, options)
        self.records = chain(sample, filter(self._is_sample, rest))
        self.first_line = sample[0].line
        advice = options.advice(
            'set data.decimal = "." or ","', "write decimal points, and no thousands separators"
        )
        self.decimals = Decimals(options.decimal, delimiter, advice)

    def _is_sample(self, record: Record) -> bool:
        """Files that were joined end to end repeat their header."""
        header = self.header
        repeated = header and record.cells == header.cells and not all(map(is_number, header.cells))
        return not (record.comment or repeated)

    def rows(self) -> Iterator[tuple[Floats, str]]:
        counts: Counter[str] = Counter()
        first_lines: dict[str, int] = {}
        for record in self.records:
            cells = self._cells(record)
            values, label = self._values(record.line, cells), self._label(record.line, cells)
            counts[label] += 1
            first_lines.setdefault(label, record.line)
            yield values, label
        self.decimals.finish()
        for label, line in first_lines.items():
            if label and counts[label] == 1 and label not in self.classes:
                self._check_lone_label(label, line)

    def _cells(self, record: Record) -> list[str]:
        """One for each column."""
        cells, width = record.cells, len(self.columns.headings)
        if len(cells) > width:
            raise InputError(
                f"line {record.line} has {len(cells)} cells, but the table has {width} columns; "
                f"remove the extra ({cells[width]!r:.40}), or quote a cell that holds a delimiter"
            )
        if len(cells) == 1 < self.body.filled and not is_number(cells[0]):
            raise InputError(
                f"line {record.line} ({cells[0]!r:.60}) is not a row of the table, which has "
                f"{width} columns; delete it, or start it with '# '"
            )
        cells = cells + [""] * (width - len(cells))
        for column in self.columns.empty:
            if cells[column].strip():
                raise InputError(
                    f"{self.columns.place(record.line, column)}: {cells[column]!r:.40} is in a "
                    "column whose first rows are empty; fill the column or clear it"
                )
        return cells

    def _values(self, line: int, cells: list[str]) -> Floats:
        features = self.columns.features
        values = self.decimals.row(
            [cells[column] for column in features], lambda i: self.columns.place(line, features[i])
        )
        if isinstance(values, int):
            column = features[values]
            fault = self._fault(cells[column].strip(), line, column)
            raise InputError(f"{self.columns.place(line, column)}: {fault}")
        return values

    def _fault(self, cell: str, line: int, column: int) -> str:
        if is_number(cell):
            return f"{cell!r:.40} is outside ±{MAX_MAGNITUDE:g}; rescale the data"
        missing = cell.lower() in MISSING
        cause = "the cell is empty" if not cell else f"{cell!r:.40} is not a number"
        if self.options.matrix:
            return f"{cause}; write a number there"
        drop = f"leave the column out with data.drop = [{self.columns.key(column)}]"
        if line == self.first_line < self.body.rows[0].line and self.header:
            return f"{cause}; fill in the row or, if it holds units, delete it"
        if missing:
            return f"{cause}; fill it in, delete the row, or {drop}"
        if not any(is_number(c) for row in self.body.rows for c in row.cells[column : column + 1]):
            return f"{cause}, and the column holds text; write plain numbers, or {drop}"
        if line == self.first_line and self.header is None:
            return f"{cause}; correct it or, if this line is the header, set data.header = true"
        return f"{cause}; correct it, or delete the row"

    def _label(self, line: int, cells: list[str]) -> str:
        if (column := self.columns.labels) is None:
            return ""
        place = self.columns.place(line, column)
        if "\n" in cells[column].strip():
            raise InputError(f'{place}: the label runs over several lines; close its quote (")')
        return label_of(cells[column], place, self.classes)

    def _check_lone_label(self, label: str, line: int) -> None:
        """Such a row is in neither class, yet it would move the mean and the scale."""
        if label in _SUMMARIES:
            raise InputError(f"line {line} is a summary ({label!r}), not a sample; delete it")
        if line != self.first_line or self.options.header is not None:
            return
        if self.header is None:
            advice = "set data.header = true or false"
        elif not self.options.names_a_column_of(self.header.cells):
            advice = "give the heading of the labels' column in data.labels"
        else:
            return
        raise InputError(
            f"line {line} may be a sample or the header: no other row has its label, {label!r}; "
            + advice
        )
