"""Run a block of trials, or replay one."""

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.model import Model
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.classifier_fits import run_classifiers
from lssvm_sweep.trials.decisions import decisions
from lssvm_sweep.trials.process import one_thread, reuse_freed_memory
from lssvm_sweep.trials.statistics import summarise


def run_block(model: Model, block: Block) -> dict[str, Array]:
    """The block's results, by the dataset's names and in its order of dimensions.

    A numerical failure is a status and a reason, never an exception.
    """
    results: dict[str, Array] = {}
    block = block.resolved(model)
    reuse_freed_memory()
    with one_thread():
        if block.cells.any():
            with np.errstate(all="ignore"):
                results |= summarise(block, decisions(model, block))
        if block.classifiers:
            results |= run_classifiers(model, block)
    return results


def replay_trial(model: Model, block: Block) -> tuple[Floats, Floats, Floats]:
    """The training set, the test set and h (kernel, gamma, cls, sample) of a block of one trial."""
    block, (trial,) = block.resolved(model), block.trials
    h = np.full((*block.cells.shape, 2, block.point.n_test), np.nan)
    with one_thread(), np.errstate(all="ignore"):
        for part in decisions(model, block) if block.cells.any() else ():
            h[part.kernel, part.gammas] = part.h[:, 0]
        return *model.samples(block.point.draw(trial)), h
