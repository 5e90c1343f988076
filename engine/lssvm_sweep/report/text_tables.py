"""Tables of text, of bounded length, and where in the grid a mask holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from lssvm_sweep.plot.cells import levels
from lssvm_sweep.plot.notation import LEARNERS, described, symbol, value_text

MAX_ROWS = 200

_MOST_LETTERS = 300
_MOST_LEVELS = 4

TableRow = Mapping[str, Any]
Columns = dict[str, Callable[[TableRow], str]]


@dataclass(frozen=True)
class TextTable:
    title: str
    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: frozenset[int]
    """The others hold numbers."""


def tabulate(
    title: str, note: str, values: xr.Dataset, shown: xr.DataArray, columns: Columns
) -> TextTable | None:
    """A row for each place where `shown` is true, or an even sample of them; None for no row."""
    dims = [str(dim) for dim in shown.dims]
    found = np.flatnonzero(shown.values)
    if not len(found):
        return None
    chosen = found[np.linspace(0, len(found) - 1, min(len(found), MAX_ROWS)).round().astype(int)]
    index = np.unravel_index(chosen, shown.shape) if dims else np.newaxis
    flat = {
        str(name): values[name].variable.set_dims(shown.sizes).values[index].tolist()
        for name in (*dims, *values.data_vars)
    }
    rows = [dict(zip(flat, row, strict=True)) for row in zip(*flat.values(), strict=True)]
    varying = [dim for dim in dims if len(set(flat[dim])) > 1 or dim in LEARNERS]
    fixed = {dim: flat[dim][0] for dim in dims if dim not in varying}
    notes = (
        note,
        f"At {described(fixed)}." if fixed else "",
        f"These are {len(rows)} of {len(found):,} rows." if len(rows) < len(found) else "",
    )
    return TextTable(
        title,
        " ".join(filter(None, notes)),
        [*map(symbol, varying), *columns],
        [
            [
                *(clipped(value_text(row[dim])) for dim in varying),
                *(f(row) for f in columns.values()),
            ]
            for row in rows
        ],
        frozenset(i for i, dim in enumerate(varying) if dim in LEARNERS),
    )


def clipped(text: str, most: int = _MOST_LETTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def extent(mask: xr.DataArray) -> str:
    """The values at which `mask` is ever true, of each axis along which it is not always so."""
    phrases = []
    for dim in map(str, mask.dims):
        hit = mask.any([other for other in mask.dims if other != dim])
        if not hit.all():
            phrases.append(span(hit[dim][hit.values].to_dataset(name="_"), dim))
    return "; ".join(phrases) or ("everywhere" if mask.all() else "at every value of each axis")


def span(ds: xr.Dataset, axis: str) -> str:
    """Such as `n = 32, 64` or `9 values of n from 32 to 8192`."""
    texts = [clipped(value_text(level), 80) for level in levels(ds, axis)]
    if len(texts) <= _MOST_LEVELS:
        return ", ".join(texts) if axis in LEARNERS else f"{symbol(axis)} = {', '.join(texts)}"
    what = f"{axis}s" if axis in LEARNERS else f"values of {symbol(axis)}"
    return f"{len(texts):,} {what} from {texts[0]} to {texts[-1]}"
