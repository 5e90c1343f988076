"""A learner with a threshold and class weights: its mistakes in each trial, and in theory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.scores import kept_trials, share_above
from lssvm_sweep.analysis.selections import check_choice, load, tables_of, variable
from lssvm_sweep.analysis.streaming import Variables
from lssvm_sweep.analysis.theories import Theory, law_of, prediction
from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError
from lssvm_sweep.store.variables import CLASSIFIERS
from lssvm_sweep.theory.law import Law
from lssvm_sweep.trials.block import DONE

Threshold = Literal["offset", "optimal"] | float | Sequence[float] | Floats
Weights = Literal["prior", "balanced"]
Source = Literal["error", "error_at_zero", "scores"]
"""Where the store holds the LS-SVM's mistakes: counted at two thresholds, or as scores."""

MAX_THRESHOLDS = 10_000

_IS_CLASS_1 = xr.Variable("cls", [True, False])
_SCAN_STEP = 0.25
_SCAN = np.arange(-8, 8.1, _SCAN_STEP)
"""The normal scores, within each class, at which the search for a best threshold starts."""
_HALVINGS = 24


@dataclass(frozen=True, eq=False)
class Rule:
    """How errors are counted and predicted."""

    threshold: Literal["offset", "optimal", "given"]
    weights: Weights
    theory: Theory
    g: xr.Variable | None = None
    """() or (threshold): the values given."""

    @classmethod
    def checked(cls, threshold: Threshold, weights: Weights, theory: Theory) -> Self:
        check_choice("weights", weights, get_args(Weights))
        if isinstance(threshold, str):
            check_choice("threshold", threshold, ("offset", "optimal"))
            return cls(threshold, weights, theory)  # type: ignore[arg-type]
        try:
            g = np.asarray(threshold, dtype=float)
        except (TypeError, ValueError):
            g = np.array(np.nan)
        if g.ndim > 1 or not 0 < g.size <= MAX_THRESHOLDS or np.isnan(g).any():
            raise InputError(
                'threshold: expected "offset", "optimal", a value of g, '
                f"or a list of 1 to {MAX_THRESHOLDS:,} values"
            )
        return cls("given", weights, theory, xr.Variable(["threshold"] * g.ndim, g))

    def weight(self, ds: xr.Dataset) -> xr.Variable:
        """(..., cls)"""
        if self.weights == "balanced":
            return xr.Variable("cls", [0.5, 0.5])
        return (1 + variable(ds, "offset") * xr.Variable("cls", [-1, 1])) / 2

    def cut(self, ds: xr.Dataset) -> xr.Variable:
        """The threshold as a value of h."""
        if self.threshold == "optimal":
            classes = (*law_of(_both_classes(ds), self.theory), self.weight(ds))
            return xr.apply_ufunc(best_cut, *classes, input_core_dims=[["cls"]] * 4)
        if self.g is None:
            return xr.Variable((), 0.0)
        # A value that differs from the offset by rounding alone could lie beyond every h.
        offset = variable(ds, "offset")
        return (self.g - offset).where(abs(self.g - offset) > 1e-13 * abs(offset), 0.0)


@dataclass(frozen=True, eq=False)
class Decision:
    ds: xr.Dataset
    """With both classes, in order."""
    weight: xr.Variable
    """(..., cls)"""
    predicted: xr.Variable
    """The theory's total error."""
    cut: xr.Variable | None
    """The value of h above which the LS-SVM predicts class 2; None for a classifier."""

    def is_known_from(self, source: Source) -> xr.Variable:
        """The cells and thresholds for which `source` will do."""
        if self.cut is None or source == "scores":
            return xr.Variable((), True)
        return self.cut == (0 if source == "error" else -variable(self.ds, "offset"))

    def inputs(self, source: Source) -> Variables:
        """What `trial_error` needs, over the same trials for any decision of one selection."""
        ds = kept_trials(self.ds) if source == "scores" else self.ds
        if self.cut is None:
            inputs = {name: variable(ds, f"classifier_{name}") for name in ("error", "status")}
        elif source == "scores":
            inputs = {name: variable(ds, name) for name in ("scores", "h_mean", "h_var", "status")}
            inputs["cut"] = self.cut
        else:
            inputs = {"error": variable(ds, source), "status": variable(ds, "status")}
        return {**inputs, "weight": self.weight}


def trial_error(part: Variables) -> xr.Variable:
    """Each trial's total error. The classes share a training set, so they are joined here."""
    if "scores" in part:
        above = share_above(part)
        error = above.where(_IS_CLASS_1, 1 - above)
    else:
        error = part["error"]
    one, two = (error.isel(cls=a) * part["weight"].isel(cls=a) for a in (0, 1))
    return (one + two).where(part["status"] == DONE)


