"""A store as a lazy xarray Dataset."""

import os

import xarray as xr

from lssvm_sweep.errors import InputError
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.root import Root


def open_dataset(where: str | os.PathLike[str]) -> xr.Dataset:
    location = Location(where)
    if not Root.read(location).arrays:
        raise InputError(f"{location} holds nothing yet; run its study")
    try:
        return xr.open_zarr(location.url)
    except (RuntimeError, ValueError) as error:
        raise damaged(location, error) from None


def damaged(location: Location, cause: Exception) -> InputError:
    return InputError(f"{location} is damaged ({cause}); run `lssvm-sweep verify --repair` on it")


def require_current(ds: xr.Dataset) -> None:
    """Refuse a lazy Dataset whose store has since moved its chunks: it would misread them."""
    source = ds.encoding.get("source")
    if source is None or all(variable._in_memory for variable in ds.variables.values()):
        return
    now = Root.read(Location(source)).attributes
    if any(now[key] != ds.attrs.get(key, now[key]) for key in ("created", "reorderings")):
        raise InputError(
            f"{source} has been extended or replaced since this Dataset was opened; open it again"
        )
