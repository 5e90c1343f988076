"""What a study says about the form of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lssvm_sweep.data.sources.batches import Columns
from lssvm_sweep.data.sources.labels import canonical
from lssvm_sweep.errors import InputError, suggestion

Column = str | int
"""A heading, or a position: 1 is the file's first column and -1 its last."""


@dataclass(frozen=True)
class TableOptions:
    """The keys of `[data]`. Where one is None, the reader finds the answer in the file."""

    labels: Column | None = None
    drop: tuple[Column, ...] = ()
    header: bool | None = None
    index: bool | None = None
    decimal: str | None = None
    transpose: bool = False
    label_file: str | None = None
    """Its name, if the labels are in a file."""
    matrix: bool = False
    """Whether the file is a mean or a covariance, for which a study has none of these keys."""

    def advice(self, with_keys: str, without: str) -> str:
        return without if self.matrix else with_keys

    def names_a_column_of(self, cells: Iterable[str]) -> bool:
        names = {canonical(c) for c in (self.labels, *self.drop) if isinstance(c, str)}
        return bool(names) and not names.isdisjoint(map(canonical, cells))


def kept_columns(count: int, drop: Iterable[Column], headings: Sequence[str] = ()) -> Columns:
    """The roles in a source whose `count` columns are all features, apart from those dropped."""
    left_out = sorted({find_column(column, headings or [""] * count, "drop") for column in drop})
    features = sorted(set(range(count)) - set(left_out)) if left_out else range(count)
    return Columns(headings, features, left_out=left_out)


def find_column(column: Column, headings: Sequence[str], key: str) -> int:
    """Its position from 0. Case and spaces count only where they tell two headings apart."""
    if isinstance(column, int):
        if not 1 <= abs(column) <= len(headings):
            raise InputError(
                f"data.{key}: there is no column {column}; "
                f"use 1 to {len(headings)}, or -1 for the last"
            )
        return column - 1 if column > 0 else len(headings) + column
    found = [i for i, heading in enumerate(headings) if heading == column] or [
        i for i, heading in enumerate(headings) if canonical(heading) == canonical(column)
    ]
    if len(found) > 1:
        raise InputError(
            f"data.{key}: columns {found[0] + 1} and {found[1] + 1} are both called {column!r}; "
            "give the position of one"
        )
    if not found:
        nor = ", nor is there such a file" if key == "labels" else ""
        hint = (
            f"{suggestion(column, filter(None, headings)):.200}"
            if any(headings)
            else "no header was found, so give a position: 1 is the first column and -1 the last"
        )
        raise InputError(f"data.{key}: no column is called {column!r}{nor}; {hint}")
    return found[0]
