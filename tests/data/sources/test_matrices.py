import hashlib

import numpy as np
import pandas as pd
import pytest

from lssvm_sweep.data.sources.files import checksum
from lssvm_sweep.data.sources.matrices import read_array
from lssvm_sweep.errors import InputError

MEAN = np.array([0.5, -1.25, 2, 1500.75, 0])
COVARIANCE = np.array([[1, 0.5, -0.25], [0.5, 1200.5, 0], [-0.25, 0, 1]])


def named(values):
    frame = pd.DataFrame(values).add_prefix("V")
    return frame.set_axis([f"V{row}" for row in range(len(frame))])


FORMS = {
    "savetxt": lambda path, a: np.savetxt(path, a),
    "savetxt with a header": lambda path, a: np.savetxt(path, a, delimiter=",", header="run 3"),
    "title": lambda path, a: np.savetxt(path, a, header="Results of the year 2024\n", comments=""),
    "pandas": lambda path, a: pd.DataFrame(a).to_csv(path),
    "pandas, no header": lambda path, a: pd.DataFrame(a).to_csv(path, header=False),
    "names": lambda path, a: named(a).to_csv(path),
    "R write.table": lambda path, a: named(a).to_csv(path, sep=" ", index_label=False),
    "German Excel": lambda path, a: pd.DataFrame(a).to_csv(
        path, sep=";", decimal=",", index=False, header=False, encoding="utf-8-sig"
    ),
}


@pytest.mark.parametrize("values", [MEAN, COVARIANCE], ids=["mean", "covariance"])
@pytest.mark.parametrize("form", FORMS)
def test_a_text_file_as_people_save_it_gives_the_array(tmp_path, form, values):
    FORMS[form](tmp_path / "a.txt", values)
    np.testing.assert_array_equal(read_array(tmp_path / "a.txt").squeeze(), values)


@pytest.mark.parametrize("values", [MEAN, COVARIANCE, np.asfortranarray(np.tri(3, dtype=int))])
def test_an_npy_file_gives_the_array(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(read_array(tmp_path / "a.npy"), values.astype(float), strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2\n", [[0, 1, 2]]),
        ("0\n1\n2\n", [[0], [1], [2]]),
        ("1,2\n2,5\n", [[1, 2], [2, 5]]),
        ("0,1\n1,0.5\n0.5,1\n", [[1, 0.5], [0.5, 1]]),
        ("2\n0,5\n1\n", [[2], [0.5], [1]]),
    ],
)
def test_small_whole_numbers_are_an_index_only_where_the_shape_demands(write, text, expected):
    assert read_array(write(text)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n1,3\n2,7\n", "line 1: '0,5' may be a number with a decimal comma, or an index"),
        ("1;1,234\n1,234;2\n", "line 1, column 2: '1,234' is ambiguous.*write decimal points"),
        ("1,0,0\n0,,0\n0,0,1\n", "line 2, column 2: the cell is empty"),
        ("nan\n1\n2\n", "line 1, column 1: 'nan' is not a number"),
    ],
)
def test_a_faulty_file_is_refused_with_place_and_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_array(write(text))


def test_more_than_two_dimensions_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 2, 2)))
    with pytest.raises(InputError, match="a vector or a matrix"):
        read_array(tmp_path / "a.npy")


def test_the_checksum_is_the_files_sha256(write):
    assert checksum(write("1\n2\n")) == hashlib.sha256(b"1\n2\n").hexdigest()
