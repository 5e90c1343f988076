"""A file that holds one label for each sample."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from lssvm_sweep.data.sources import files
from lssvm_sweep.data.sources.binary import open_array
from lssvm_sweep.data.sources.labels import array_labels, canonical, label_of
from lssvm_sweep.data.sources.records import DELIMITERS, Line, Record, read_lines, split
from lssvm_sweep.errors import InputError

_PADDING = "\t;, "


@dataclass(frozen=True)
class LabelFile:
    path: Path
    labels: list[str]
    hint: str = ""
    """How the top of a text file was read, in case that explains a wrong count."""

    def require_count(self, rows: int, columns: int, transpose: bool) -> None:
        """Refuse unless there is a label for each row, or with `transpose` for each column."""
        samples, features = (columns, rows) if transpose else (rows, columns)
        if samples == len(self.labels):
            return
        advice = "give one for each sample" + self.hint * (abs(samples - len(self.labels)) == 1)
        if features == len(self.labels):
            change = "remove data.transpose" if transpose else "set data.transpose = true"
            advice = f"if the samples are the {'rows' if transpose else 'columns'}, {change}"
        raise InputError(
            f"there are {samples:,} samples, but {self.path} has {len(self.labels):,} labels; "
            + advice
        )


def read_labels(path: Path, classes: Collection[str]) -> LabelFile:
    if files.format_of(path) not in ("text", "xlsx"):
        with open_array(path, "y") as array:
            return LabelFile(path, array_labels(array.whole(), classes))
    with files.reading(path):
        entries = _entries([line for line in read_lines(path) if not line[1].startswith("sep=")])
        counts = Counter(canonical(text) for _, text in entries)

        def is_heading(entry: Line) -> bool:
            """A wrong guess cannot pass: the labels would not match the samples in number."""
            label = canonical(entry[1])
            return counts[label] == 1 and label not in classes

        if not (kept := list(dropwhile(is_heading, entries))):
            raise InputError(
                "no label occurs twice; give one label on each line, alone or after an index"
            )
        labels = [_label(line, text, classes) for line, text in kept]
    if len(kept) < len(entries):
        line, text = entries[-len(kept) - 1]
        return LabelFile(path, labels, f" (line {line}, {text!r:.40}, was taken as a heading)")
    line, text = kept[0]
    return LabelFile(path, labels, f" (if line {line}, {text!r:.40}, is a heading, delete it)")


def _label(line: int, text: str, classes: Collection[str]) -> str:
    label, cells = label_of(text, f"line {line}", classes), re.split("[\t;,]", text)
    if label not in classes and any(canonical(cell) in classes for cell in cells):
        raise InputError(
            f"line {line}: {text!r:.60} has several cells; "
            "give one label on each line, alone or after an index"
        )
    return label


def _entries(lines: list[Line]) -> list[Line]:
    """Each label with its line. They stand in one row, after an index, or one on each line."""
    for delimiter in DELIMITERS:
        if not lines or delimiter not in lines[-1][1].strip(_PADDING) + lines[len(lines) // 2][1]:
            continue
        records = _records(lines, delimiter)
        if len(records) == 1:
            return [(records[0].line, cell) for cell in records[0].cells]
        rows = list(dropwhile(lambda r: len(r.cells) != 2 or not r.cells[0], records))
        if _is_indexed(rows) and 2 * len(rows) > len(records):
            return [(row.line, "".join(row.cells[1:])) for row in rows]
    trimmed = [(number, text.strip(_PADDING)) for number, text in lines]
    return [(record.line, "\t".join(record.cells)) for record in _records(trimmed, "\t")]


def _records(lines: list[Line], delimiter: str) -> list[Record]:
    return [record for record in split(lines, delimiter) if not record.comment]


def _is_indexed(rows: list[Record]) -> bool:
    return len({row.cells[0] for row in rows}) == len(rows) and all(len(r.cells) <= 2 for r in rows)
