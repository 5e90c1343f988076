"""The store's data variables: names, dimensions, types and meanings."""

from dataclasses import dataclass

import numpy as np

from lssvm_sweep.study.grid import Grid


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    """After the point's."""
    long_name: str
    dtype: type = np.float64


@dataclass(frozen=True)
class Table:
    """One kind of cell, the LS-SVM's or the other classifiers', with the variables on it."""

    dims: tuple[str, ...]
    prefix: str
    values: dict[str, Variable]
    """The results of a trial."""
    theory: dict[str, Variable]

    @property
    def error(self) -> str:
        return f"{self.prefix}error"

    @property
    def status(self) -> str:
        return f"{self.prefix}status"

    @property
    def wanted(self) -> str:
        return f"{self.prefix}trials_wanted"

    @property
    def reason(self) -> str:
        return f"{self.prefix}reason"

    @property
    def variables(self) -> dict[str, Variable]:
        return {
            **self.values,
            self.status: Variable((*self.dims, "trial"), "0 not run, 1 done, 2 failed", np.int8),
            self.wanted: Variable(self.dims, "trials asked of the cell", np.int64),
            self.reason: Variable(self.dims, "why a trial failed", str),
            **self.theory,
        }


_CELL = ("kernel", "gamma")
_PER_CLASS = (*_CELL, "trial", "cls")
_PREDICTION = (*_CELL, "cls")
_FIT = ("classifier", "trial")

LSSVM = Table(
    dims=_CELL,
    prefix="",
    values={
        "h_mean": Variable(_PER_CLASS, "mean of h = g - (c2 - c1) over the test points"),
        "h_var": Variable(_PER_CLASS, "variance of h over the test points (ddof 1)"),
        "error": Variable(_PER_CLASS, "share misclassified at g = c2 - c1"),
        "error_at_zero": Variable(_PER_CLASS, "share misclassified at g = 0"),
        "scores": Variable(
            (*_CELL, "kept_trial", "cls", "sample"), "(h - h_mean) / sqrt(h_var)", np.float32
        ),
    },
    theory={
        "theory_h_mean": Variable(_PREDICTION, "the theorem's E_a - (c2 - c1)"),
        "theory_var": Variable(_PREDICTION, "the theorem's Var_a"),
        "theory_error": Variable(_PREDICTION, "the theorem's error at g = c2 - c1"),
        "refined_h_mean": Variable(_PREDICTION, "the refined theory's mean of h"),
        "refined_var": Variable(_PREDICTION, "the refined theory's variance of h"),
        "refined_error": Variable(_PREDICTION, "the refined theory's error at g = c2 - c1"),
        "refined_reason": Variable(_CELL, "why the refined theory is NaN", str),
    },
)
CLASSIFIERS = Table(
    dims=("classifier",),
    prefix="classifier_",
    values={
        "classifier_error": Variable((*_FIT, "cls"), "share misclassified"),
        "classifier_objective": Variable(_FIT, "objective at the fit"),
        "classifier_reconstruction": Variable(_FIT, "reconstruction error |X - XWW'|^2"),
        "classifier_slack": Variable(_FIT, "slack measure sum(xi) / |q|"),
        "classifier_separable": Variable(_FIT, "1 if the reduced training set is separable"),
        "classifier_converged": Variable(_FIT, "1 if the solver converged"),
    },
    theory={},
)
OF_A_POINT = {
    "tau": Variable((), "tau = 2 tr(c1 C1 + c2 C2) / p"),
    "mean_distance": Variable((), "|mu2 - mu1|^2"),
    "trace_gap": Variable((), "(tr(C2 - C1))^2 / p"),
    "covariance_distance": Variable((), "tr((C2 - C1)^2) / p"),
}


def tables(grid: Grid) -> list[Table]:
    """Those that have cells on `grid`."""
    return [table for table in (LSSVM, CLASSIFIERS) if all(grid.shape(table.dims))]
