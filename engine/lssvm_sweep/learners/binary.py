"""What scikit-learn expects of any estimator that tells two classes apart by a score."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.errors import InputError

Options = TypeVar("Options", bound=BaseModel)


class BinaryEstimator(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    @abstractmethod
    def _fit(self, x: Floats, y: Floats) -> None:
        """To checked samples (n, p), with y = -1 for `classes_[0]` and +1 for `classes_[1]`."""

    @abstractmethod
    def _decide(self, x: Floats) -> Floats: ...

    def _checked(self, model: type[Options]) -> Options:
        """The estimator's parameters as `model`, whose defaults stand in for None."""
        given = {key: value for key, value in self.get_params().items() if value is not None}
        try:
            return model.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][::2]))  # every other step names a family
            raise InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to samples (n, p) with labels (n,) of exactly two classes."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        classes, index = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise InputError(f"y has one class only, {classes[0]}; a classifier needs two")
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} classes; "
                "wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        self._fit(X, 2.0 * index - 1)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Floats:
        """One score per sample. A positive one predicts `classes_[1]`."""
        check_is_fitted(self, "classes_")
        return self._decide(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: Any) -> Array:
        """One label per sample."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
