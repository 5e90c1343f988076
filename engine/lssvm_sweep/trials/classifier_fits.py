"""Fit a block's classifiers to each of its trials, on the samples that the LS-SVM sees."""

import traceback

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.model import Model
from lssvm_sweep.errors import RunError
from lssvm_sweep.learners.classifiers import Classifier
from lssvm_sweep.learners.training import Fit, FitError, TrainingSet, is_numerical
from lssvm_sweep.trials.block import DONE, FAILED, Block

DIAGNOSTICS = ("objective", "reconstruction", "slack", "separable", "converged")
"""Each is a field of `Fit` and, with a prefix, a variable of the dataset."""


def run_classifiers(model: Model, block: Block) -> dict[str, Array]:
    """The classifier_* variables, along (classifier, trial, cls) as far as each goes."""
    shape = len(block.classifiers), len(block.trials)
    results: dict[str, Array] = {name: np.full(shape, np.nan) for name in DIAGNOSTICS}
    results["error"] = np.full((*shape, 2), np.nan)
    results["status"] = np.full(shape, DONE, np.int8)
    results["reason"] = np.full(shape[0], "", object)
    for column, trial in enumerate(block.trials):
        train, test = _samples(model, block, trial)
        for row, classifier in enumerate(block.classifiers):
            try:
                fit, results["error"][row, column] = _evaluate(classifier, train, test)
            except (RunError, MemoryError):
                raise
            except Exception as error:
                if not is_numerical(error):
                    where = f"{classifier.label}, in trial {trial} at {block.point},"
                    raise RunError(f"{where} raised {_cause(error)}") from error
                results["status"][row, column] = FAILED
                results["reason"][row] = results["reason"][row] or _reason(error)
                continue
            for name in DIAGNOSTICS:
                results[name][row, column] = getattr(fit, name)
    return {f"classifier_{name}": values for name, values in results.items()}


def _samples(model: Model, block: Block, trial: int) -> tuple[TrainingSet, Floats]:
    draw = block.point.draw(trial)
    x, test = model.samples(draw)
    return TrainingSet(x, draw.y, draw.seed(), float(model.traces.tau(block.point.c1))), test


def _evaluate(classifier: Classifier, train: TrainingSet, test: Floats) -> tuple[Fit, Floats]:
    """The fit, and the share of each class's test samples that it gets wrong."""
    with np.errstate(all="ignore"):
        fit = classifier.fit(train)
        scores = fit.decide(test)
    if not np.isfinite(scores).all():
        raise FitError("a test score is not finite")
    first, second = scores.reshape(2, -1)
    return fit, np.array([np.mean(first > 0), np.mean(second <= 0)])


def _cause(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {_reason(error)} ({frame.filename}, line {frame.lineno})"


def _reason(error: Exception) -> str:
    """A library's message can run to a page."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
