"""Simulation beside theory, class by class."""

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.selections import labelled, prepared, variable
from lssvm_sweep.analysis.streaming import Variables, along_quantity, by_points, over_trials
from lssvm_sweep.analysis.theories import CAVEAT, QUANTITIES, Theory, prediction
from lssvm_sweep.trials.block import DONE


def compare(ds: xr.Dataset, theory: Theory = "asymptotic") -> xr.Dataset:
    """The mean of h, its variance and the error at g = c2 - c1, simulated and predicted.

    Returns `simulated`, `se`, `theory`, `gap`, `gap_se` and `trials`, each
    (point..., kernel, gamma, cls, quantity), with `quantity` = ["h_mean", "var", "error"].
    Add the coordinate `offset` to the first for E_a. The gaps are (simulated - E_a)/sqrt(Var_a),
    simulated/Var_a - 1 and simulated - theory; they are NaN where Var_a is 0.
    """
    ds = prepared(ds)
    inputs = {name: variable(ds, name) for name in ("h_mean", "h_var", "error", "status", "n_test")}
    predicted, unit = _theory_and_unit(ds, theory)
    result = {**by_points(inputs, _simulated), "theory": predicted}
    result["gap"] = (result["simulated"] - predicted) / unit
    result["gap_se"] = result["se"] / unit
    ds = ds.assign_coords(quantity=list(QUANTITIES))
    return labelled(result, ds, theory=theory, caveat=CAVEAT)


def forecast_gaps(ds: xr.Dataset, theory: Theory) -> xr.DataArray:
    """The gaps of `compare`, were the simulation to match the refined theory exactly."""
    ds = prepared(ds).assign_coords(quantity=list(QUANTITIES))
    predicted, unit = _theory_and_unit(ds, theory)
    refined = _theory_and_unit(ds, "refined")[0] if "refined_var" in ds else np.nan
    return labelled({"gap": (refined - predicted) / unit}, ds)["gap"]


def _theory_and_unit(ds: xr.Dataset, theory: Theory) -> tuple[xr.Variable, xr.Variable]:
    """Raw gaps shrink like 1/n even for a wrong theory, so each is measured in its own unit."""
    predicted = prediction(ds, theory)
    var = predicted["var"].where(predicted["var"] > 0)
    units = (var**0.5, var, xr.ones_like(var).where(var.notnull()))
    values = [predicted[name] for name in QUANTITIES]
    return xr.Variable.concat(values, "quantity"), xr.Variable.concat(units, "quantity")


def _simulated(inputs: Variables) -> Variables:
    def finished(name: str) -> Variables:
        return over_trials(
            {name: inputs[name], "status": inputs["status"]},
            lambda part: part[name].where(part["status"] == DONE),
        )

    mean = finished("h_mean")
    moments = {name: values for name, values in inputs.items() if name != "error"}
    var = over_trials({**moments, "m": mean["simulated"], "T": mean["trials"]}, _total_variance)
    return along_quantity([mean, var, finished("error")])


def _total_variance(part: Variables) -> xr.Variable:
    """A trial's share of Var_a, which is over test points and training sets alike."""
    n_test, T = part["n_test"], part["T"].where(part["T"] > 1)
    within = (part["h_var"] * ((n_test - 1) / n_test)).where(n_test > 1, 0.0)
    between = (part["h_mean"] - part["m"]) ** 2 * (T / (T - 1))
    return (within + between).where(part["status"] == DONE)
