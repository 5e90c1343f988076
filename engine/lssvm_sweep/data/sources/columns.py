"""What each column of a table is: a feature, the labels, an index, or empty."""

import re
from collections.abc import Sequence

from lssvm_sweep.data.sources.batches import Columns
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


def find_columns(
    header: Record | None, body: Body, options: TableOptions, attributes: Sequence[str] = ()
) -> Columns:
    """The roles, as the first rows show them. `attributes` name the columns of an ARFF file."""
    headings = _headings(header, body, options) if header else attributes or [""] * body.width
    if options.label_file in headings:
        raise InputError(
            f"data.labels: {options.label_file!r} is both a column and a file; give the "
            f"column's position, {headings.index(options.label_file) + 1}, or rename the file"
        )
    labels = None if options.labels is None else find_column(options.labels, headings, "labels")
    left_out = {find_column(column, headings, "drop") for column in options.drop} - {labels}
    free = [c for c in range(len(headings)) if c != labels and c not in left_out]
    empty = {c for c in free if not headings[c] and not any(body.column(c))}
    first = min(set(range(len(headings))) - empty)
    for c in sorted(set(free) - empty):
        index = _is_index(body.column(c), headings[c] if header else None, c == first, options)
        if isinstance(index, str):
            named = Columns(headings)
            drop = f"set data.drop = [{named.key(c)}] to leave it out"
            keep = "data.index = false to keep it as a feature"
            raise InputError(
                f"{named.name(c)} may be an index: it {index} ({', '.join(body.column(c)[:3])}, "
                f"... from line {body.rows[0].line}); "
                + options.advice(f"{drop}, or {keep}", "delete it or give it a heading")
            )
        if index:
            left_out.add(c)
    if not (features := [c for c in free if c not in empty and c not in left_out]):
        raise InputError("no column is left for the features")
    return Columns(headings, features, labels, sorted(left_out), sorted(empty))


def _headings(header: Record, body: Body, options: TableOptions) -> list[str]:
    missing, names = body.width - len(header.cells), body.column(0)
    if missing <= 0:
        return header.cells
    if missing == 1 and not header.cells[0]:
        return [*header.cells, ""]
    # R's `write.table` leaves out the heading of the row names. They are distinct text or counts.
    are_words = len(set(names)) == len(names) and not any(map(is_number, names))
    if missing == 1 and (options.index or are_words or _counts(names) or _differ(names)):
        return ["", *header.cells]
    raise InputError(
        f"line {header.line}: the header has {len(header.cells)} cells, but line "
        f"{body.rows[0].line} has {body.width}; give each column a heading, delete the line or, "
        "if commas mark the decimals, separate the columns with semicolons"
    )


def _is_index(
    cells: Sequence[str], heading: str | None, first: bool, options: TableOptions
) -> bool | str:
    """Whether a column is an index, or else why it may be one. None stands for no header."""
    if options.index is False or (first and options.index):
        return bool(options.index)
    if heading is not None and _UNNAMED.fullmatch(heading) and (first or heading):
        fits = all(is_whole(cell) or not is_number(cell) for cell in cells)
        return fits or "has no heading, as an index has none"
    if options.matrix:
        return first and not any(map(is_number, cells))
    expected = first if heading is None else bool(_INDEX_NAME.fullmatch(heading))
    if len(cells) >= _ROWS_THAT_COUNT and _counts(cells):
        return expected or "counts the rows"
    if expected and (heading or len(cells) >= _ROWS_THAT_DIFFER) and _differ(cells):
        return "holds a different whole number in each row"
    return False


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    start = cells[0]
    return start in ("0", "1") and all(cell == str(i) for i, cell in enumerate(cells, int(start)))


def _differ(cells: Sequence[str]) -> bool:
    """Whether they are distinct whole numbers, like the index of a filtered or shuffled table."""
    return len(set(cells)) == len(cells) > 1 and all(map(is_whole, cells))
