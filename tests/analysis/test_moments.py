import numpy as np
import xarray as xr
from scipy import stats

import lssvm_sweep as ls
from analysis import synthetic


def test_they_are_the_mean_over_finished_trials_of_each_trials_own(unfinished):
    ds = unfinished.isel(n=0, ratio=0, c1=0, kernel=0, gamma=0, cls=0)
    scores = ds.scores.values[ds.status.values[:8] == 1].astype(float)
    assert 1 < len(scores) < 8
    expected = [stats.skew(scores, axis=1, bias=False), stats.kurtosis(scores, axis=1, bias=False)]
    result = ls.moments(ds)
    np.testing.assert_allclose(result.simulated, np.mean(expected, axis=1))
    np.testing.assert_allclose(result.se, stats.sem(expected, axis=1))


def test_gaussian_scores_show_neither_even_with_few_test_points():
    result = ls.moments(synthetic.dataset(n=[32], trials=1000, keep_scores=1000, n_test=8))
    assert (abs(result.simulated - result.theory) < 4 * result.se).all()
    assert (result.se < 0.06).all()


def test_padded_samples_are_not_test_points(ds):
    xr.testing.assert_allclose(ls.moments(ds.pad(sample=(0, 5))), ls.moments(ds))


def test_three_test_points_have_a_skewness_and_no_kurtosis():
    result = ls.moments(synthetic.dataset(n_test=3)).simulated
    assert result.sel(quantity="skewness").notnull().all()
    assert result.sel(quantity="excess_kurtosis").isnull().all()
