import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import lssvm_sweep as ls
from learners.problems import mixture
from lssvm_sweep.learners.classifiers import Svdm

TRAIN = mixture(0)


@pytest.mark.parametrize("estimator", [ls.SVDM(), ls.SVDM("b", rank=2, centre=False)], ids=repr)
def test_it_passes_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_is_the_engines_svdm_under_the_users_labels():
    options = {"form": "a", "rank": 3, "lam": 20.0, "C": 0.5}
    estimator = ls.SVDM(**options).fit(TRAIN.x, np.where(TRAIN.y > 0, "seven", "one"))
    fit = Svdm(**options).fit(TRAIN)
    scores = fit.decide(TRAIN.x)
    np.testing.assert_allclose(estimator.decision_function(TRAIN.x), scores, atol=1e-12)
    np.testing.assert_array_equal(estimator.predict(TRAIN.x) == "seven", scores > 0)
    assert estimator.objective_ == fit.objective
    centred, basis = TRAIN.x - estimator.mean_, estimator.components_.T
    lost = ((centred - centred @ basis @ basis.T) ** 2).sum()
    assert estimator.reconstruction_ == pytest.approx(lost)


def test_a_grid_search_finds_that_a_quiet_signal_needs_a_large_lam():
    x = np.column_stack([30 * TRAIN.x[::-1, 0], TRAIN.y])
    grid = {"lam": np.array([1e-3, 1e8]), "rank": np.arange(1, 2), "centre": np.array([True])}
    search = GridSearchCV(ls.SVDM(), grid, cv=3, error_score="raise").fit(x, TRAIN.y)
    assert search.best_params_["lam"] == 1e8
    assert search.best_score_ == 1


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.ones(30), "one class only"),
        ({}, np.arange(30) % 3, "Only binary classification"),
        ({"rank": 7}, TRAIN.y, "rank 7 is above the rank.*use at most 6"),
        ({"lam": 0}, TRAIN.y, "lam: .*greater than 0"),
        ({"C": -1}, TRAIN.y, "C: .*greater than 0"),
        ({"form": "c"}, TRAIN.y, "form: .*'a' or 'b'"),
    ],
)
def test_bad_input_is_refused(options, y, message):
    with pytest.raises(ls.InputError, match=message):
        ls.SVDM(**options).fit(TRAIN.x, y)


def test_it_warns_when_cut_short():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert ls.SVDM(lam=30, max_iter=1).fit(TRAIN.x, TRAIN.y).n_iter_ == 1
