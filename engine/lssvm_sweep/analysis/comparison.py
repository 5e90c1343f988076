"""Simulation beside theory, class by class."""

from functools import partial

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.controls import (
    Averaging,
    PerTrial,
    as_share,
    check_controls,
    control_inputs,
    warn_if_off_centre,
    with_controls,
)
from lssvm_sweep.analysis.labelling import labelled
from lssvm_sweep.analysis.selections import prepared, variable
from lssvm_sweep.analysis.streaming import Variables, along_quantity, by_points, over_trials
from lssvm_sweep.analysis.theories import (
    CAVEAT,
    QUANTITIES,
    Theory,
    TheoryLike,
    prediction,
    with_theory,
)
from lssvm_sweep.trials.block import DONE


def compare(
    ds: xr.Dataset, theory: TheoryLike = "asymptotic", *, controls: bool = False
) -> xr.Dataset:
    """Set the mean of h, its variance and the error at g = c2 - c1 beside their predictions.

    Parameters
    ----------
    ds
        A store's Dataset, or any selection of it.
    theory
        "asymptotic" for the theorem, "refined", or your own: a Dataset with any of `h_mean`, `var`
        and `error`, which is matched to the cells by label and broadcast over them.
    controls
        Whether to sharpen the estimates with control variates, in the cells that have them.

    Returns
    -------
    xarray.Dataset
        `simulated`, `se`, `theory`, `gap`, `gap_se` and `trials`, each (point..., kernel, gamma,
        cls, quantity), with `quantity` = ["h_mean", "var", "error"]. Add the coordinate `offset`
        to the first for E_a. The gaps are (simulated - E_a)/sqrt(Var_a), simulated/Var_a - 1 and
        simulated - theory; they are NaN where Var_a is 0. With `controls` there are also
        `kernel_controlled`, which is False where the estimate is the plain one,
        `kernel_control_gain`, `kernel_control_off_centre`, and `dof` for Student's t.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> ds = ls.run("kernel-table", quiet=True).sel(kernel="gaussian(sigma2=1)")
    >>> gap = ls.compare(ds, "refined", controls=True)["gap"]
    >>> bool(abs(gap.sel(quantity="var")).max() < 0.01)
    True
    """
    check_controls(controls)
    ds, theory = with_theory(prepared(ds), theory)
    inputs = {name: variable(ds, name) for name in ("h_mean", "h_var", "error", "status", "n_test")}
    if controls:
        inputs |= control_inputs(ds)
    estimator = partial(with_controls, of_both_classes=False) if controls else over_trials
    result = dict(by_points(inputs, partial(_simulated, estimator)))
    predicted, unit = _theory_and_unit(ds, theory, result["simulated"])
    result["theory"] = predicted
    result["gap"] = (result["simulated"] - predicted) / unit
    result["gap_se"] = result["se"] / unit
    ds = ds.assign_coords(quantity=list(QUANTITIES))
    comparison = labelled(result, ds, theory=theory, caveat=CAVEAT)
    warn_if_off_centre(comparison)
    return comparison


def forecast_gaps(ds: xr.Dataset, theory: Theory) -> xr.DataArray:
    """The gaps of `compare`, were the simulation to match the refined theory exactly."""
    ds = prepared(ds).assign_coords(quantity=list(QUANTITIES))
    refined = _stacked(ds, "refined") if "refined_var" in ds else np.nan * _stacked(ds, theory)
    predicted, unit = _theory_and_unit(ds, theory, refined)
    return labelled({"gap": (refined - predicted) / unit}, ds)["gap"]


def _stacked(ds: xr.Dataset, theory: Theory) -> xr.Variable:
    predicted = prediction(ds, theory)
    return xr.Variable.concat([predicted[name] for name in QUANTITIES], "quantity")


def _theory_and_unit(
    ds: xr.Dataset, theory: Theory, observed: xr.Variable
) -> tuple[xr.Variable, xr.Variable]:
    """Raw gaps shrink like 1/n even for a wrong theory, so each is measured in its own unit.

    That comes from the predicted variance, or the `observed` one if a user's theory has none.
    """
    predicted = _stacked(ds, theory)
    var = predicted.isel(quantity=QUANTITIES.index("var"))
    if theory == "own":
        var = var.where(var.notnull(), observed.isel(quantity=QUANTITIES.index("var")))
    var = var.where(var > 0)
    units = (var**0.5, var, xr.ones_like(var).where(var.notnull()))
    return predicted, xr.Variable.concat(units, "quantity")


def _simulated(estimator: Averaging, inputs: Variables) -> Variables:
    def without(*names: str) -> Variables:
        return {name: values for name, values in inputs.items() if name not in names}

    def finished(name: str) -> PerTrial:
        return lambda part: part[name].where(part["status"] == DONE)

    mean = estimator(without("h_var", "error"), finished("h_mean"))
    var = estimator({**without("error"), **_about_the_mean(mean)}, _total_variance)
    error = as_share(estimator(without("h_mean", "h_var"), finished("error")))
    return along_quantity([mean, var, error])


def _about_the_mean(mean: Variables) -> Variables:
    """Squares about an estimated mean fall short by its variance, which these terms put back."""
    T = mean["trials"].where(mean["trials"] > 1)
    controlled = mean.get("kernel_controlled", xr.zeros_like(T, bool))
    return {
        "centre": mean["simulated"],
        "stretch": (T / (T - 1)).where(~controlled, 1.0),
        "shortfall": (mean["se"] ** 2).where(controlled, 0.0),
    }


def _total_variance(part: Variables) -> xr.Variable:
    """A trial's share of Var_a, which is over test points and training sets alike."""
    n_test = part["n_test"]
    within = (part["h_var"] * ((n_test - 1) / n_test)).where(n_test > 1, 0.0)
    between = (part["h_mean"] - part["centre"]) ** 2 * part["stretch"] + part["shortfall"]
    return (within + between).where(part["status"] == DONE)
