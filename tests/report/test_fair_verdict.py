"""The theorem is judged on the cells that it speaks of, and the page says what controls saved."""

import pytest

from analysis.synthetic import dataset
from lssvm_sweep.report.findings import Findings
from lssvm_sweep.report.result_tables import tables
from lssvm_sweep.report.verdict import verdict
from plot.stores import CLASSES, lssvm


@pytest.fixture(scope="module")
def wrong_at_large_gamma():
    """The theorem is true at gamma = 1, and its variance is three times too large at 10,000."""
    ds = lssvm(dataset(n=(64, 128, 256, 512), trials=200, n_test=16, keep_scores=1))
    ds = ds.assign_coords(gamma=[1, 1e4]).isel(kernel=[0], c1=[1])
    ds = ds.assign({f"theory_{name}": ds[f"refined_{name}"] for name in ("h_mean", "var", "error")})
    return ds.assign(theory_var=ds["theory_var"] * (1 + 2 * (ds["gamma"] > 1)))


def test_cells_outside_the_regime_are_named_and_the_rest_are_judged(wrong_at_large_gamma):
    headline, left_out, *_ = verdict(Findings.of(wrong_at_large_gamma, "asymptotic"))
    assert headline.startswith("The theorem is accepted: of 6 gaps")
    assert "4 cells outside the theorem's regime" in left_out and "= 10000" in left_out


def test_with_no_cell_in_the_regime_there_is_no_judgement(wrong_at_large_gamma):
    found = Findings.of(wrong_at_large_gamma.sel(gamma=[1e4]), "asymptotic")
    assert verdict(found)[0].startswith("These sizes cannot test the theorem")


def test_a_large_miss_within_the_regime_does_not_excuse_itself(wrong_at_large_gamma):
    found = Findings.of(wrong_at_large_gamma.assign_coords(gamma=[1, 2]), "asymptotic")
    assert verdict(found)[0].startswith("The theorem is rejected")


def test_the_report_says_where_it_used_controls(store_of):
    kernels = [{"family": "gaussian", "sigma2": 1}, {"family": "laplace", "sigma": 1}]
    study = {"trials": 20, "n_test": 16, "grid": {"n": 16, "ratio": 2, "kernel": kernels}}
    ds = store_of(study | CLASSES, "controlled")
    found = Findings.of(ds, "asymptotic")
    assert "Control variates sharpen 1 of 2 cells" in " ".join(verdict(found))
    (errors,) = (table for table in tables(found) if "controls" in table.headings)
    assert [row[-1].split()[0] for row in errors.rows] == ["save", "not"]
    assert "Control" not in " ".join(verdict(Findings.of(ds, "asymptotic", controls=False)))
