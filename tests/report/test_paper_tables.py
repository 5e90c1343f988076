import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

import lssvm_sweep as ls
from analysis.synthetic import dataset

NAMES = [r"[a] 5% & $x_1^2$ #{\input{x}} ~<|>", "*two\nlines -- here"]


def last_entry(value, se, format="markdown"):
    text = ls.table(xr.Dataset({"simulated": value, "se": se}), format)
    return text.splitlines()[-1].strip("| ") if format == "markdown" else text.splitlines()[4]


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (3.28471, 0.0412, "3.28 ± 0.04"),
        (3.28471, 0.0123, "3.285 ± 0.012"),
        (3.28471, 0.097, "3.28 ± 0.10"),
        (-0.001, 0.5, "0.0 ± 0.5"),
        (12345.6, 6, "12346 ± 6"),
        (12345.6, 600, "(1.23 ± 0.06)e4"),
        (1.2345e-7, 4e-9, "(1.23 ± 0.04)e-7"),
        (0.25, 0.0, "0.25"),
        (0.25, np.nan, "0.25"),
        (np.nan, np.nan, "\N{EN DASH}"),
    ],
)
def test_an_estimate_has_the_digits_that_its_error_supports(value, se, expected):
    assert last_entry(value, se) == expected


def test_error_rates_are_in_per_cent_under_the_papers_notation():
    result = ls.error_rate(dataset().sel(n=[32], c1=0.5, gamma=1))
    result["simulated"][:], result["se"][:], result["theory"][:] = 0.12345, 0.004, 0.1
    assert ls.table(result).splitlines() == [
        r"% At $n$ = $32$, $p/n$ = $2$, $c_1$ = $0.5$, $\gamma$ = $1$. "
        "The prediction is the theorem's.",
        r"\begin{tabular}{lrrr}",
        r"\hline",
        r"kernel & simulated (\%) & theory (\%) & trials \\",
        r"\hline",
        r"Gaussian, $\sigma^2$ = 1 & $12.3 \pm 0.4$ & $10.0$ & $24$ \\",
        r"Gaussian, $\sigma^2$ = 4 & $12.3 \pm 0.4$ & $10.0$ & $24$ \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_users_text_stays_text():
    result = ls.error_rate(dataset().isel(n=0, c1=0, gamma=0).assign_coords(kernel=NAMES))
    latex, markdown = ls.table(result), ls.table(result, "markdown")
    assert r"{[}a{]} 5\% \& \$x\_1\textasciicircum{}2\$ \#\{\textbackslash{}input\{x\}\}" in latex
    assert "{*}two lines -{}- here & " in latex
    assert r"| \[a\] 5% \& \$x\_1^2\$ #{\\input{x}} \~\<\|\> |" in markdown


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_of_every_statistic_compiles(tmp_path):
    ds = dataset(scale=1e-6).assign_coords(kernel=NAMES, gamma=[1e-7, np.inf]).isel(c1=[0])
    results = [f(ds) for f in (ls.error_rate, ls.compare, ls.best, ls.convergence)]
    results.append(ls.error_rate(ds, of="classifier"))
    body = "\n\n".join(map(ls.table, results))
    source = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("result", "message"),
    [(dataset(), "this is a store"), (xr.Dataset({"se": ("n", np.ones(10_001))}), "10,000")],
)
def test_what_makes_no_table_is_refused(result, message):
    with pytest.raises(ls.InputError, match=message):
        ls.table(result)
