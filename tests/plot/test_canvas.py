"""What every plot promises."""

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import lssvm_sweep as ls
from plot.reading import clashes, printed
from plot.stores import CLASSIFIER_NAME, KERNEL_NAME, TITLE, unfinished

PLOTS = [getattr(ls.plot, name) for name in ls.plot.__all__]


@pytest.fixture
def small(mixed):
    return mixed.sel(gamma=1, kernel=[KERNEL_NAME], classifier=[CLASSIFIER_NAME])


def settings():
    """Reading the backend would choose one."""
    return {key: mpl.rcParams[key] for key in mpl.rcParams if key != "backend"}


@pytest.mark.parametrize(
    ("draw", "where"),
    [
        (ls.plot.histogram, {"n": 64, "c1": 0.5}),
        (ls.plot.threshold, {"n": 64, "c1": 0.5}),
        (ls.plot.error, {"c1": 0.5}),
        (ls.plot.convergence, {"c1": 0.5}),
        (ls.plot.surface, {}),
    ],
)
def test_users_text_stays_text_and_nothing_global_changes(small, draw, where):
    before = settings()
    figure = draw(small.sel(where))
    assert settings() == before
    assert figure.canvas.manager is None
    text = "\n".join(printed(figure))
    assert TITLE in text
    assert KERNEL_NAME in text
    assert (CLASSIFIER_NAME in text) == (draw is ls.plot.error)


@pytest.mark.slow
@pytest.mark.parametrize("draw", PLOTS)
def test_no_label_overlaps_on_a_store_with_many_axes(mixed, draw):
    assert clashes(draw(mixed)) == []


@pytest.mark.parametrize("draw", [ls.plot.histogram, ls.plot.threshold, ls.plot.error])
def test_draws_on_the_callers_axes_alone(small, draw):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert draw(small, ax=right) is figure
    assert figure.axes == [left, right]
    assert right.has_data()
    assert not left.has_data()
    assert r"$\gamma$ = 1" in right.get_title()


@pytest.mark.parametrize("draw", [draw for draw in PLOTS if draw is not ls.plot.surface])
def test_a_panel_without_results_says_so(small, draw):
    figure = draw(unfinished(small.sel(c1=0.5), done=False))
    assert all(ax.texts[0].get_text().startswith("no finished trial") for ax in figure.axes)


def test_a_notebook_can_show_the_figure(digits):
    assert ls.plot.error(digits)._repr_png_().startswith(b"\x89PNG")
