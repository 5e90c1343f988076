"""Numbers as tables spell them: with a decimal point or comma, and perhaps grouped digits."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.sources.batches import MAX_MAGNITUDE
from lssvm_sweep.errors import InputError

SEPARATOR = "\0"
"""What stands between the cells of a row once it is split. No text file holds it."""

_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0"}
_PLAIN = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "d": "e"}
    | dict.fromkeys("'\N{RIGHT SINGLE QUOTATION MARK}\xa0\u2009\u202f", " ")
)
_SPELLING = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([ {other}]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}


@lru_cache(maxsize=4096)
def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number: `1,234` has two."""
    text = cell.strip().lower()
    text = _TRUTH.get(text) or text.translate(_PLAIN)
    return {
        mark: float(text.replace(" ", "").replace(_OTHER[mark], "").replace(",", "."))
        for mark, spelling in _SPELLING.items()
        if spelling.fullmatch(text)
    }


def is_number(cell: str) -> bool:
    return bool(readings(cell))


def is_whole(cell: str) -> bool:
    """Whether it is written as a row number would be."""
    return cell.isdecimal() and len(cell) < 20


class Decimals:
    """Reads the numbers of one file, and holds all of them to one decimal mark.

    The first value that has only one reading settles the mark. Until then `1,234` is read as a
    decimal, and `finish` refuses the file unless that has been borne out.
    """

    def __init__(self, given: str | None, delimiter: str, advice: str) -> None:
        self._mark = self._given = given
        self._usual = "." if delimiter in ", " else None
        self._advice = advice
        self._evidence = "data.decimal"
        self._doubts: dict[str, str] = {}

    def plain(self, rows: Iterable[str], columns: Sequence[int]) -> Floats | None:
        """The values of the rows, or None if any cell needs the closer look of `value`."""
        if self._mark != ".":  # A point must then fail, as a comma does by itself.
            rows = (row.replace(".", "?").replace(",", "." if self._mark else ",") for row in rows)
        with suppress(ValueError):
            values = np.loadtxt(rows, delimiter=SEPARATOR, comments=None, usecols=columns, ndmin=2)
            if np.abs(values).max() <= MAX_MAGNITUDE:
                return values
        return None

    def finish(self) -> None:
        for mark, where in self._doubts.items():
            if mark != (self._mark or self._usual):
                raise InputError(
                    f"{where} is ambiguous: its {_NAMES[mark]} may mark decimals or thousands; "
                    f"{self._advice}"
                )

    def value(self, cell: str, place: str) -> float:
        """The value of one cell, or NaN if it is not a number."""
        values, where = readings(cell), f"{place}: {cell!r}"
        if not values:
            return math.nan
        if len(values) == 2:
            written = "," if "," in cell else "."
            if values["."] != values[","] and not self._given:
                self._doubts.setdefault(written, where)
            return values[self._given or written]
        [(mark, value)] = values.items()
        if self._mark is None:
            self._mark, self._evidence = mark, f"{cell!r} at {place}"
        if mark != self._mark:
            raise InputError(
                f"{where} needs a decimal {_NAMES[mark]}, but {self._evidence} has a "
                f"{_NAMES[self._mark]}; use one decimal mark throughout"
            )
        return value
