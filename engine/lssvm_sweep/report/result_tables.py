"""The report's tables of results."""

import math
from itertools import compress

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.best_settings import result_name
from lssvm_sweep.analysis.controls import times
from lssvm_sweep.analysis.convergence import limit_uncertainty
from lssvm_sweep.analysis.number_format import TYPESET
from lssvm_sweep.analysis.recorded import recorded_columns, recorded_means, recorded_names
from lssvm_sweep.analysis.theories import QUANTITIES
from lssvm_sweep.plot.notation import THEORY_NAMES, described
from lssvm_sweep.report.findings import Findings
from lssvm_sweep.report.ranking import listed, setting_names
from lssvm_sweep.report.text_tables import Columns, TableRow, TextTable, clipped, tabulate

QUANTITY_NAMES = dict(zip(QUANTITIES, ("mean", "variance", "error"), strict=True))

_STATISTICS = {
    "mean_distance": "‖μ₂ \N{MINUS SIGN} μ₁‖²",
    "trace_gap": "(tr(C₂ \N{MINUS SIGN} C₁))² / p",
    "covariance_distance": "tr((C₂ \N{MINUS SIGN} C₁)²) / p",
    "tau": "τ",
}
_TOTAL = "In per cent, with classes weighted by their shares, ± one standard error over trials."


def tables(found: Findings) -> list[TextTable]:
    made = [
        _limits(found),
        _best(found),
        _lssvm(found),
        _recorded(found),
        _classifiers(found),
        _gaps(found),
        _statistics(found),
    ]
    return [table for table in made if table is not None]


def _error(row: TableRow) -> str:
    return TYPESET.estimate(100 * row["simulated"], 100 * row["se"])


def _saved(row: TableRow) -> str:
    return f"save {times(row['kernel_control_gain'])}" if row["kernel_controlled"] else "not used"


def _trials(row: TableRow) -> str:
    return f"{row['trials']:,}"


def _best(found: Findings) -> TextTable | None:
    if (best := found.best) is None or best["trials"].size == 1:
        return None
    names, trials = setting_names(best), best["trials"]
    tied = best[result_name("tied", best)].values.reshape(-1, len(names))

    def winner(row: TableRow) -> str:
        dims = (dim for dim in ("kernel", "gamma") if dim in best.dims)
        return clipped(described({dim: row[result_name(f"best_{dim}", best)] for dim in dims}))

    def ties(row: TableRow) -> str:
        return listed([x for x in compress(names, tied[row["_point"]]) if x != winner(row)])

    return tabulate(
        "The best kernel and gamma",
        f"{_TOTAL} A tie is a setting that a paired test at 5% cannot tell from the best.",
        best.drop_dims(["kernel", "gamma"], errors="ignore").assign(
            _point=trials.copy(data=np.arange(trials.size).reshape(trials.shape))
        ),
        trials > 0,
        {"least error": _error, "with": winner, "ties": ties},
    )


def _lssvm(found: Findings) -> TextTable | None:
    if (errors := found.errors.get("kernel")) is None:
        return None
    columns: Columns = {
        "simulated": _error,
        THEORY_NAMES["asymptotic"]: lambda row: TYPESET.number(100 * row["theory_asymptotic"]),
        THEORY_NAMES["refined"]: lambda row: TYPESET.number(100 * row["theory_refined"]),
        "trials": _trials,
    }
    if found.controls and errors["kernel_controlled"].any():
        columns["controls"] = _saved
    shown = (errors["trials"] > 0) | errors["theory_asymptotic"].notnull()
    note = f"{_TOTAL} The threshold is g = c₂ \N{MINUS SIGN} c₁."
    return tabulate("Error rates of the LS-SVM", note, errors, shown, columns)


def _recorded(found: Findings) -> TextTable | None:
    if not recorded_names(found.ds):
        return None
    means = recorded_means(found.ds)
    cells = means.sel(quantity="error", drop=True)
    return tabulate(
        "Recorded statistics of the LS-SVM",
        "Plain means over trials, with classes weighted by their shares, ± one standard error.",
        cells,
        cells["trials"] > 0,
        {**recorded_columns(means, TYPESET), "trials": _trials},
    )


