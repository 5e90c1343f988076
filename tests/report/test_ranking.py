import xarray as xr

from analysis.synthetic import dataset
from lssvm_sweep.report.findings import Findings
from lssvm_sweep.report.result_tables import tables
from lssvm_sweep.report.verdict import verdict
from plot.stores import lssvm

GAMMA = "\N{GREEK SMALL LETTER GAMMA}"


def findings(**where):
    """The second kernel is worse by a steady 1/8, and gamma changes nothing."""
    ds = lssvm(dataset(n=(32, 64)))
    error = ds.error.isel(kernel=0, gamma=0, drop=True) + xr.DataArray([0, 0.125], dims="kernel")
    ds["error"] = error.broadcast_like(ds.error)
    return Findings.of(ds.sel(where), "asymptotic")


def test_the_verdict_names_the_best_kernel_and_gamma_with_those_that_tie():
    sentence = verdict(findings(n=32, c1=0.5))[-1]
    assert f"least error with gaussian(sigma2=1), {GAMMA} = 1, at " in sentence
    assert sentence.endswith(f"tie with the best: gaussian(sigma2=1), {GAMMA} = 10.")
    assert verdict(findings(gamma=1))[-1].endswith(
        "no other setting ties with the best at every point."
    )


def test_a_table_gives_the_best_at_each_point():
    found = findings()
    assert "at 4 of 4 points" in verdict(found)[-1]
    [table] = [table for table in tables(found) if table.title.startswith("The best")]
    best, tie = (f"gaussian(sigma2=1), {GAMMA} = {gamma}" for gamma in (1, 10))
    assert [row[-2:] for row in table.rows] == [[best, tie]] * 4
