"""Total error rates at any threshold, and paired differences between them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.decisions import (
    Decision,
    Source,
    Weights,
    classifier_decision,
    lssvm_decision,
    trial_error,
)
from lssvm_sweep.analysis.labels import pick
from lssvm_sweep.analysis.selections import check_choice, labelled, prepared, variable
from lssvm_sweep.analysis.streaming import Variables, by_points, over_trials
from lssvm_sweep.analysis.theories import CAVEAT, Theory
from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError, located

Threshold = Literal["offset", "optimal"] | float | Sequence[float] | Floats

MAX_THRESHOLDS = 10_000


def error_rate(
    ds: xr.Dataset,
    threshold: Threshold = "offset",
    weights: Weights = "prior",
    *,
    of: Literal["lssvm", "classifier"] | None = None,
    theory: Theory = "asymptotic",
) -> xr.Dataset:
    """The total error rate, simulated and predicted.

    `threshold` is "offset" (g = c2 - c1), "optimal" (the theory's best), a value of g, or a list
    of values. Errors are counted in every trial at the offset and at 0; elsewhere they come from
    the trials that kept their scores. `weights` is "prior" (c1, c2) or "balanced".
    `of` is "lssvm", the default in a store that has it, or "classifier", for which `theory` is NaN.

    Returns `simulated`, `se`, `theory` and `trials`, each (point..., kernel, gamma) or
    (point..., classifier). The coordinate `threshold` holds g, and is a dimension for a list.
    """
    ds, threshold = prepared(ds), _checked(threshold)
    if of is not None:
        check_choice("of", of, ("lssvm", "classifier"))
    decision = _decision(
        ds, of == "classifier" if of else _lacks_lssvm(ds), threshold, weights, theory
    )
    result = _result({+1: decision}, ds, threshold, weights, theory)
    if decision.cut is not None and isinstance(threshold, str) and threshold == "optimal":
        return result.assign_coords(threshold=decision.cut + variable(ds, "offset"))
    return result


def difference(
    ds: xr.Dataset,
    a: Mapping[str, Any],
    b: Mapping[str, Any],
    threshold: Threshold = "offset",
    weights: Weights = "prior",
    *,
    theory: Theory = "asymptotic",
) -> xr.Dataset:
    """The total error of `a` less that of `b`, taken inside each trial that both have finished.

    `a` and `b` hold labels, such as {"gamma": 1}, {"sigma2": 4} or {"classifier": "svm(C=1)"}.
    The other arguments are those of `error_rate`; `threshold` applies to the LS-SVM alone.

    Returns `simulated`, `se`, `theory` and `trials`, over the dimensions that either side leaves.
    """
    ds, threshold = prepared(ds), _checked(threshold)
    sides = {}
    for sign, name, labels in ((+1, "a", a), (-1, "b", b)):
        with located(name):
            picked, names_classifier = pick(ds, labels)
        sides[sign] = (picked, names_classifier or _lacks_lssvm(ds))
    has_lssvm = not all(is_classifier for _, is_classifier in sides.values())
    decisions = {
        sign: _decision(
            picked,
            is_classifier,
            "offset" if is_classifier and has_lssvm else threshold,
            weights,
            theory,
        )
        for sign, (picked, is_classifier) in sides.items()
    }
    return _result(decisions, ds, threshold, weights, theory)


def error_curve(
    ds: xr.Dataset, h: xr.DataArray, weights: Weights = "prior", theory: Theory = "asymptotic"
) -> xr.Dataset:
    """`error_rate` at many thresholds, given as values of h so that they keep their digits.

    `h` is (threshold), or has any of the cells' dimensions too; its labels are not read.
    All come from the kept scores, so the curve has no kink where a count is stored.
    The result is (point..., kernel, gamma, threshold), with `h` as a coordinate.
    """
    ds = prepared(ds)
    decision = lssvm_decision(ds, h.variable, weights, theory)
    result = {**_signed_sum({+1: decision}, "scores"), "theory": decision.predicted}
    curve = labelled(result, ds, weights=weights, theory=theory, caveat=CAVEAT)
    return curve.assign_coords(h=h.variable)


def optimal_h(
    ds: xr.Dataset, weights: Weights = "prior", theory: Theory = "asymptotic"
) -> xr.DataArray:
    """(point..., kernel, gamma): the theory's best threshold as a value of h; maybe inf or NaN."""
    ds = prepared(ds)
    cut = lssvm_decision(ds, "optimal", weights, theory).cut
    assert cut is not None
    return labelled({"theory": cut}, ds)["theory"]


def _checked(threshold: Threshold) -> str | xr.Variable:
    """A name, or values of g."""
    if isinstance(threshold, str):
        check_choice("threshold", threshold, ("offset", "optimal"))
        return threshold
    try:
        g = np.asarray(threshold, dtype=float)
    except (TypeError, ValueError):
        g = np.array(np.nan)
    if g.ndim > 1 or not 0 < g.size <= MAX_THRESHOLDS or np.isnan(g).any():
        raise InputError(
            'threshold: expected "offset", "optimal", a value of g, '
            f"or a list of 1 to {MAX_THRESHOLDS:,} values"
        )
    return xr.Variable(["threshold"] * g.ndim, g)


def _lacks_lssvm(ds: xr.Dataset) -> bool:
    return "classifier_status" in ds and "status" not in ds


def _decision(
    ds: xr.Dataset,
    is_classifier: bool,
    threshold: str | xr.Variable,
    weights: Weights,
    theory: Theory,
) -> Decision:
    name = threshold if isinstance(threshold, str) else None
    if is_classifier:
        if name != "offset":
            raise InputError("threshold: only the LS-SVM has one; leave it out for classifiers")
        return classifier_decision(ds, weights, theory)
    if isinstance(threshold, str):
        return lssvm_decision(
            ds, "optimal" if name == "optimal" else xr.Variable((), 0.0), weights, theory
        )
    # A value that differs from the offset by rounding alone could lie beyond every h.
    offset = variable(ds, "offset")
    cut = threshold - offset
    return lssvm_decision(ds, cut.where(abs(cut) > 1e-13 * abs(offset), 0.0), weights, theory)


def _result(
    decisions: Mapping[int, Decision],
    ds: xr.Dataset,
    threshold: str | xr.Variable,
    weights: Weights,
    theory: Theory,
) -> xr.Dataset:
    """The sum of sign * error, each cell from the first source that has it."""
    result: Variables = {}
    missing = xr.Variable((), True)
    for source in get_args(Source):
        usable = missing
        for decision in decisions.values():
            usable = usable & decision.is_known_from(source)
        if usable.any() or not usable.size:
            found = _signed_sum(decisions, source)
            result = {name: found[name].where(usable, result.get(name, 0)) for name in found}
        if not (missing := missing & ~usable).any():
            break
    predicted = sum(sign * decision.predicted for sign, decision in decisions.items())
    attrs: dict[str, str] = {"weights": weights}
    if any(decision.cut is not None for decision in decisions.values()):
        attrs |= {"theory": theory, "caveat": CAVEAT}
    if not isinstance(threshold, str):
        ds = ds.assign_coords(threshold=threshold)
    return labelled({**result, "theory": predicted + xr.zeros_like(result["se"])}, ds, **attrs)


def _signed_sum(decisions: Mapping[int, Decision], source: Source) -> Variables:
    sides = {sign: decision.inputs(source) for sign, decision in decisions.items()}

    def per_trial(part: Variables) -> xr.Variable:
        first, *rest = (
            sign * trial_error({name: part[f"{sign} {name}"] for name in side})
            for sign, side in sides.items()
        )
        return sum(rest, first)

    inputs = {f"{sign} {name}": side[name] for sign, side in sides.items() for name in side}
    return by_points(inputs, lambda points: over_trials(points, per_trial))
