"""What a classifier is given, a training set, and what it gives back, a fit or a failure."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from math import nan
from typing import Any, TypeVar

from lssvm_sweep.arrays import Floats

T = TypeVar("T")


class FitError(ValueError):
    """A classifier cannot be fitted to these samples. The message is its cell's reason."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    x: Floats
    """(n, p)"""
    y: Floats
    """(n,): -1 for class 1 and +1 for class 2."""
    seed: int = 0
    """Of all the randomness of whatever is fitted to these samples."""
    tau: float | None = None
    """The model's, if the samples come straight from one."""
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.y.min() == self.y.max():
            raise FitError("the training set has one class only; a classifier needs two")

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, computed by the first classifier that asks for it.

        The function must be pure, so that no result depends on which classifier came first.
        """
        key = (function, *arguments)
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        return self._results[key]


@dataclass(frozen=True)
class Fit:
    """A fitted classifier. A diagnostic that does not apply is NaN."""

    decide: Callable[[Floats], Floats]
    """From samples (m, p) to scores (m,). A positive score predicts class 2."""
    objective: float = nan
    reconstruction: float = nan
    slack: float = nan
    separable: float = nan
    converged: float = nan
