"""Small real stores, for the tests of the plots and of the report. Each is run once."""

import pytest

import lssvm_sweep as ls

TITLE = r"From $5 to $\frac{6 <script>alert(1)</script> & more"
KERNEL_NAME = r"_$\nonsense$ <b>"
CLASSIFIER_NAME = r"costs \$1, or $2 </td>"

CLASSES = {
    "class1": {"mean": [2]},
    "class2": {"mean": [0, 2], "cov": {"toeplitz": 0.4, "scale": "1 + 4/sqrt(p)"}},
}
MIXED = {
    "title": TITLE,
    "trials": 8,
    "n_test": 32,
    "keep_scores": 6,
    "record": ["eigenvalues"],
    "grid": {
        "n": [16, 32, 64],
        "ratio": 2,
        "c1": [0.25, 0.5],
        "gamma": [1, 1e4],
        "kernel": [
            {"family": "gaussian", "sigma2": [4, 2**-6, 1]},
            {"family": "laplace", "sigma": 1, "name": KERNEL_NAME},
        ],
        "classifier": [
            {"family": "svm", "C": [1e-3, 0.1, 10]},
            {"family": "naive_bayes", "name": CLASSIFIER_NAME},
        ],
    },
    **CLASSES,
}
DIGITS = {
    "trials": 4,
    "n_test": 32,
    "grid": {"n": 32, "c1": 0.5, "gamma": 1, "kernel": {"family": "gaussian", "sigma2": 1}},
    "parameters": {"snr_db": [-5, 0, float("inf")]},
    "data": {"source": "digits", "classes": [3, 8], "snr_db": "snr_db"},
}


@pytest.fixture(scope="session")
def store_of(client, tmp_path_factory):
    def run(study, name):
        out = tmp_path_factory.getbasetemp() / f"drawn-{name}.zarr"
        return ls.run(study, out, client=client, quiet=True).load()

    return run


@pytest.fixture(scope="session")
def mixed(store_of):
    """Every kind of axis, and text that means something to matplotlib or to a browser."""
    return store_of(MIXED, "mixed")


@pytest.fixture(scope="session")
def digits(store_of):
    return store_of(DIGITS, "digits")


def lssvm(ds):
    return ds.drop_dims("classifier")


def classifiers(ds):
    return ds.drop_dims(["kernel", "gamma", "kept_trial", "sample", "eigenvalue"])


def unfinished(ds, done):
    """As if only the trials where `done` is true had run."""
    statuses = {
        name: ds[name].where(done, 0) for name in ("status", "classifier_status") if name in ds
    }
    return ds.assign(statuses)
