"""Total error rates at any threshold, and paired differences between them."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, get_args

import xarray as xr

from lssvm_sweep import units
from lssvm_sweep.analysis.controls import (
    as_share,
    check_controls,
    control_inputs,
    warn_if_off_centre,
    with_controls,
)
from lssvm_sweep.analysis.decision_rules import (
    Decision,
    Rule,
    Source,
    Threshold,
    Weights,
    classifier_decision,
    lssvm_decision,
    trial_error,
)
from lssvm_sweep.analysis.labelling import labelled
from lssvm_sweep.analysis.scores import kept_trials
from lssvm_sweep.analysis.selections import (
    check_choice,
    has_only_classifiers,
    load,
    pick,
    prepared,
    variable,
)
from lssvm_sweep.analysis.streaming import Variables, by_points, over_trials
from lssvm_sweep.analysis.theories import CAVEAT, Theory, TheoryLike, with_theory
from lssvm_sweep.analysis.twins import twin_pairs
from lssvm_sweep.errors import InputError, located
from lssvm_sweep.trials.block import DONE


def error_rate(
    ds: xr.Dataset,
    threshold: Threshold = "offset",
    weights: Weights = "prior",
    *,
    of: Literal["lssvm", "classifier"] | None = None,
    theory: TheoryLike = "asymptotic",
    controls: bool = False,
) -> xr.Dataset:
    """Estimate the total error rate, beside its prediction.

    Parameters
    ----------
    ds
        A store's Dataset, or any selection of it that keeps both classes.
    threshold
        "offset" (g = c2 - c1), "optimal" (the theory's best), a value of g, or a list of values.
        Errors are counted in every trial at the offset and at 0; elsewhere they come from the
        trials that kept their scores.
    weights
        The classes' weights: "prior" (c1, c2) or "balanced".
    of
        "lssvm", the default in a store that has it, or "classifier". Of the classifiers, only
        the SVM has a theory.
    theory
        "asymptotic" for the theorem, "refined", or your own, as in `compare`.
    controls
        Whether to sharpen the LS-SVM's rates with control variates, as in `compare`.

    Returns
    -------
    xarray.Dataset
        `simulated`, `se`, `theory` and `trials`, each (point..., kernel, gamma) or (point...,
        classifier), and with `controls` the variables that `compare` adds. Except at the offset,
        the coordinate `threshold` holds g; for a list it is a dimension.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> ds = ls.run("kernel-table", quiet=True)
    >>> error = ls.error_rate(ds.sel(kernel="gaussian(sigma2=1)"))
    >>> round(error["simulated"].item(), 3), round(error["theory"].item(), 3)
    (0.087, 0.086)
    """
    check_controls(controls)
    ds = prepared(ds)
    if of is None:
        of = "classifier" if has_only_classifiers(ds) else "lssvm"
    check_choice("of", of, ("lssvm", "classifier"))
    ds, theory = with_theory(ds, theory, of)
    rule = Rule.checked(threshold, weights, theory)
    if of == "classifier":
        return _result({+1: classifier_decision(ds, rule)}, ds, rule, controls)
    cut = rule.cut(ds)
    result = _result({+1: lssvm_decision(ds, rule, cut)}, ds, rule, controls)
    warn_if_off_centre(result)
    if rule.threshold == "optimal":
        return result.assign_coords(threshold=cut + variable(ds, "offset"))
    return result


def difference(
    ds: xr.Dataset,
    a: Mapping[str, Any],
    b: Mapping[str, Any],
    threshold: Threshold = "offset",
    weights: Weights = "prior",
    *,
    theory: TheoryLike = "asymptotic",
) -> xr.Dataset:
    """Estimate the total error of `a` less that of `b`, inside each trial that both have finished.

    Parameters
    ----------
    ds
        A store's Dataset, or any selection of it that keeps both classes.
    a, b
        Labels, such as {"gamma": 1}, {"sigma2": 4} or {"classifier": "svm(C=1)"}.
    threshold, weights, theory
        As in `error_rate`. The threshold applies to the LS-SVM alone.

    Returns
    -------
    xarray.Dataset
        `simulated`, `se`, `theory` and `trials`, over the dimensions that either side leaves.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> ds = ls.run("kernel-table", quiet=True)
    >>> round(ls.difference(ds, {"flip": "f2"}, {"flip": "none"})["simulated"].item(), 2)
    0.25
    """
    ds, theory = with_theory(prepared(ds), theory, of=None)
    rule = Rule.checked(threshold, weights, theory)
    decisions = {}
    for sign, name, labels in ((+1, "a", a), (-1, "b", b)):
        with located(name):
            side, names_classifier = pick(ds, labels)
        if names_classifier or has_only_classifiers(ds):
            decisions[sign] = classifier_decision(side, rule)
        else:
            decisions[sign] = lssvm_decision(side, rule, rule.cut(side))
    if count := twin_pairs(decisions[+1].ds, decisions[-1].ds):
        warnings.warn(
            f"a and b round to the same n, p and n1 at {units.count(count, 'point')}. There they "
            "have the very same draws, so the difference shows no effect of ratio or c1",
            stacklevel=2,
        )
    return _result(decisions, ds, rule)


def error_curve(
    ds: xr.Dataset,
    h: xr.DataArray,
    weights: Weights = "prior",
    theory: Theory = "asymptotic",
    controls: bool = False,
) -> xr.Dataset:
    """`error_rate` at many thresholds, given as values of h so that they keep their digits.

    `h` is (threshold), or has any of the cells' dimensions too; its labels are not read.
    All come from the kept scores, so the curve has no kink where a count is stored.
    The result is (point..., kernel, gamma, threshold), with `h` as a coordinate.
    """
    ds = prepared(ds)
    decision = lssvm_decision(ds, Rule.checked("offset", weights, theory), h.variable)
    result = {**_signed_sum({+1: decision}, "scores", controls), "theory": decision.predicted}
    curve = labelled(result, ds, weights=weights, theory=theory, caveat=CAVEAT)
    return curve.assign_coords(h=h.variable)


def optimal_h(
    ds: xr.Dataset, weights: Weights = "prior", theory: Theory = "asymptotic"
) -> xr.DataArray:
    """(point..., kernel, gamma): the theory's best threshold as a value of h; maybe inf or NaN."""
    ds = prepared(ds)
    cut = Rule.checked("optimal", weights, theory).cut(ds)
    return labelled({"theory": cut}, ds)["theory"].assign_attrs(long_name="optimal threshold on h")


def unconverged_fits(ds: xr.Dataset) -> xr.DataArray:
    """(point..., classifier): the fits that stopped short, and count in the error all the same."""
    stopped = (ds["classifier_status"] == DONE) & (ds["classifier_converged"] == 0)
    return load(stopped.sum("trial"))


def _result(
    decisions: Mapping[int, Decision], ds: xr.Dataset, rule: Rule, controls: bool = False
) -> xr.Dataset:
    """The sum of sign * error, each cell from the first source that has it."""
    attrs: dict[str, str] = {"weights": rule.weights}
    if any(decision.cut is not None for decision in decisions.values()):
        attrs |= {"theory": rule.theory, "caveat": CAVEAT}
    elif rule.threshold != "offset":
        raise InputError("threshold: only the LS-SVM has one; leave it out for classifiers")

    result: Variables = {}
    missing = xr.Variable((), True)
    for source in get_args(Source):
        usable = missing
        for decision in decisions.values():
            usable = usable & decision.is_known_from(source)
        if usable.any() or not usable.size:
            found = _signed_sum(decisions, source, controls)
            result = {
                name: found[name].where(usable, result.get(name, found[name])) for name in found
            }
        if not (missing := missing & ~usable).any():
            break

    predicted = sum(sign * decision.predicted for sign, decision in decisions.items())
    if rule.g is not None:
        ds = ds.assign_coords(threshold=rule.g)
    return labelled({**result, "theory": predicted + xr.zeros_like(result["se"])}, ds, **attrs)


def _signed_sum(decisions: Mapping[int, Decision], source: Source, controls: bool) -> Variables:
    """`controls` is for a single decision: a difference cancels the noise that they would."""
    sides = {sign: decision.inputs(source) for sign, decision in decisions.items()}

    def per_trial(part: Variables) -> xr.Variable:
        first, *rest = (
            sign * trial_error({name: part[f"{sign} {name}"] for name in side})
            for sign, side in sides.items()
        )
        return sum(rest, first)

    inputs = {f"{sign} {name}": side[name] for sign, side in sides.items() for name in side}
    if not controls:
        return by_points(inputs, lambda points: over_trials(points, per_trial))
    (decision,) = decisions.values()
    if decision.cut is not None:
        inputs |= control_inputs(kept_trials(decision.ds) if source == "scores" else decision.ds)
    return as_share(
        by_points(inputs, lambda points: with_controls(points, per_trial, of_both_classes=True))
    )
