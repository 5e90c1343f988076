"""`format_1/` was written by release 1.0. Never write it again: every release must pass on it.

It is STUDY run first at n = 20, and then whole, so that its chunks have moved once.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import lssvm_sweep as ls
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.verify import verify
from studies import assert_agree, load, run

FORMAT_1 = Path(__file__).with_name("format_1")
STUDY = {
    "title": "Format 1",
    "seed": 1,
    "trials": 4,
    "n_test": 6,
    "keep_scores": 2,
    "grid": {
        "n": [12, 20],
        "ratio": 1.5,
        "c1": "1/3",
        "gamma": [1, 100],
        "kernel": [
            {"family": "gaussian", "sigma2": 1},
            {"family": "matched", "sigma2": 1, "flip": "f1", "name": "flipped"},
            {"family": "custom", "f": "log(-x)"},
        ],
        "classifier": {"family": "knn", "n_neighbors": 3, "reduce": {"method": "pca", "rank": 2}},
    },
    "parameters": {"spike": 2},
    "class1": {"mean": ["spike"], "cov": {"diagonal": [4]}},
    "class2": {"mean": {"all": "1/sqrt(p)"}, "cov": {"toeplitz": 0.4, "scale": "1 + 4/sqrt(p)"}},
}


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "s.zarr")


def test_it_opens_whole_and_compares(store):
    assert verify(Location(store)) == []
    ds = xr.open_zarr(store)
    assert ds.status.sum(["n", "gamma", "trial"]).squeeze().values.tolist() == [16, 16, 32]
    cell = ls.compare(ds).sel(n=20, kernel="flipped", gamma=1, cls=1).squeeze()
    np.testing.assert_allclose(cell.simulated, [8.000699566e-3, 3.806397753e-4, 7 / 12], rtol=1e-9)
    np.testing.assert_allclose(cell.theory, [8.689263546e-4, 3.059106518e-4, 0.5198114889], 1e-9)


def test_it_extends_to_what_this_release_gives_at_once(store, tmp_path, client):
    assert run(ls.Study.from_dict(STUDY), store, client).trials == 0
    grid = STUDY["grid"] | {"n": [12, 16, 20], "gamma": [1, 10, 100]}
    larger = ls.Study.from_dict(STUDY | {"trials": 5, "grid": grid})
    run(larger, store, client)
    run(larger, tmp_path / "fresh.zarr", client)
    grown, fresh = load(store), load(tmp_path / "fresh.zarr")
    # A result that format 1 did not keep is NaN in the trials that it holds.
    later = [name for name in fresh if "trial" in fresh[name].dims and name not in load(FORMAT_1)]
    assert_agree(grown.drop_vars(later), fresh.drop_vars(later))
    assert_agree(grown.sel(trial=[4]), fresh.sel(trial=[4]))
    assert verify(Location(store)) == []
