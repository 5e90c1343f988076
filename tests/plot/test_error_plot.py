import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import lssvm_sweep as ls
from plot.reading import legend, lines, marked
from plot.stores import classifiers, lssvm

POINT = {"n": 64, "ratio": 2, "c1": 0.25, "gamma": 1}


def along_sigma2(result):
    return result.isel(kernel=[1, 2, 0])


@pytest.mark.parametrize("theory", ["asymptotic", "refined"])
def test_shows_the_errors_both_theories_and_the_gap_to_the_chosen_one(mixed, theory):
    ds = lssvm(mixed).sel(POINT).isel(kernel=slice(3))
    top, below = ls.plot.error(ds, "sigma2", theory=theory).axes
    expected = along_sigma2(ls.error_rate(ds, theory=theory))

    ((x, y, interval),) = marked(top)
    assert_allclose(x, [2**-6, 1, 4])
    assert_allclose(y, expected.simulated)
    assert_allclose(interval, expected.se * stats.t.ppf(0.975, 7))
    for style, name in (("--", "asymptotic"), ("-", "refined")):
        (line,) = lines(top, style)
        assert_allclose(line.get_ydata(), along_sigma2(ls.error_rate(ds, theory=name)).theory)
    assert_allclose(marked(below)[0][1], expected.simulated - expected.theory)
    assert r"$\sigma^2$" in below.get_xlabel()
    assert below.get_xscale() == "log"


def test_both_theories_are_drawn_at_the_one_optimal_threshold(mixed):
    ds = lssvm(mixed).sel(POINT).isel(kernel=[2])
    top, _ = ls.plot.error(ds, "sigma2", threshold="optimal", weights="balanced").axes
    optimal = ls.error_rate(ds, "optimal", "balanced")
    refined = ls.error_rate(ds, optimal.threshold.item(), "balanced", theory="refined")
    assert_allclose(marked(top)[0][1], optimal.simulated)
    assert_allclose(lines(top, "-")[0].get_ydata(), refined.theory)
    assert top.get_ylabel() == "balanced error (%) at the optimum"


def test_the_lssvm_is_a_level_line_along_an_option_of_the_classifiers(mixed):
    ds = mixed.sel(POINT).isel(kernel=2, classifier=slice(3))
    figure = ls.plot.error(ds, "classifier_C")
    ax, _ = figure.axes
    assert legend(figure) == [r"LS-SVM, Gaussian, $\sigma^2$ = 1", "SVM", "classifier's theory"]
    assert_allclose(lines(ax, "-.")[0].get_ydata(), ls.error_rate(ds).simulated.item())
    assert_allclose(marked(ax)[0][1], ls.error_rate(ds, of="classifier").simulated)


def test_a_classifier_is_not_labelled_with_the_lssvms_kernel_or_gamma(mixed):
    ds = mixed.sel(c1=0.5).isel(kernel=2, classifier=[0])
    assert legend(ls.plot.error(ds, "n", hue="gamma"))[:3] == [
        r"LS-SVM, Gaussian, $\sigma^2$ = 1, $\gamma$ = 1",
        r"LS-SVM, Gaussian, $\sigma^2$ = 1, $\gamma$ = 10000",
        "SVM, $C$ = 0.001",
    ]


def test_names_list_the_kernels_and_the_classifiers_together(mixed):
    ds = mixed.sel(POINT).isel(kernel=[0, 2], classifier=[0, 2])
    ax, _ = ls.plot.error(ds, "classifier").axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    shown = {
        names[round(row)]: x for xs, rows, _ in marked(ax) for x, row in zip(xs, rows, strict=True)
    }
    kernels, others = (
        ls.error_rate(ds, of=of).simulated.to_series() for of in ("lssvm", "classifier")
    )
    expected = [rf"LS-SVM, Gaussian, $\sigma^2$ = {width}" for width in (4, 1)]
    expected += ["SVM, $C$ = 0.001", "SVM, $C$ = 10"]
    assert shown == pytest.approx(dict(zip(expected, [*kernels, *others], strict=True)))


def test_only_a_classifier_with_a_theory_has_a_panel_of_gaps(mixed):
    ds = classifiers(mixed).sel(c1=0.5)
    assert len(ls.plot.error(ds.isel(classifier=[3]), "n").axes) == 1
    figure = ls.plot.error(ds, "n")
    assert len(marked(figure.axes[1])) == 3
    assert "theorem" not in legend(figure)
    assert len({(line.get_marker()) for line, *_ in figure.axes[0].containers}) == 4


def test_an_infinite_value_has_a_place_and_real_data_a_caveat(digits):
    figure = ls.plot.error(digits)
    assert [t.get_text() for t in figure.axes[1].get_xticklabels()] == ["\N{MINUS SIGN}5", "0", "∞"]
    assert np.isfinite(marked(figure.axes[0])[0][:2]).all()
    assert "not Gaussian" in figure.get_suptitle()


def test_p_can_stand_for_n(mixed):
    ax = Figure().add_subplot()
    ls.plot.error(lssvm(mixed).sel(c1=0.5, gamma=1).isel(kernel=2), "p", ax=ax)
    assert_allclose(marked(ax)[0][0], [32, 64, 128])
    assert "$n$ =" not in ax.get_title()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "sigma_2"}, "did you mean 'sigma2'"),
        ({"x": "n", "hue": "n"}, "n is already x"),
        ({"x": "n", "threshold": [0, 1]}, "give one value"),
        ({"x": "n", "theory": "exact"}, "theory: 'exact' is unknown"),
    ],
)
def test_refuses(mixed, options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.plot.error(mixed, **options)


def test_the_svms_theory_is_drawn_with_its_gap(mixed):
    ds = classifiers(mixed).sel(n=64, c1=0.5).isel(classifier=slice(3))
    expected = ls.error_rate(ds).squeeze()
    figure = ls.plot.error(ds, "classifier_C")
    top, below = figure.axes
    assert expected.theory.notnull().all()
    assert "classifier's theory" in legend(figure)
    assert_allclose(lines(top, "--")[0].get_ydata(), expected.theory)
    assert_allclose(marked(below)[0][1], expected.simulated - expected.theory)
