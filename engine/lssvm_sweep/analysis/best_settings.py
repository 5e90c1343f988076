"""The setting with the least error, and those that a paired test cannot tell from it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from lssvm_sweep.analysis.decision_rules import (
    Rule,
    Weights,
    classifier_decision,
    lssvm_decision,
    trial_error,
)
from lssvm_sweep.analysis.labelling import labelled
from lssvm_sweep.analysis.selections import check_choice, has_only_classifiers, point_axes, prepared
from lssvm_sweep.analysis.streaming import Variables, by_points, over_trials
from lssvm_sweep.errors import InputError

_LEVEL = 0.05
"""Of the two-sided tests of all the other settings together, by Bonferroni's bound."""


def best(
    ds: xr.Dataset, over: str | Sequence[str] | None = None, *, weights: Weights = "prior"
) -> xr.Dataset:
    """Find the setting with the least total error, and those that tie with it.

    A setting ties unless a paired t-test over the trials tells it from the best. The tests of one
    search share a level of 5%. The least error was picked on its own test points, so it is a
    little too low as an estimate.

    Parameters
    ----------
    ds
        A store's Dataset, or any selection of it that keeps both classes.
    over
        The axes to search: "kernel", "gamma", "classifier" or any axis of the points. The
        default is the kernel and gamma or, in a store without the LS-SVM, the classifier.
    weights
        "prior" or "balanced", as in `error_rate`.

    Returns
    -------
    xarray.Dataset
        Along the axes that are left it has the least error as `simulated`, with `se` and `trials`,
        and its setting as `best_kernel`, `best_gamma` and so on. Along all the axes it has
        `excess`, the paired error less the best's, with `excess_se`, and `tied`, which is true for
        the best too. If a parameter has one of these names, the result's gets a `_` in front.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> found = ls.best(ls.run("kernel-table", quiet=True), over="kernel")
    >>> found["best_kernel"].item()
    'matched(sigma2=1,flip=none)'
    """
    ds, rule = prepared(ds), Rule.checked("offset", weights, "asymptotic")
    if over is None:
        over = ["classifier"] if has_only_classifiers(ds) else ["kernel", "gamma"]
    axes = [over] if isinstance(over, str) else list(dict.fromkeys(over))
    if "classifier" in axes or has_only_classifiers(ds):
        decision, known = classifier_decision(ds, rule), ["classifier"]
    else:
        decision, known = lssvm_decision(ds, rule, rule.cut(ds)), ["kernel", "gamma"]
    for axis in axes:
        check_choice("over", axis, [*known, *point_axes(ds)])
    dims = [axis for axis in axes if axis in ds.dims]
    if not dims or not all(ds.sizes[dim] for dim in dims):
        raise InputError("over: the selection leaves nothing to choose from along these axes")

    inputs = decision.inputs("error")
    if set(dims) <= set(known):
        found = by_points(inputs, lambda points: _search(points, dims))
    else:
        found = _search(inputs, dims)
    sizes = [ds.sizes[dim] for dim in dims]
    positions = np.unravel_index(found["position"].values, sizes)
    added = {}
    for dim, position in zip(dims, positions, strict=True):
        labels = found["position"].copy(data=ds[dim].values[position])
        labels = labels.astype(object) if dim in ("kernel", "classifier") else labels
        added[f"best_{dim}"] = labels.where(found["trials"] > 0)
    added |= {name: found[name] for name in ("excess", "excess_se", "tied")}
    added = {result_name(name, ds): values for name, values in added.items()}
    every = labelled({"simulated": found["excess"]}, ds)
    order = every["simulated"].dims
    added = {name: x.transpose(*order, missing_dims="ignore") for name, x in added.items()}
    return labelled(found, ds, weights=weights).assign(added).assign_coords(every.coords)


def result_name(name: str, ds: xr.Dataset) -> str:
    """Return the name that a result of `best` has beside the parameters of `ds`."""
    return f"_{name}" if name in ds.coords else name


def _search(inputs: Variables, dims: Sequence[str]) -> Variables:
    """Two passes over the trials: one finds the best, and one pairs the others with it."""
    errors = over_trials(inputs, trial_error)
    means = errors["simulated"].stack(_setting=dims)
    position = means.fillna(np.inf).argmin("_setting")
    assert isinstance(position, xr.Variable)
    sizes = [errors["simulated"].sizes[dim] for dim in dims]
    is_best = position == xr.Variable(dims, np.arange(np.prod(sizes)).reshape(sizes))

    def of_the_best(values: xr.Variable) -> xr.Variable:
        return values.where(is_best, 0).sum(dims, skipna=False)

    def excess(part: Variables) -> xr.Variable:
        error = trial_error(part)
        return error - of_the_best(error)

    paired = over_trials(inputs, excess)
    rivals = np.maximum(means.count("_setting") - 1, 1)
    margin = paired["se"] * xr.apply_ufunc(stdtrit, paired["trials"] - 1.0, 1 - _LEVEL / 2 / rivals)
    return {
        **{name: of_the_best(values) for name, values in errors.items()},
        "position": position,
        "excess": paired["simulated"],
        "excess_se": paired["se"],
        "tied": (errors["trials"] > 0) & ~(paired["simulated"] > margin),
    }
