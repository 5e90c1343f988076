import numpy as np
import pytest
import xarray as xr
from scipy import stats

import lssvm_sweep as ls
from analysis.synthetic import classifiers_only, dataset, interrupted
from lssvm_sweep.analysis import streaming


@pytest.mark.parametrize("over", [["kernel", "gamma"], ["kernel"], ["n", "kernel"], ["classifier"]])
@pytest.mark.parametrize("part_size", [streaming.PART_SIZE, 200])
def test_it_agrees_with_error_rate_and_difference(monkeypatch, over, part_size):
    monkeypatch.setattr(streaming, "PART_SIZE", part_size)
    ds = interrupted(dataset(n=(32, 64)))
    found = ls.best(ds, over)
    errors = ls.error_rate(ds, of="classifier" if "classifier" in over else "lssvm")
    xr.testing.assert_allclose(found.simulated, errors.simulated.min(over))

    place = dict.fromkeys(found.simulated.dims, -1)
    one, ds = found.isel(place), ds.isel(place)
    winner = {dim: one[f"best_{dim}"].item() for dim in over}
    other = {dim: ds[dim].values[0] for dim in over} | {over[-1]: ds[over[-1]].values[-1]}
    paired = ls.difference(ds, other, winner)
    assert one.se.item() == errors.se.isel(place).sel(winner).item()
    assert one.excess.sel(other).item() == pytest.approx(paired.simulated.item())
    assert one.excess_se.sel(other).item() == pytest.approx(paired.se.item())
    assert one.tied.sel(winner)


def with_errors(errors):
    """Classifiers with these total errors, (n, classifier, trial)."""
    points, count, trials = errors.shape
    dims = ("n", "classifier", "trial")
    return xr.Dataset(
        {
            "classifier_error": ((*dims, "cls"), np.stack([errors, errors], -1)),
            "classifier_status": (dims, np.ones(errors.shape, "int8")),
        },
        {
            "n": np.arange(points),
            "classifier": [f"c{i}" for i in range(count)],
            "trial": np.arange(trials),
            "cls": [1, 2],
            "offset": 0.0,
            "tau": ("n", np.ones(points)),
        },
    )


def test_a_tie_is_a_paired_t_test_with_the_level_shared_among_the_rivals():
    generator = np.random.default_rng(0)
    shared, own = generator.normal(0.3, 0.05, (300, 1, 12)), generator.normal(0, 0.01, (300, 5, 12))
    errors = shared + own + 0.005 * np.arange(5)[:, None]
    least = np.take_along_axis(errors, errors.mean(-1).argmin(-1)[:, None, None], 1)
    with np.errstate(invalid="ignore"):
        t = (errors - least).mean(-1) / stats.sem(errors - least, axis=-1)
    tied = ls.best(with_errors(errors)).tied.values
    np.testing.assert_array_equal(tied, ~(2 * stats.t.sf(t, 11) < 0.05 / 4))
    assert tied[:, 0].mean() > 0.95
    assert tied[:, -1].mean() < 0.2


def test_a_cell_without_trials_neither_wins_nor_ties():
    ds = classifiers_only(dataset())
    done = (ds.classifier != "svm(C=1)") & (ds.n > 32)
    found = ls.best(ds.assign(classifier_status=ds.classifier_status.where(done, 0)))
    assert (found.best_classifier.sel(n=64) == "svm(C=10)").all()
    assert found.best_classifier.sel(n=32).isnull().all()
    assert (found.tied == done).all()


@pytest.mark.parametrize(
    ("over", "message"),
    [("kernal", "did you mean 'kernel'"), (["classifier", "gamma"], "'gamma'"), ("n", "nothing")],
)
def test_axes_that_cannot_be_searched_are_refused(over, message):
    with pytest.raises(ls.InputError, match=f"over: .*{message}"):
        ls.best(dataset().sel(n=32), over)
