"""The versions that decide the numbers. Dask itself only warns, and checks few of these."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

_PACKAGES = ("lssvm-sweep", "numpy", "scipy", "scikit-learn", "pydantic", "dask", "distributed")


@cache
def installed() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python} | {name: version(name) for name in _PACKAGES}


def for_the_record() -> dict[str, str]:
    return installed() | {name: version(name) for name in ("xarray", "zarr")}


def mismatch(driver: Mapping[str, str], worker: Mapping[str, str]) -> str:
    """Empty if there is none."""
    return ", ".join(
        f"{name} {worker.get(name)} where the driver has {wanted}"
        for name, wanted in driver.items()
        if worker.get(name) != wanted
    )
