"""A store as a lazy xarray Dataset."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import xarray as xr

from lssvm_sweep.errors import InputError
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.root import Root


def open_dataset(where: str | os.PathLike[str]) -> xr.Dataset:
    location = Location(where)
    if not Root.read(location).arrays:
        raise InputError(f"{location} holds nothing yet; run its study")
    with reading(location):
        ds = xr.open_zarr(location.zarr_store(read_only=True))
        # Coordinates are small, and xarray cannot select by one that is lazy.
        for name in ds.coords.keys() - ds.indexes.keys():
            ds.variables[name].load(scheduler="synchronous")
    # NumPy's own string type has no NaN, which `where` and `idxmin` need.
    text = {name: v.astype(object) for name, v in ds.variables.items() if v.dtype.kind == "T"}
    # `source` is where `require_current` looks. Unlike the encoding, attributes outlive `where`.
    ds.encoding["source"] = ds.attrs["source"] = location.url
    return ds.assign(text)


@contextmanager
def reading(store: object) -> Iterator[None]:
    """Say what to do about a chunk that cannot be decoded."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        # Codecs have no error class of their own.
        if not any("codecs" in f.filename for f in traceback.extract_tb(error.__traceback__)):
            raise
        raise InputError(
            f"{store} is damaged ({error}); run `lssvm-sweep verify {store} --repair`"
        ) from None


def require_current(ds: xr.Dataset) -> None:
    """Refuse a lazy Dataset whose store has since moved its chunks: it would misread them."""
    source = ds.encoding.get("source", ds.attrs.get("source"))
    if source is None or all(variable._in_memory for variable in ds.variables.values()):
        return
    try:
        root = Root.find(Location(source))
    except InputError:
        return  # A copy in another format, or at an address that only its opener can read.
    if root and any(
        root.attributes[key] != ds.attrs[key] for key in {"created", "reorderings"} & set(ds.attrs)
    ):
        raise InputError(
            f"{source} has been extended or replaced since this Dataset was opened; open it again"
        )
