"""What every classifier family has: a reduction in front, checks, and its diagnostics."""

from abc import abstractmethod
from dataclasses import replace
from math import isnan
from typing import Any, ClassVar

import numpy as np

from lssvm_sweep.errors import located
from lssvm_sweep.learners import scikit
from lssvm_sweep.learners.method import Method
from lssvm_sweep.learners.reductions import AnyReduction, reduced_by
from lssvm_sweep.learners.separability import is_separable
from lssvm_sweep.learners.training import Fit, TrainingSet


class Classifier(Method):
    """A family defines `_learn`, and may define `_check` and `_seconds`.

    All three see the samples after the reduction.
    """

    reduce: AnyReduction | None = None

    def options(self) -> dict[str, Any]:
        return dict(sorted(super().options().items(), key=lambda item: item[0] == "reduce"))

    def check(self, n1: int, n2: int, p: int) -> None:
        """Refuse what is impossible with n1 + n2 training samples of dimension p."""
        if self.reduce:
            with located("reduce"):
                self.reduce.check(n1 + n2, p)
        self._check(n1, n2, self._dimension(p))

    def fit(self, train: TrainingSet) -> Fit:
        """Raises FitError, or another ValueError, if these samples admit no fit."""
        if not self.reduce:
            return self._diagnosed(train)
        reduced = train.once(reduced_by, self.reduce)
        fit, projection = self._diagnosed(reduced.train), reduced.projection
        own = fit.reconstruction
        return replace(
            fit,
            decide=lambda x: fit.decide(projection(x)),
            reconstruction=reduced.reconstruction if isnan(own) else own,
            converged=np.fmin(float(fit.converged), float(projection.converged)),
        )

    def seconds(self, n: int, p: int, tests: int) -> float:
        """The rough CPU time of one fit and its predictions, beyond the training set's SVD."""
        reducing = self.reduce.seconds(n, p) if self.reduce else 0.0
        return reducing + self._seconds(n, self._dimension(p), tests)

    def floats(self, n: int, p: int, tests: int) -> int:
        """How many numbers one fit needs beyond a few copies of the samples."""
        return 0

    def _dimension(self, p: int) -> int:
        return self.reduce.rank if self.reduce else p

    def _diagnosed(self, train: TrainingSet) -> Fit:
        fit = self._learn(train)
        return replace(fit, separable=is_separable(train)) if isnan(fit.separable) else fit

    @abstractmethod
    def _learn(self, train: TrainingSet) -> Fit: ...

    def _check(self, n1: int, n2: int, p: int) -> None:
        """Raise InputError for options that these sizes rule out."""

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return 2e-3 + 1e-8 * (n + tests) * p


class ScikitClassifier(Classifier):
    """A family whose fields are the options of one of scikit-learn's classifiers."""

    path: ClassVar[str]
    """Within scikit-learn, such as `tree.DecisionTreeClassifier`."""

    def _learn(self, train: TrainingSet) -> Fit:
        return scikit.fit_classifier(self.path, train, **self._scikit_options())

    def _scikit_options(self) -> dict[str, Any]:
        return {key: value for key, value in self.options().items() if key != "reduce"}