def classifier_decision(ds: xr.Dataset, rule: Rule) -> Decision:
    """Only the SVM has a theory, and an older store gains that at its next run."""
    if CLASSIFIERS not in tables_of(ds):
        raise InputError("this store has no classifiers; list some under grid.classifier")
    ds, name = _both_classes(ds), "classifier_theory_error"
    weight, predicted = rule.weight(ds), xr.Variable((), np.nan)
    if name in ds:
        predicted = (load({name: variable(ds, name)})[name] * weight).sum("cls", skipna=False)
    return Decision(ds, weight, predicted, None)


def lssvm_decision(ds: xr.Dataset, rule: Rule, cut: xr.Variable) -> Decision:
    ds = _both_classes(ds)
    weight, predicted = rule.weight(ds), prediction(ds, rule.theory)
    classes = (*law_of(ds, rule.theory), weight)
    by_law = xr.apply_ufunc(total_error, *classes, cut, input_core_dims=[["cls"]] * 4 + [[]])
    stored = (predicted["error"] * weight).sum("cls", skipna=False)
    return Decision(ds, weight, by_law.where(cut != 0, stored), cut)


def _both_classes(ds: xr.Dataset) -> xr.Dataset:
    if ds.sizes.get("cls") != 2 or set(ds["cls"].values) != {1, 2}:
        raise InputError(
            "a total error rate needs both classes, so do not select `cls`; "
            "compare gives the LS-SVM's error class by class"
        )
    return ds if ds["cls"].values[0] == 1 else ds.sel(cls=[1, 2])


def total_error(
    h_mean: Floats, var: Floats, skewness: Floats, weight: Floats, cut: Floats
) -> Floats:
    """(..., cls) four times and (...) give (...): the error when h > cut predicts class 2."""
    return (weight * Law(h_mean, var, skewness).error(cut)).sum(-1)


def best_cut(h_mean: Floats, var: Floats, skewness: Floats, weight: Floats) -> Floats:
    """(..., cls) four times give (...): the value of h with the least `total_error`.

    It is infinite where always naming one class is best, and NaN where a variance is 0.
    """
    h_mean, var, skewness, weight = np.broadcast_arrays(h_mean, var, skewness, weight)
    cut = _best_normal_cut(h_mean, var, weight)
    if (skewed := skewness.any(axis=-1) & ~np.isnan(cut)).any():
        law = Law(h_mean[skewed], var[skewed], skewness[skewed])
        cut[skewed] = _best_skewed_cut(law, weight[skewed])
    return cut


def _best_skewed_cut(law: Law, weight: Floats) -> Floats:
    """Skewed densities may cross several times, so scan each class's quantiles and close in."""

    def error(cuts: Floats) -> Floats:
        """(..., cell) gives (..., cell)."""
        return (weight * law.error(cuts)).sum(-1)

    # One search runs along each class's scores: z and least are (cls, cell).
    z, least = np.zeros(weight.T.shape), np.full(weight.T.shape, np.inf)

    def attempt(scores: Floats) -> None:
        found = error(law.quantile(scores.T).T)
        z[found < least] = scores[found < least]
        np.fmin(least, found, out=least)

    for score in _SCAN:
        attempt(np.full_like(z, score))
    for step in _SCAN_STEP / 2 ** np.arange(1, _HALVINGS):
        for scores in (z - step, z + step):
            attempt(scores)
    infinity, found = np.full(len(weight), np.inf), law.quantile(z.T).T
    # Where the classes are too far apart for any error, the middle is as good, and is taken.
    cuts = np.stack([infinity, -infinity, law.mean.mean(axis=-1), *found])
    return np.take_along_axis(cuts, error(cuts).argmin(0, keepdims=True), 0)[0]


def _best_normal_cut(h_mean: Floats, var: Floats, weight: Floats) -> Floats:
    var = np.where(var > 0, var, np.nan)
    sd1 = np.sqrt(var[..., 0])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # The weighted densities cross where u^2 - r (u - d)^2 = odds, in class 1's standard units.
        d = (h_mean[..., 1] - h_mean[..., 0]) / sd1
        r = var[..., 0] / var[..., 1]
        odds = 2 * np.log(weight[..., 0] / weight[..., 1]) - np.log(r)
        # The roots in the form that survives equal variances, where one goes to infinity.
        q = -(r * d + np.copysign(np.sqrt(r * d**2 + (1 - r) * odds), d))
        roots = h_mean[..., 0] + sd1 * np.stack([-(r * d**2 + odds) / q, q / (1 - r)])
    infinity = np.full(d.shape, np.inf)
    cuts = np.stack([infinity, -infinity, *roots])
    errors = total_error(h_mean, var, np.zeros(2), weight, cuts)
    best = np.where(np.isnan(errors), np.inf, errors).argmin(0, keepdims=True)
    return np.where(np.isnan(errors[0]), np.nan, np.take_along_axis(cuts, best, 0)[0])
