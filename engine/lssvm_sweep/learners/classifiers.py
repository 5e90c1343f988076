"""The classifier families. A new family is one class here, listed in `AnyClassifier`."""

from itertools import pairwise
from math import ceil, inf
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lssvm_sweep.errors import InputError
from lssvm_sweep.kernels import AnyKernel
from lssvm_sweep.learners.classifier import Classifier, ScikitClassifier
from lssvm_sweep.learners.hinge import solve_seconds
from lssvm_sweep.learners.kernel_svm import fit_kernel_svm
from lssvm_sweep.learners.linear import Loss, fit_linear
from lssvm_sweep.learners.method import (
    BatchSize,
    BoundedCount,
    Layers,
    NonNegative,
    Priors,
    Share,
    Switch,
    count_or_share,
)
from lssvm_sweep.learners.own_estimator import Estimator
from lssvm_sweep.learners.reductions import check_rank
from lssvm_sweep.learners.separability import is_separable
from lssvm_sweep.learners.svdm.solver import Solution, solve_svdm
from lssvm_sweep.learners.training import Fit, TrainingSet
from lssvm_sweep.specs import Number, Positive

__all__ = ["AnyClassifier", "Classifier", "Svdm"]


class Svm(Classifier):
    """Minimise |v|^2 / 2 + C H, where H is the hinge loss. Without a kernel, Problem 1.a."""

    family: Literal["svm"] = "svm"
    defining: ClassVar = ("C",)
    C: Annotated[Number, Field(gt=0)] = 1.0
    kernel: AnyKernel | None = None

    def _learn(self, train: TrainingSet) -> Fit:
        if self.kernel:
            return fit_kernel_svm(train, self.kernel, self.C)
        return fit_linear(train, Loss(self.C))

    def _seconds(self, n: int, p: int, tests: int) -> float:
        if self.kernel:
            return super()._seconds(n, p, tests) + n * (n + tests) * (3e-8 + 5e-11 * p)
        return solve_seconds(n, p)

    def floats(self, n: int, p: int, tests: int) -> int:
        return n * (5 * n + 3 * tests) if self.kernel else 0


class BallSvm(Classifier):
    """Problem 1.b: minimise H subject to |v| <= 1."""

    family: Literal["ball_svm"] = "ball_svm"

    def _learn(self, train: TrainingSet) -> Fit:
        return fit_linear(train, Loss(None))

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return 2 * solve_seconds(n, p)


class Svdm(Classifier):
    """Problems 2.a and 2.b: minimise |X - X W W'|^2 + lam E over W and an SVM within it."""

    family: Literal["svdm"] = "svdm"
    defining: ClassVar = ("form", "lam", "C")
    form: Literal["a", "b"] = "a"
    rank: BoundedCount
    lam: Positive = 1.0
    C: Positive | None = Field(None, validate_default=True)
    """1 by default in form a. Form b has no use for one."""
    centre: Switch = True
    tol: Annotated[Positive, Field(ge=1e-10, le=0.1)] = 1e-4
    max_iter: BoundedCount = 200

    @field_validator("C")
    @classmethod
    def _in_form_a_only(cls, C: float | None, info: ValidationInfo) -> float | None:
        return None if info.data.get("form") == "b" else C or 1.0

    def solve(self, train: TrainingSet) -> Solution:
        loss = Loss(self.C)
        return solve_svdm(train, loss, self.rank, self.lam, self.centre, self.tol, self.max_iter)

    def _learn(self, train: TrainingSet) -> Fit:
        found = self.solve(train)
        projected = (train.x - found.plane.origin) @ found.components.T
        return Fit(
            found.plane,
            objective=found.objective,
            reconstruction=found.reconstruction,
            slack=found.plane.slack,
            separable=is_separable(TrainingSet(projected, train.y)),
            converged=found.converged,
        )

    def _check(self, n1: int, n2: int, p: int) -> None:
        check_rank(self.rank, n1 + n2, p, self.centre)

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return 8 * solve_seconds(n, p)


class NaiveBayes(ScikitClassifier):
    family: Literal["naive_bayes"] = "naive_bayes"
    path: ClassVar = "naive_bayes.GaussianNB"
    priors: Priors | None = None
    var_smoothing: NonNegative = 1e-9


_MINKOWSKI = {"manhattan": 1, "cityblock": 1, "l1": 1, "euclidean": 2, "l2": 2, "chebyshev": inf}


