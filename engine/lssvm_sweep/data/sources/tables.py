"""The rows of a delimited text file or a worksheet, as numbers and labels."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.sources.batches import MAX_MAGNITUDE, Batch, batch_rows
from lssvm_sweep.data.sources.columns import find_columns
from lssvm_sweep.data.sources.decimals import SEPARATOR, Decimals, is_number
from lssvm_sweep.data.sources.header import Body, split_header
from lssvm_sweep.data.sources.labels import MISSING, label_of
from lssvm_sweep.data.sources.options import TableOptions
from lssvm_sweep.data.sources.records import Line, Record, arff_table, read_records
from lssvm_sweep.errors import InputError

_SUMMARIES = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})


class TextTable:
    """A table whose header and columns have been found. Its rows can be read once."""

    def __init__(self, lines: Iterator[Line], options: TableOptions, classes: Collection[str] = ()):
        attributes, lines = arff_table(lines)
        if attributes:
            options = replace(options, header=bool(options.header))
        self.options, self.classes = options, classes
        delimiter, sample, rest = read_records(lines, options.decimal)
        self.header, sample = split_header(sample, options)
        sample = list(filter(self._is_sample, sample))
        self.body = Body.of(sample)
        self.columns = find_columns(self.header, self.body, options, attributes)
        self.records = chain(sample, filter(self._is_sample, rest))
        self.first_line = sample[0].line
        advice = options.advice(
            'set data.decimal = "." or ","', "write decimal points, and no thousands separators"
        )
        self.decimals = Decimals(options.decimal, delimiter, advice)
        for column in self.columns.features[:100]:  # Rows are quick to read once the mark is known.
            self.decimals.value(
                self._cell(sample[0], column).strip(), self._place(sample[0], column)
            )
        self.labels: dict[str, str] = {}  # by their spelling in the file
        self.first_lines: dict[str, int] = {}  # of each label

    def _is_sample(self, record: Record) -> bool:
        """Files that were joined end to end repeat their header."""
        header = self.header
        repeated = header and record.text == header.text and not all(map(is_number, header.cells))
        return not (record.comment or repeated)

    def batches(self) -> Iterator[Batch]:
        """Every label is "" unless the options name their column. A doubt may come at the end."""
        counts: Counter[str] = Counter()
        while records := list(islice(self.records, batch_rows(len(self.columns.features)))):
            batch = Batch(self._values(records), list(map(self._label, records)), self.columns)
            counts.update(batch.labels)
            yield batch
        self.decimals.finish()
        for label, line in self.first_lines.items():
            if counts[label] == 1 and label not in self.classes:
                self._check_lone_label(label, line)

    def _values(self, records: list[Record]) -> Floats:
        """NumPy reads plain rows at once. The others are found by halving, and read by the cell."""
        width, empty = len(self.columns.headings), self.columns.empty
        values = self.decimals.plain((record.text for record in records), self.columns.features)
        if (
            values is not None
            and all(record.text.count(SEPARATOR) < width for record in records)
            and not any(
                self._cell(record, column).strip() for column in empty for record in records
            )
        ):
            return values
        if half := len(records) // 2:
            return np.concatenate([self._values(records[:half]), self._values(records[half:])])
        self._check_shape(records[0])
        return np.array([[self._value(records[0], column) for column in self.columns.features]])

    def _cell(self, record: Record, column: int) -> str:
        """One cell, without splitting the whole row if it is near either end."""
        after = record.text.count(SEPARATOR) - column
        if after < column:
            return record.text.rsplit(SEPARATOR, after + 1)[1] if after >= 0 else ""
        return record.text.split(SEPARATOR, column + 1)[column]

    def _place(self, record: Record, column: int) -> str:
        return f"line {record.line}, {self.columns.name(column)}"

    def _check_shape(self, record: Record) -> None:
        cells, width = record.cells, len(self.columns.headings)
        needed = 1 + max(self.columns.features[-1], self.columns.labels or 0)
        on_top = record.line == self.first_line and not self.header
        is_text = len(cells) == 1 < self.body.filled and not is_number(cells[0])
        if is_text or (on_top and not needed <= len(cells) <= width):
            raise InputError(
                f"line {record.line} ({', '.join(cells)!r:.60}) is not a sample: the rows of the "
                f"table have {width} cells; delete it, or start it with '# '"
            )
        if len(cells) > width:
            raise InputError(
                f"line {record.line} has {len(cells)} cells, but the table has {width} columns; "
                f"remove the extra ({cells[width]!r:.40}), or quote a cell that holds a delimiter"
            )
        for column in self.columns.empty:
            if cell := self._cell(record, column).strip():
                raise InputError(
                    f"{self._place(record, column)}: {cell!r:.40} is in a "
                    "column whose first rows are empty; fill the column or clear it"
                )

    def _value(self, record: Record, column: int) -> float:
        cell = record.cells[column] if column < len(record.cells) else ""
        place = self._place(record, column)
        if not abs(value := self.decimals.value(cell, place)) <= MAX_MAGNITUDE:
            raise InputError(f"{place}: {self._fault(cell, record.line, column)}")
        return value

    def _fault(self, cell: str, line: int, column: int) -> str:
        if is_number(cell):
            return f"{cell!r:.40} is outside ±{MAX_MAGNITUDE:g}; rescale the data"
        cause = "the cell is empty" if not cell else f"{cell!r:.40} is not a number"
        if self.options.matrix:
            return f"{cause}; write a number there"
        drop = f"leave the column out with data.drop = [{self.columns.key(column)}]"
        if line == self.first_line < self.body.rows[0].line and self.header:
            return f"{cause}; fill in the row or, if it holds units, delete it"
        if cell.lower() in MISSING:
            return f"{cause}; fill it in, delete the row, or {drop}"
        if not any(map(is_number, self.body.column(column))):
            return f"{cause}, and the column holds text; write plain numbers, or {drop}"
        if line == self.first_line and self.header is None:
            return f"{cause}; correct it or, if this line is the header, set data.header = true"
        return f"{cause}; correct it, or delete the row"

    def _label(self, record: Record) -> str:
        if (column := self.columns.labels) is None:
            return ""
        if (cell := self._cell(record, column)) not in self.labels:
            self._check_shape(record)
            place = self._place(record, column)
            if "\n" in cell.strip():
                raise InputError(f'{place}: the label runs over several lines; close its quote (")')
            self.labels[cell] = label_of(cell, place, self.classes)
            self.first_lines.setdefault(self.labels[cell], record.line)
        return self.labels[cell]

    def _check_lone_label(self, label: str, line: int) -> None:
        """Such a row is in neither class, yet it would move the mean and the scale."""
        if label in _SUMMARIES:
            raise InputError(f"line {line} is a summary ({label!r}), not a sample; delete it")
        named = self.header and self.options.names_a_column_of(self.header.cells)
        if line == self.first_line and self.options.header is None and not named:
            heading = "give the heading of the labels' column in data.labels"
            raise InputError(
                f"line {line} may be a sample or the header: no other row has its label, "
                f"{label!r}; {heading if self.header else 'set data.header = true or false'}"
            )
