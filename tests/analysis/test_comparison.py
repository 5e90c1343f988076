import numpy as np
import pytest
import xarray as xr
from scipy import stats

import lssvm_sweep as ls
from analysis import synthetic

CELL = {"n": 64, "ratio": 2, "c1": 0.25, "kernel": "gaussian(sigma2=4)", "gamma": 10, "cls": 2}


def test_only_finished_finite_trials_count(unfinished):
    cell = unfinished.sel(CELL)
    counts = (cell.status.values == 1) & np.isfinite(cell.h_mean.values)
    h, v, error = (cell[name].values[counts] for name in ("h_mean", "h_var", "error"))
    T = len(h)
    assert 2 < T < (cell.status == 1).sum()
    expected = [h, v * 15 / 16 + (h - h.mean()) ** 2 * T / (T - 1), error]

    result = ls.compare(unfinished).sel(CELL)
    assert list(result.quantity) == ["h_mean", "var", "error"]
    assert list(result.trials) == [T] * 3
    np.testing.assert_allclose(result.simulated, np.mean(expected, axis=1))
    np.testing.assert_allclose(result.se, stats.sem(expected, axis=1))


def test_gaps_are_in_the_theorys_own_units():
    """The synthetic theorem is off by known amounts; its variance counts the training set's."""
    ds = synthetic.dataset(n=[32], trials=3000, n_test=4)
    for theory, expected in (("asymptotic", [-0.1 / 1.25**0.5, -0.2]), ("refined", [0, 0, 0])):
        result = ls.compare(ds, theory).isel(quantity=slice(len(expected)))
        assert result.attrs["theory"] == theory
        assert (abs(result.gap - expected) < 4 * result.gap_se).all()
        assert (result.gap_se < 0.02).all()


@pytest.mark.parametrize("scale", [1e-26, 1e-110])
def test_gaps_do_not_depend_on_the_size_of_h(ds, scale):
    names = ["gap", "gap_se"]
    xr.testing.assert_allclose(
        ls.compare(synthetic.dataset(scale=scale))[names], ls.compare(ds)[names]
    )


def test_a_theory_without_variance_has_no_gaps(ds):
    result = ls.compare(ds.assign(theory_var=0 * ds.theory_var))
    assert result.gap.isnull().all() and result.gap_se.isnull().all()
    assert result.simulated.notnull().all()


def test_a_cell_that_failed_is_nan_and_leaves_the_others_alone(ds):
    result = ls.compare(ds.assign(status=ds.status.where(ds.gamma == 1, 2)))
    assert result.simulated.sel(gamma=10).isnull().all()
    assert (result.trials.sel(gamma=10) == 0).all()
    xr.testing.assert_identical(result.sel(gamma=1), ls.compare(ds).sel(gamma=1))


def test_unequal_trial_counts_give_what_each_size_gives_alone(ds):
    ragged = ds.assign(status=ds.status.where(ds.trial < 768 // ds.n, 0))
    result = ls.compare(ragged)
    for n in (32, 64, 128):
        alone = ls.compare(ds.sel(n=n).isel(trial=slice(768 // n)))
        xr.testing.assert_allclose(result.sel(n=n), alone, atol=0)


def test_a_single_test_point_still_gives_the_total_variance(ds):
    single = ds.assign(h_var=np.nan * ds.h_var).assign_coords(n_test=xr.ones_like(ds.n_test))
    result = ls.compare(single).simulated.sel(quantity="var", drop=True)
    xr.testing.assert_allclose(result, single.h_mean.var("trial", ddof=1), atol=0)


def test_predicted_error_rates_carry_their_caveat(ds):
    for result in (ls.compare(ds), ls.error_rate(ds), ls.convergence(ds, "refined")):
        assert "Gaussian" in result.attrs["caveat"]
