import hashlib
import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from lssvm_sweep import Study
from lssvm_sweep.errors import InputError

SAMPLES = np.random.default_rng(5).integers(0, 256, (60, 5))
LABELS = np.resize([1, 7, 3], 60)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", SAMPLES)
    np.save("y.npy", LABELS)
    np.savez("both.npz", X=SAMPLES, y=LABELS)
    np.savetxt("X.tsv", SAMPLES, delimiter="\t")
    np.savetxt("y.txt", LABELS)
    pd.DataFrame(SAMPLES).add_prefix("x").assign(digit=LABELS).to_csv("table.csv")


def study(n=16, parameters=None, **data):
    grid = {"n": n, "c1": 0.25, "gamma": 1, "kernel": {"family": "gaussian", "sigma2": 1}}
    data = {"file": "both.npz", "classes": [1, 7]} | data
    return Study.from_dict({"n_test": 8, "grid": grid, "parameters": parameters, "data": data})


def models(study):
    return [study.population.at(point) for point in study.points]


@pytest.mark.parametrize(
    "data",
    [
        {"file": "X.npy", "labels": "y.npy"},
        {"file": "X.npy", "labels": "y.txt"},
        {"file": "X.tsv", "labels": "y.npy"},
        {"file": "table.csv", "labels": "digit"},
        {"file": "table.csv", "labels": -1, "classes": ["1", 7.0]},
    ],
)
def test_every_format_gives_the_same_bits(data):
    [got], [expected] = models(study(**data)), models(study())
    np.testing.assert_equal(got.rows, expected.rows)
    np.testing.assert_equal(vars(got.traces), vars(expected.traces))


def test_the_first_label_is_class_one():
    [model] = models(study(classes=[7, 1], normalise=False))
    np.testing.assert_equal(model.rows, (SAMPLES[LABELS == 7], SAMPLES[LABELS == 1]))


def test_a_swept_snr_equals_the_fixed_ones_and_shares_the_rows():
    noisy, clean = models(study(parameters={"snr": [0, float("inf")]}, snr_db="snr"))
    assert noisy.noise_variance == models(study(snr_db=0))[0].noise_variance > 0
    assert (clean.noise_variance, clean.scale) == (0, models(study())[0].scale)
    assert noisy.rows[0] is clean.rows[0]


def test_the_identity_follows_the_contents_of_files_not_their_paths(tmp_path):
    before = study(file="X.npy", labels="y.npy").population
    (tmp_path / "X.npy").rename("moved.npy")
    assert study(file="moved.npy", labels="y.npy").population.identity == before.identity
    np.save("y.npy", LABELS[::-1])
    after = study(file="moved.npy", labels="y.npy").population
    assert [k for k in before.identity if before.identity[k] != after.identity[k]] == ["labels"]
    assert after.checksums == {f"data.{key}": after.identity[key] for key in ("file", "labels")}


@pytest.mark.parametrize(
    "change",
    [{"classes": [7, 1]}, {"snr_db": 0}, {"normalise": False}, {"drop": "x1"}, {"index": False}],
)
def test_each_key_that_changes_the_draws_changes_the_identity(change):
    table = {"file": "table.csv", "labels": "digit"}
    identity = study(**table, **change).population.identity
    assert identity != study(**table).population.identity
    assert json.loads(json.dumps(identity, allow_nan=False)) == identity


def test_a_table_has_the_identity_that_released_stores_hold(tmp_path):
    assert study(file="table.csv", labels="digit", drop="x1").population.identity == {
        "file": hashlib.sha256((tmp_path / "table.csv").read_bytes()).hexdigest(),
        "labels": "digit",
        "classes": ["1", "7"],
        "snr_db": "inf",
        "normalise": True,
        "drop": ["x1"],
    }


def test_labels_that_name_both_a_column_and_a_file_are_refused(tmp_path):
    (tmp_path / "y.txt").rename("digit")
    with pytest.raises(InputError, match="'digit' is both a column and a file"):
        study(file="table.csv", labels="digit")


@pytest.mark.filterwarnings("error")
def test_noise_that_an_offset_inflates_gives_a_warning():
    np.savez("offset.npz", X=SAMPLES + np.array([1e6, 0, 0, 0, 0]), y=LABELS)
    study(file="offset.npz")
    study(snr_db=0)
    with pytest.warns(UserWarning, match="data.snr_db: .*centre each feature"):
        study(file="offset.npz", snr_db=0)


