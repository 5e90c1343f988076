"""From draws to h: the samples and distances once per trial, then one LS-SVM run per kernel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lssvm_sweep.arrays import Array, Floats, Ints
from lssvm_sweep.data.model import Model
from lssvm_sweep.learners.lssvm import distances
from lssvm_sweep.learners.lssvm.machine import Machines
from lssvm_sweep.trials.block import Block

_BATCH_ENTRIES = 1 << 20
"""Small trials are stacked up to this many numbers, to share the cost of each NumPy call."""


class Decisions(NamedTuple):
    """Of one kernel, its wanted gammas and a batch of trials, each by its place in the block."""

    kernel: int
    gammas: Ints
    trials: slice
    h: Floats
    """(gamma, trial, cls, sample)"""
    failure: Array
    """(gamma, trial): why the fit failed, or ""."""


def batch_size(model: Model, block: Block) -> int:
    """The most trials that are worked on at once."""
    n = block.point.n
    entries = (n + 2 * block.point.n_test) * (n + model.piece_width + len(block.gammas))
    return max(1, _BATCH_ENTRIES // entries)


def decisions(model: Model, block: Block) -> Iterator[Decisions]:
    size = batch_size(model, block)
    for start in range(0, len(block.trials), size):
        yield from _batch(model, block, slice(start, start + size))


def _batch(model: Model, block: Block, trials: slice) -> Iterator[Decisions]:
    point = block.point
    pieces = model.pieces([point.draw(trial) for trial in block.trials[trials]])
    tau = float(model.traces.tau(point.c1))
    training, test = distances.from_pieces(pieces, point.p, tau, block.precision)
    labels = np.repeat([-1.0, 1.0], [point.n1, point.n - point.n1])
    for k, kernel in enumerate(block.kernels):
        if len(wanted := np.flatnonzero(block.cells[k])):
            machines = Machines.fit(kernel, training, labels, np.take(block.gammas, wanted))
            h = machines.decide(test).reshape(len(test), len(wanted), 2, point.n_test)
            yield Decisions(k, wanted, trials, h.swapaxes(0, 1), machines.failure.T)
