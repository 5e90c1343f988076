import numpy as np
import pytest
import xarray as xr

import lssvm_sweep as ls
from studies import load, run, tiny


@pytest.fixture(scope="module")
def stores(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("seeds")
    for seed in 1, 2:
        run(tiny(seed=seed, grid__classifier={"family": "svm"}), folder / f"{seed}.zarr", client)
    return load(folder / "1.zarr"), load(folder / "2.zarr")


def pooled(*parts):
    options = {"data_vars": "minimal", "coords": "minimal", "compat": "override", "join": "outer"}
    return xr.concat(parts, "trial", **options)


@pytest.mark.parametrize(
    "analysis", [ls.compare, ls.error_rate, ls.convergence, ls.moments, ls.best, ls.plot.error]
)
def test_a_trial_that_is_there_twice_is_refused(stores, analysis):
    mine, other = stores
    with pytest.raises(ls.InputError, match=r"trial 4 .* more than once.*merge"):
        analysis(pooled(mine, other.sel(trial=[4]), mine.sel(trial=[4, 5])).chunk())


def test_so_is_one_of_classifiers_alone(stores):
    alone = stores[0].drop_dims(["kernel", "gamma"])
    with pytest.raises(ls.InputError, match="more than once"):
        ls.error_rate(pooled(alone, alone))


def test_the_trials_of_two_seeds_may_be_pooled(stores):
    both = ls.error_rate(pooled(*stores))
    assert (both.trials == 12).all()
    np.testing.assert_allclose(both.simulated, sum(ls.error_rate(x).simulated for x in stores) / 2)
