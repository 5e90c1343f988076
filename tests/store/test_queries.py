"""Everyday xarray works, unaided, on a store and on this package's results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import lssvm_sweep as ls
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.verify import repair
from studies import tiny

FORMAT_1 = Path(__file__).with_name("format_1")
STUDY = {"grid__classifier": {"family": "svm"}, "trials": 3}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory, client):
    """Each with the name of a variable that lies along kernel."""
    folder = tmp_path_factory.mktemp("queries")
    ds = ls.run(tiny(**STUDY), folder / "s.zarr", client=client, quiet=True)
    released = shutil.copytree(FORMAT_1, folder / "released.zarr")
    repaired = shutil.copytree(FORMAT_1, folder / "repaired.zarr")
    repair(Location(repaired), print)
    return {
        "store": (xr.open_zarr(folder / "s.zarr"), "h_var"),
        "repaired": (xr.open_zarr(repaired), "h_var"),
        "run": (ds, "h_var"),
        "compare": (ls.compare(ds), "simulated"),
        "released compare": (ls.compare(xr.open_zarr(released)), "simulated"),
        "error_rate": (ls.error_rate(ds), "simulated"),
        "surfaces": (ls.surfaces(tiny(**STUDY)), "Var"),
        "replay": (ls.replay(ds, n=12, trial=0), "h"),
    }


KINDS = "store,repaired,run,compare,released compare,error_rate,surfaces,replay".split(",")  # noqa: SIM905


@pytest.mark.parametrize("kind", KINDS)
def test_selecting_filling_and_joining_by_kernel(datasets, kind):
    ds, name = datasets[kind]
    ds = ds[[name, *(text for text in ds.data_vars if text.endswith("reason"))]].compute()
    first, second = ds.kernel.values[:2].tolist()
    means = ds[name].mean([dim for dim in ds[name].dims if dim != "kernel"])
    assert means.idxmin("kernel").item() == ds.kernel.values[np.nanargmin(means.values)]
    assert ds.where(ds.kernel == second, drop=True).kernel.values.tolist() == [second]
    assert ds.where(ds.kernel == second)[name].sel(kernel=first).isnull().all()
    assert ds.reindex(kernel=[first, "other"])[name].sel(kernel="other").isnull().all()
    halves = ds.isel(kernel=[0]), ds.isel(kernel=slice(1, None))
    joined = xr.merge(halves, join="outer", compat="no_conflicts")
    np.testing.assert_array_equal(joined[name].sel(kernel=ds.kernel.values), ds[name])
    sizes = ds.kernel.groupby("kernel_family").count()
    assert sizes.sel(kernel_family="gaussian") == (ds.kernel_family == "gaussian").sum()
    assert "gaussian" in ds[name].groupby("kernel_family").max().kernel_family


def test_two_lazy_stores_join_in_plain_xarray(tmp_path, client):
    for n in 8, 16:
        ls.run(tiny(grid__n=n, trials=2), tmp_path / f"{n}.zarr", client=client, quiet=True)
    parts = [xr.open_zarr(tmp_path / f"{n}.zarr") for n in (8, 16)]
    joined = xr.merge(parts, join="outer", compat="no_conflicts")
    assert joined.n.values.tolist() == [8, 16]
    assert (ls.error_rate(joined).trials == 2).all()


# The oldest xarray that we allow says that it loads the text variables to export them.
@pytest.mark.filterwarnings("ignore:variable .* in the form of a dask array with dtype=object")
@pytest.mark.parametrize("kind", KINDS)
def test_export_to_netcdf(datasets, tmp_path, kind):
    ds, name = datasets[kind]
    is_store = "runs" in ds.attrs  # Its attributes are nested, which NetCDF cannot hold.
    (ds.drop_attrs(deep=False) if is_store else ds).to_netcdf(tmp_path / "ds.nc")
    back = xr.load_dataset(tmp_path / "ds.nc")
    np.testing.assert_array_equal(back[name], ds[name])
    assert back.kernel.values.tolist() == ds.kernel.values.tolist()
    assert set(back.variables) == set(ds.variables)
    for text in (text for text in ds.data_vars if text.endswith("reason")):
        assert back[text].values.tolist() == ds[text].values.tolist()
