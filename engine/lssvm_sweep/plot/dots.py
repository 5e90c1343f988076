"""Draws error rates by name: a row for each kernel or classifier, with its gap beside it."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from lssvm_sweep.analysis.theories import Theory
from lssvm_sweep.plot import marks
from lssvm_sweep.plot.notation import THEORY_NAMES, Level, literal
from lssvm_sweep.plot.scales import in_per_cent
from lssvm_sweep.plot.series import Series
from lssvm_sweep.plot.sheet import SMALL, Sheet


def row_labels(rows: Sequence[Level]) -> list[str]:
    return [literal(str(row), 56) for row in rows]


def draw_dots(
    sheet: Sheet,
    block: Sequence[Axes],
    styled: Mapping[Series, int],
    rows: Sequence[Level],
    theory: Theory,
) -> None:
    main, *beside = block
    numbers = sorted(set(styled.values()))
    for series, number in styled.items():
        style = marks.points(number)
        sheet.legend[series.label] = marks.key(**style)
        if series.x is None:
            sheet.legend[series.label] = marks.key(**marks.level(number))
            main.axvline(series.simulated.item(), **marks.level(number))
            continue
        dodge = 0.7 * ((numbers.index(number) + 0.5) / len(numbers) - 0.5)
        at = np.array([rows.index(row) for row in series.x]) + dodge
        main.errorbar(series.simulated, at, xerr=series.interval, **style)
        for name, predicted in series.predicted.items():
            main.plot(predicted, at, color="black", linestyle="none", **marks.TICKS[name])
            sheet.legend[THEORY_NAMES[name]] = marks.key(linestyle="none", **marks.TICKS[name])
        if beside and theory in series.predicted:
            gap = series.simulated - series.predicted[theory]
            beside[0].errorbar(gap, at, xerr=series.interval, **style)

    for ax in block:
        ax.set_yticks(range(len(rows)), row_labels(rows) if ax is main else [""] * len(rows))
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.grid(**marks.GRID)
        in_per_cent(ax.xaxis, bins=5 if ax is main else 3)
    for ax in beside:
        ax.axvline(0, **marks.ZERO)
        ax.set_xlabel(f"gap to {THEORY_NAMES[theory]}\n(points)", fontsize=SMALL)