@pytest.mark.parametrize("heading", ["SampleID", "id"])
def test_a_column_with_nearly_all_the_variance_gives_a_warning(heading):
    ids = np.random.default_rng(0).integers(700_000, 999_999, 59)
    pd.read_csv("table.csv").assign(**{heading: [*ids, ids[0]]}).to_csv("ids.csv", index=False)
    with pytest.warns(
        UserWarning, match=rf'column 8 \({heading}\) .* add "{heading}" to data.drop'
    ):
        study(file="ids.csv", labels="digit")
    with warnings.catch_warnings(action="error"):
        study(file="ids.csv", labels="digit", drop=heading)


def test_the_summary_says_what_was_kept_and_left_out():
    table = pd.read_csv("table.csv", dtype=str)
    table.loc[[0, 3], "digit"] = "11"
    table.to_csv("typos.csv", index=False)
    assert study(file="typos.csv", labels="digit", drop="x1").population.summary == {
        "data": "p = 4; samples: 18 of '1' and 20 of '7'",
        "labels left out": "2 of '11', 20 of '3'",
        "columns left out": "column 1 (Unnamed: 0), column 3 (x1)",
    }


def test_the_data_travels_without_its_file(tmp_path):
    loaded = study()
    (tmp_path / "both.npz").unlink()
    copy = pickle.loads(pickle.dumps(loaded.population))
    np.testing.assert_equal(copy.at(loaded.points[0]).rows, models(loaded)[0].rows)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"classes": [1, 9]}, "data.classes: no sample has the label '9'; choose from 1, 3, 7"),
        ({"classes": [1, 7, 3]}, "data.classes: give two labels"),
        ({"classes": ["a", "A"]}, "data.classes: .*differ beyond case"),
        (
            {"n": 18},
            "label '7' has 20 samples, too few for 13 to train on and n_test = 8 at n = 18",
        ),
        ({"snr_db": "-inf"}, "data.snr_db: it is -inf"),
        ({"snr_db": "log(-n)"}, "data.snr_db: it is nan"),
        ({"snr_db": "snr"}, "data.snr_db: unknown name 'snr'"),
        ({"file": "bot.npz"}, "data.file: .*no such file; did you mean 'both.npz'"),
        ({"file": "."}, "data.file: .*folder"),
        ({"file": "~nobody-of-this-name/X.npy"}, "data.file: .*no such file"),
        ({"file": "X.npy"}, "data.labels: this key is required"),
        ({"file": "X.npy", "labels": "digit"}, "data.labels: .*digit: no such file"),
        ({"file": "table.csv", "labels": "d" * 300}, "data.labels: no column is called"),
        ({"header": False}, "data.header: .*not a table"),
        ({"source": "digits"}, "either file or source"),
        ({"file": None, "source": "mnist"}, 'data.source: expected "digits" or "openml:NAME"'),
        ({"file": None, "source": "digits", "labels": "y.npy"}, "labels does not apply"),
        ({"normalize": True}, "did you mean 'normalise'"),
    ],
)
def test_a_bad_data_section_is_refused_with_place_and_cause(keys, message):
    with pytest.raises(InputError, match=message):
        study(**keys)


def test_reading_a_file_imports_neither_scikit_learn_nor_pandas():
    script = (
        "import pathlib, sys; from lssvm_sweep.study.real_data import DataSection;"
        "DataSection(file='table.csv', labels='digit', classes=[1, 7]).load(pathlib.Path());"
        "assert not {'sklearn', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    "data",
    [
        {"file": SAMPLES, "labels": LABELS},
        {"file": SAMPLES, "labels": "y.txt"},
        {"file": SAMPLES.T, "labels": LABELS, "transpose": True},
        {"file": pd.DataFrame(SAMPLES), "labels": pd.Series(LABELS.astype(str))},
    ],
)
def test_arrays_stand_for_files(data):
    (found,), (expected,) = models(study(**data)), models(study())
    np.testing.assert_array_equal(found.rows, expected.rows)


def test_an_array_is_known_by_its_checksum():
    first, same, other = (study(file=x, labels=LABELS) for x in (SAMPLES, SAMPLES + 0, SAMPLES + 1))
    assert json.dumps(first.identity) == json.dumps(same.identity) != json.dumps(other.identity)
    assert first.written["data"]["file"] == "<ndarray>"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"file": SAMPLES}, "data.labels: this key is required"),
        ({"file": SAMPLES, "labels": LABELS[1:]}, "60 samples, but data.labels has 59"),
        ({"file": SAMPLES * np.nan, "labels": LABELS}, "data.file: row 1, column 1"),
        ({"file": LABELS, "labels": LABELS}, "data.file: expected one row for each sample"),
        ({"file": "X.npy", "labels": LABELS}, "data.labels: an array of labels goes with an array"),
    ],
)
def test_a_wrong_array_is_refused_by_its_key(data, message):
    with pytest.raises(InputError, match=message):
        study(**data)