def _classifiers(found: Findings) -> TextTable | None:
    if (errors := found.errors.get("classifier")) is None:
        return None
    columns: Columns = {"simulated": _error}
    note = _TOTAL
    if errors["theory"].notnull().any():
        columns["SVM's theory"] = lambda row: TYPESET.number(100 * row["theory"])
        note += " The SVM's theory is tested by simulation and not proved."
    columns["trials"] = _trials
    if found.unconverged.any():
        errors = errors.assign(_unconverged=found.unconverged)
        columns["fits not converged"] = lambda row: f"{row['_unconverged']:,}"
    return tabulate("Error rates of the classifiers", note, errors, errors["trials"] > 0, columns)


def _gaps(found: Findings) -> TextTable | None:
    if not found.gaps:
        return None
    gaps = found.gaps[found.theory]
    values = xr.Dataset(
        {
            f"{name} {quantity}": gaps[name].sel(quantity=quantity, drop=True)
            for name in ("gap", "gap_se")
            for quantity in QUANTITIES
        }
    )

    def gap(row: TableRow, quantity: str, scale: float, form: str) -> str:
        return TYPESET.estimate(
            scale * row[f"gap {quantity}"], scale * row[f"gap_se {quantity}"], form
        )

    columns: Columns = {
        "mean (sd)": lambda row: gap(row, "h_mean", 1, "+.3f"),
        "variance (%)": lambda row: gap(row, "var", 100, "+.1f"),
        "error (points)": lambda row: gap(row, "error", 100, "+.2f"),
    }
    return tabulate(
        f"Gaps to the {THEORY_NAMES[found.theory]}, by class",
        "Simulation less theory, ± one standard error. The mean of g is measured in predicted "
        "standard deviations, and its variance against the predicted one.",
        values,
        values["gap h_mean"].notnull(),
        columns,
    )


def _limits(found: Findings) -> TextTable | None:
    if (fits := found.limits) is None:
        return None
    is_precise = found.controls and bool(fits["kernel_controlled"].any())
    form = "+.5f" if is_precise else "+.4f"

    def rate(row: TableRow) -> str:
        if math.isnan(row["rate"]):
            return "not identifiable"
        best, low, high = (TYPESET.number(row[name]) for name in ("rate", "rate_low", "rate_high"))
        return f"{best} [{low}, {high}]"

    columns: Columns = {
        "limit": lambda row: TYPESET.estimate(row["limit"], row["_uncertainty"], form),
        "consistent with 0": lambda row: "yes" if row["consistent"] else "NO",
        "χ² / dof": lambda row: (
            f"{TYPESET.number(row['chi2'], '.1f')} / {row['dof']:.0f}"
            if row["dof"]
            else TYPESET.missing
        ),
        "rate [95%]": rate,
    }
    curve = "L + a/√n + b/n"
    if is_precise:
        columns["degree"] = lambda row: f"{row['theory_fit_degree']:.0f}"
        curve = "a polynomial L + a/√n + b/n + … in 1/√n"
    fits = fits.assign_coords(quantity=[QUANTITY_NAMES[q] for q in fits["quantity"].values])
    return tabulate(
        f"Limits of the gaps to the {THEORY_NAMES[found.theory]}",
        f"Each gap is fitted with {curve}, and L is given ± its uncertainty: "
        "its standard error together with the error of stopping at the last term. "
        "The rate is the r for which the gap falls like 1/nʳ over the largest sizes.",
        fits.assign(_uncertainty=limit_uncertainty(fits)),
        fits["limit"].notnull(),
        columns,
    )


def _statistics(found: Findings) -> TextTable | None:
    ds = found.ds.reset_coords("tau")
    names = [name for name in _STATISTICS if name in ds]

    def column(name: str) -> Columns:
        return {_STATISTICS[name]: lambda row: TYPESET.number(row[name], ".4g")}

    return tabulate(
        "How the classes differ",
        "The three terms that drive the theorem, as in the slides' table, and the point about "
        "which it expands the kernel. Only the first is a difference in means.",
        ds[names],
        ds["tau"].notnull(),
        {heading: text for name in names for heading, text in column(name).items()},
    )
