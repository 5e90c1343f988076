"""Draws series of error rates along a numeric axis, with their gaps to the theory below."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from lssvm_sweep.analysis.theories import Theory
from lssvm_sweep.plot import marks
from lssvm_sweep.plot.notation import THEORY_NAMES, Level
from lssvm_sweep.plot.scales import in_per_cent, place
from lssvm_sweep.plot.series import Series
from lssvm_sweep.plot.sheet import SMALL, Sheet

_MOST_MARKS = 40
"""Beyond this many along a series, they shrink."""


def draw_curves(
    sheet: Sheet,
    block: Sequence[Axes],
    styled: Mapping[Series, int],
    x: str,
    levels: Sequence[Level],
    theory: Theory,
) -> None:
    top, *below = block
    for ax in below:
        ax.sharex(top)
    spots = dict(zip(levels, place(block[-1], x, levels), strict=True))
    for series, number in styled.items():
        style = marks.points(number)
        if series.x is None:
            _draw_level(sheet, top, series, number)
            continue
        at = np.array([spots[level] for level in series.x])
        if len(at) > _MOST_MARKS:
            style["markersize"] = 2
        if not series.predicted:
            style["linestyle"] = ":"
        top.errorbar(at, series.simulated, series.interval, **style)
        sheet.legend[series.label] = marks.key(**style)
        for name, predicted in series.predicted.items():
            colour = marks.colour(number) if len(styled) > 1 else "black"
            joined = np.pad(np.isfinite(predicted), 1)
            alone = np.flatnonzero(joined[1:-1] & ~joined[:-2] & ~joined[2:]).tolist()
            tick = marks.TICKS[name] if alone else {}
            top.plot(at, predicted, color=colour, markevery=alone, **marks.LINES[name], **tick)
            if alone or THEORY_NAMES[name] not in sheet.legend:
                sheet.legend[THEORY_NAMES[name]] = marks.key(**marks.LINES[name], **tick)
        if below and theory in series.predicted:
            gap = series.simulated - series.predicted[theory]
            below[0].errorbar(at, gap, series.interval, **style)

    in_per_cent(top.yaxis)
    top.grid(**marks.GRID)
    for ax in below:
        top.tick_params(labelbottom=False)
        ax.axhline(0, **marks.ZERO)
        ax.set_ylabel(f"gap to\n{THEORY_NAMES[theory]}\n(points)", fontsize=SMALL)
        in_per_cent(ax.yaxis, bins=3)


def _draw_level(sheet: Sheet, ax: Axes, series: Series, number: int) -> None:
    """A learner that the axis does not concern: a band right across, marked at both ends."""
    value, interval = series.simulated.item(), np.nan_to_num(series.interval.item())
    style = marks.level(number)
    ax.axhspan(value - interval, value + interval, color=style["color"], alpha=0.15, linewidth=0)
    ax.axhline(value, **style)
    sheet.legend[series.label] = marks.key(**style)
