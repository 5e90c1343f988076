"""Figures of a store, or of any `.sel()` of one.

Each function returns a matplotlib Figure, made without pyplot. The axes of the study that a plot
does not draw become panels: `row`, `col` and `col_wrap` place them, as in xarray's plots. Those
for which there is no room are held at a typical value, which the title names.
"""

from lssvm_sweep.plot.error_rates import error
from lssvm_sweep.plot.gaps import convergence
from lssvm_sweep.plot.histograms import histogram
from lssvm_sweep.plot.surfaces import surface
from lssvm_sweep.plot.thresholds import threshold

__all__ = ["convergence", "error", "histogram", "surface", "threshold"]