class Knn(ScikitClassifier):
    family: Literal["knn"] = "knn"
    path: ClassVar = "neighbors.KNeighborsClassifier"
    defining: ClassVar = ("n_neighbors",)
    n_neighbors: BoundedCount = 5
    weights: Literal["uniform", "distance"] = "uniform"
    metric: Literal["minkowski", "cosine", "correlation", "canberra", "braycurtis"] = "minkowski"
    p: Annotated[Number, Field(ge=1)] = 2.0
    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree"] = "auto"
    leaf_size: BoundedCount = 30

    @model_validator(mode="before")
    @classmethod
    def _one_name_per_metric(cls, table: Any) -> Any:
        if isinstance(table, dict) and (metric := str(table.get("metric"))) in _MINKOWSKI:
            return table | {"metric": "minkowski", "p": _MINKOWSKI[metric]}
        return table

    def _check(self, n1: int, n2: int, p: int) -> None:
        if self.n_neighbors > n1 + n2:
            raise InputError(f"n_neighbors is above the number of samples; use at most {n1 + n2}")
        if self.metric != "minkowski" and self.algorithm not in ("auto", "brute"):
            raise InputError(f"the metric {self.metric} needs the algorithm auto or brute")

    def _seconds(self, n: int, p: int, tests: int) -> float:
        by_products = self.metric == "cosine" or (self.metric, self.p) == ("minkowski", 2)
        return 2e-3 + n * tests * (1e-8 + p * (8e-11 if by_products else 1e-9))

    def floats(self, n: int, p: int, tests: int) -> int:
        return 2 * n * tests


class Tree(ScikitClassifier):
    family: Literal["tree"] = "tree"
    path: ClassVar = "tree.DecisionTreeClassifier"
    criterion: Literal["gini", "entropy", "log_loss"] = "gini"
    splitter: Literal["best", "random"] = "best"
    max_depth: BoundedCount | None = None
    min_samples_split: Annotated[float, count_or_share(2)] = 2
    min_samples_leaf: Annotated[float, count_or_share(1)] = 1
    min_weight_fraction_leaf: Annotated[NonNegative, Field(le=0.5)] = 0.0
    max_features: Annotated[float | str | None, count_or_share(1, "sqrt", "log2")] = None
    max_leaf_nodes: Annotated[BoundedCount, Field(ge=2)] | None = None
    min_impurity_decrease: NonNegative = 0.0
    class_weight: Literal["balanced"] | None = None
    ccp_alpha: NonNegative = 0.0

    @field_validator("criterion")
    @classmethod
    def _one_name_for_entropy(cls, criterion: str) -> str:
        return "entropy" if criterion == "log_loss" else criterion

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return 1e-3 + 3e-8 * n * p * n.bit_length()


class Mlp(ScikitClassifier):
    family: Literal["mlp"] = "mlp"
    path: ClassVar = "neural_network.MLPClassifier"
    hidden_layer_sizes: Layers = (100,)
    activation: Literal["relu", "tanh", "logistic", "identity"] = "relu"
    solver: Literal["adam", "sgd", "lbfgs"] = "adam"
    alpha: NonNegative = 1e-4
    batch_size: BatchSize = None
    learning_rate: Literal["constant", "invscaling", "adaptive"] = "constant"
    learning_rate_init: Positive = 1e-3
    power_t: NonNegative = 0.5
    max_iter: BoundedCount = 200
    shuffle: Switch = True
    tol: NonNegative = 1e-4
    momentum: Annotated[NonNegative, Field(le=1)] = 0.9
    nesterovs_momentum: Switch = True
    early_stopping: Switch = False
    validation_fraction: Annotated[Share, Field(gt=0)] = 0.1
    beta_1: Share = 0.9
    beta_2: Share = 0.999
    epsilon: Positive = 1e-8
    n_iter_no_change: BoundedCount = 10

    def _scikit_options(self) -> dict[str, Any]:
        # Out of reach, so that max_iter is the one limit that can cut L-BFGS short.
        return super()._scikit_options() | {"max_fun": 100 * self.max_iter}

    def _check(self, n1: int, n2: int, p: int) -> None:
        held_out = ceil(self.validation_fraction * (n1 + n2))
        if self.early_stopping and min(n1, n2, held_out, n1 + n2 - held_out) < 2:
            raise InputError("early_stopping needs 2 samples of each class, and 2 on each side")

    def _weights(self, p: int) -> int:
        return sum(a * b for a, b in pairwise((p, *self.hidden_layer_sizes, 1)))

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return self.max_iter / 2 * (5e-4 + self._weights(p) * (1e-8 + 1.5e-10 * n))

    def floats(self, n: int, p: int, tests: int) -> int:
        copies = 35 if self.solver == "lbfgs" else 8
        activations = (3 * n + tests) * sum(self.hidden_layer_sizes)
        return copies * self._weights(self._dimension(p)) + activations


AnyClassifier = Annotated[
    Svm | BallSvm | Svdm | NaiveBayes | Knn | Tree | Mlp | Estimator, Field(discriminator="family")
]
