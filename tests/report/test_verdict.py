"""The words of the report, without the cost of its figures."""

import pytest

from analysis.synthetic import dataset
from lssvm_sweep.report.failures import failed_cells, refined_refusals
from lssvm_sweep.report.findings import MAX_RESULTS, Findings
from lssvm_sweep.report.regime import out_of_regime
from lssvm_sweep.report.verdict import verdict, warnings
from plot.stores import lssvm, unfinished

FAILING = {
    "trials": 3,
    "n_test": 16,
    "grid": {
        "n": 40,
        "p": [2, 64],
        "c1": 0.5,
        "gamma": [1, 1e5],
        "kernel": {"family": "quadratic", "f0": 4, "f1": [0, 1], "f2": 2},
        "classifier": [{"family": "svm", "C": "inf"}, {"family": "mlp", "max_iter": 2}],
    },
}


def test_accepts_a_true_theory_and_rejects_a_wrong_one():
    ds = lssvm(dataset(n=(32, 64, 128, 256, 512), trials=400, n_test=64).isel(gamma=[0]))
    assert verdict(Findings.of(ds, "refined"))[0].startswith("The refined theory is accepted")
    assert verdict(Findings.of(ds, "asymptotic"))[0].startswith("The theorem is rejected")


def test_a_lead_is_judged_by_the_paired_difference():
    ds = dataset().drop_dims(["kernel", "gamma"]).isel(n=0, c1=0)
    headline, detail = verdict(Findings.of(ds, "asymptotic"))
    assert headline.startswith("svm(C=1) has the least error")
    assert "noise" not in headline
    assert "leads svm(C=10) by 12.50 points (no spread)" in detail
    tied = ds.assign(
        classifier_error=ds.classifier_error.min("classifier") + 0 * ds.classifier_error
    )
    assert "within the noise" in verdict(Findings.of(tied, "asymptotic"))[0]


def test_names_the_cells_that_are_out_of_the_regime(mixed):
    violations = out_of_regime(Findings.of(mixed.sel(n=[64]), "asymptotic"))
    where = {violation.reason.split(":")[0]: violation.where for violation in violations}
    assert where["The regularisation is weak"] == "\N{GREEK SMALL LETTER GAMMA} = 10000"
    assert where["The kernel is too narrow to expand about τ"] == "gaussian(sigma2=0.015625)"
    sound = mixed.sel(n=64, c1=0.5, gamma=1, kernel="gaussian(sigma2=4)")
    assert out_of_regime(Findings.of(sound, "asymptotic")) == []


def test_counts_what_is_still_to_come(mixed):
    found = Findings.of(unfinished(mixed, mixed.trial < 6), "asymptotic")
    assert "144 of 576 trial results are still to come" in warnings(found, [], [])[0]
    assert warnings(Findings.of(mixed, "asymptotic"), [], []) == []


def test_gives_the_reasons_for_all_that_is_missing(store_of):
    with pytest.warns(UserWarning, match="failed"):
        ds = store_of(FAILING, "failing")
    found = Findings.of(ds, "asymptotic")
    (failure,) = failed_cells(ds)
    assert "separable" in failure.reason
    assert failure.where == "p = 2; svm(C=inf)"
    notes = " ".join(warnings(found, [failure], []))
    assert "Trials failed in 1 cell." in notes
    assert "did not converge in 6 fits" in notes
    refused = {item.reason: item.cells for item in refined_refusals(found)}
    assert refused == ds.refined_reason.to_series().value_counts().drop("").to_dict() != {}
    assert any("variance is 0" in violation.reason for violation in out_of_regime(found))


@pytest.mark.slow
def test_reads_a_bounded_part_of_a_large_store(mixed):
    many = mixed[["status"]].chunk()
    many = many.isel(trial=[0] * 100_000).assign_coords(trial=range(100_000))
    found = Findings.of(many, "asymptotic")
    assert MAX_RESULTS / 2 < found.ds.status.size <= MAX_RESULTS
    assert found.left_out == {"trial": (found.ds.sizes["trial"], 100_000)}
