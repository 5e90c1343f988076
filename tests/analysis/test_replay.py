import numpy as np
import pytest

import lssvm_sweep as ls
from studies import tiny


@pytest.fixture(scope="module")
def ds(tmp_path_factory, client):
    return ls.run(tiny(), tmp_path_factory.mktemp("replay") / "s.zarr", client=client, quiet=True)


def test_a_trial_replayed_alone_gives_its_stored_numbers_bit_for_bit(ds):
    again, stored = ls.replay(ds, n=20, trial=5), ds.sel(n=20, trial=5).squeeze()
    assert again.h.mean("sample", skipna=False).values.tolist() == stored.h_mean.values.tolist()
    assert ((again.h.sel(cls=1) > 0).mean("sample").values == stored.error.sel(cls=1).values).all()


def test_the_samples_give_h_by_the_slides_equations(ds):
    again = ls.replay(ds.sel(n=12, gamma=10, kernel="gaussian(sigma2=4)"), trial=0)
    x, y, test = again.x_train.values, again.y_train.values, again.x_test.values
    S = np.linalg.inv(np.exp(-((x[:, None] - x) ** 2).mean(-1) / 8) + 12 / 10 * np.eye(12))
    b = (S @ y).sum() / S.sum()
    g = np.exp(-((test[:, :, None] - x) ** 2).mean(-1) / 8) @ S @ (y - b) + b
    np.testing.assert_allclose(again.h.squeeze() + again.offset, g, rtol=1e-9)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, "n: give one of the store's values: 12, 20"),
        ({"n": 13}, "n: give one of"),
        ({"n": 12, "c2": 0.5}, "no axis"),
        ({"n": 12, "study": tiny(seed=1)}, "seed: the store has 7"),
    ],
)
def test_a_replay_that_cannot_be_the_stores_is_refused(ds, labels, message):
    with pytest.raises(ls.InputError, match=message):
        ls.replay(ds, trial=0, **labels)


def test_a_model_from_a_file_needs_its_study(tmp_path, client):
    np.save(tmp_path / "mu.npy", np.full(5, 100.0))
    study = tiny(grid__p=5, class1__mean={"file": tmp_path / "mu.npy"})
    ds = ls.run(study, tmp_path / "s.zarr", client=client, quiet=True)
    with pytest.raises(ls.InputError, match="pass study="):
        ls.replay(ds, n=12, trial=0)
    assert ls.replay(ds, n=12, trial=0, study=study).x_test.sel(cls=1).min() > 90
