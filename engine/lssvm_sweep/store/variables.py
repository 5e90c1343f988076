"""The variables that trials fill: names, dimensions, types and meanings."""

from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Variable
from lssvm_sweep.study.grid import Grid


@dataclass(frozen=True)
class Table:
    """One kind of cell, the LS-SVM's or the other classifiers', with the variables on it."""

    dims: tuple[str, ...]
    prefix: str
    values: dict[str, Variable]
    """The results of a trial."""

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
    def essentials(self) -> tuple[str, ...]:
        """The variables that a store of any release has."""
        return self.error, self.status, self.wanted, self.reason

    @property
    def variables(self) -> dict[str, Variable]:
        return {
            **self.values,
            self.status: Variable((*self.dims, "trial"), "0 not run, 1 done, 2 failed", np.int8),
            self.wanted: Variable(self.dims, "trials asked of the cell", np.int64),
            self.reason: Variable(self.dims, "why a trial failed", str),
        }


_CELL = ("kernel", "gamma")
_PER_CLASS = (*_CELL, "trial", "cls")
_PER_KERNEL = ("kernel", "trial", "cls")
_FIT = ("classifier", "trial")

LSSVM = Table(
    dims=_CELL,
    prefix="",
    values={
        "h_mean": Variable(_PER_CLASS, "mean of h = g - (c2 - c1) over the test points"),
        "h_var": Variable(_PER_CLASS, "variance of h over the test points (ddof 1)"),
        "error": Variable(_PER_CLASS, "share misclassified at g = c2 - c1"),
        "error_at_zero": Variable(_PER_CLASS, "share misclassified at g = 0"),
        "kernel_control_mean": Variable(_PER_KERNEL, "mean of h / gamma as gamma -> 0"),
        "kernel_control_var": Variable(_PER_KERNEL, "variance of h / gamma as gamma -> 0 (ddof 1)"),
        "scores": Variable(
            (*_CELL, "kept_trial", "cls", "sample"), "(h - h_mean) / sqrt(h_var)", np.float32
        ),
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
)
TABLES = (LSSVM, CLASSIFIERS)


def tables(grid: Grid) -> list[Table]:
    """Those that have cells on `grid`."""
    return [table for table in TABLES if all(grid.shape(table.dims))]
