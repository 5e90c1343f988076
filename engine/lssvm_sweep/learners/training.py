"""What a classifier is given, a training set, and what it gives back, a fit or a failure."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from math import nan
from typing import Any, TypeVar

from numpy.linalg import LinAlgError

from lssvm_sweep.arrays import Floats

T = TypeVar("T")


class FitError(ValueError):
    """A classifier cannot be fitted to these samples. The message is its cell's reason."""


_NOT_FINITE = re.compile("infs or NaNs|contains (NaN|infinity)|non-finite|are not finite")


def is_numerical(error: Exception) -> bool:
    """Whether a fit's error comes from its numbers, so that it is a result and no bug.

    SciPy and scikit-learn report an overflow as a plain ValueError, known only by its words.
    """
    overflowed = isinstance(error, ValueError) and _NOT_FINITE.search(str(error))
    return bool(overflowed) or isinstance(error, FitError | LinAlgError | ArithmeticError)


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
