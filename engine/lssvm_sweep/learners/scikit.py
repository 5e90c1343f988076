"""Fit scikit-learn's estimators reproducibly and quietly. It is imported on first use."""

import warnings
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from math import nan
from typing import Any

from threadpoolctl import ThreadpoolController

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.training import Fit, TrainingSet


def estimator(path: str, seed: int, **options: Any) -> Any:
    """Such as `tree.DecisionTreeClassifier`, with its randomness, if any, from `seed`."""
    module, name = path.split(".")
    made = getattr(import_module(f"sklearn.{module}"), name)(**options)
    if hasattr(made, "random_state"):
        made.random_state = seed
    _silence_convergence_warnings()
    return made


def fourier_features(width: int, bandwidth: float, ridge: float) -> Any:
    """Return ridge regression on `width` random features of exp(-|x - y|^2 / (2 `bandwidth`)).

    The shipped study `baselines` and its copies name this function, so it keeps its place.
    """
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    return make_pipeline(RBFSampler(gamma=0.5 / bandwidth, n_components=width), Ridge(ridge))


def has_converged(fitted: Any) -> bool:
    """Whether it met its own criterion before its limit of iterations."""
    return bool(fitted.n_iter_ < fitted.max_iter)


def fit_classifier(path: str, train: TrainingSet, **options: Any) -> Fit:
    fitted = estimator(path, train.seed, **options).fit(train.x, train.y)

    def decide(x: Floats) -> Floats:
        # Unlike `predict`, this lets a NaN through instead of calling it class 1.
        with one_openmp_thread():
            return fitted.predict_proba(x) @ [-1.0, 1.0]

    return Fit(decide, converged=has_converged(fitted) if "max_iter" in options else nan)


def _silence_convergence_warnings() -> None:
    """Convergence is stored with every fit. `catch_warnings` is not safe among threads."""
    category = import_module("sklearn.exceptions").ConvergenceWarning
    modules = r"sklearn\.(decomposition|neural_network|svm)\."
    warnings.filterwarnings("ignore", category=category, module=modules)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def one_openmp_thread() -> AbstractContextManager[Any]:
    """Unlike the limit on BLAS, this one is the calling thread's alone."""
    return _controller().limit(limits=1)
