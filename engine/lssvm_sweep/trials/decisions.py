"""From draws to h: the samples and distances once per trial, then every kernel and gamma."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lssvm_sweep.arrays import Array, Floats, Ints
from lssvm_sweep.data.model import Model
from lssvm_sweep.learners.lssvm import geometry
from lssvm_sweep.learners.lssvm.machine import Machines, TestPairs, TrainingPairs
from lssvm_sweep.learners.lssvm.packed import require_order
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.recording import Fits

_BATCH_ENTRIES = 1 << 21
"""Small trials are stacked up to this many numbers, to share the cost of each NumPy call."""
_GROUP_ENTRIES = 1 << 21
"""The kernel matrices of such a stack are solved together, up to this many numbers."""


class Decisions(NamedTuple):
    """Of one kernel, its wanted gammas and a batch of trials, each by its place in the block."""

    kernel: int
    gammas: Ints
    trials: slice
    h: Floats
    """(gamma, trial, cls, sample)"""
    failure: Array
    """(gamma, trial): why the fit failed, or ""."""
    control: Floats
    """(trial, cls, sample): h0, the limit of h / gamma as gamma -> 0."""
    alpha: Floats
    """(gamma, trial, n)"""
    fits: Fits | None = None
    """Given only if the block records any statistic."""


def batch_size(model: Model, block: Block) -> int:
    """The most trials that are worked on at once."""
    n = block.point.n
    entries = (n + 2 * block.point.n_test) * (n + model.piece_width + len(block.gammas))
    return max(1, _BATCH_ENTRIES // entries)


def group_size(block: Block, trials: int) -> int:
    """The most kernels that are worked on at once, for a batch of so many trials."""
    n = block.point.n
    entries = trials * (n * n + len(block.gammas) * (n + 2 * block.point.n_test))
    return max(1, _GROUP_ENTRIES // entries)


def decisions(model: Model, block: Block) -> Iterator[Decisions]:
    require_order(block.point.n)
    size = batch_size(model, block)
    for start in range(0, len(block.trials), size):
        yield from _batch(model, block, slice(start, start + size))


def _batch(model: Model, block: Block, trials: slice) -> Iterator[Decisions]:
    point = block.point
    draws = [point.draw(trial) for trial in block.trials[trials]]
    tau = float(model.traces.tau(point.c1))
    with_lengths = geometry.needs_lengths(block.kernels)
    pairs = geometry.from_pieces(model.pieces(draws), point.p, tau, block.precision, with_lengths)
    fits = Fits(model, block, draws, pairs[0]) if block.record else None
    for part in decisions_from(*pairs, block, trials, group_size(block, len(draws))):
        yield part._replace(fits=fits)


def decisions_from(
    training: TrainingPairs, test: TestPairs, block: Block, trials: slice, most_kernels: int
) -> Iterator[Decisions]:
    """Fit and decide every cell of some of a block's trials, given their pairs of samples."""
    labels = block.point.draw(0).y
    for group, wanted in _groups(block, most_kernels):
        kernels = [block.kernels[k] for k in group]
        machines = Machines.fit(kernels, training, labels, np.take(block.gammas, wanted))
        values = _with_control(machines, labels).decide(test)
        alphas = machines.alpha.swapaxes(1, 2)
        for k, h, failure, alpha in zip(group, values, machines.failure, alphas, strict=True):
            by_class = h.reshape(len(h), -1, 2, block.point.n_test).swapaxes(0, 1)
            yield Decisions(k, wanted, trials, by_class[:-1], failure.T, by_class[-1], alpha)


def _with_control(machines: Machines, labels: Floats) -> Machines:
    """Append the weights P y / n, to which alpha / gamma tends, as if for one more gamma."""
    limit = (labels - labels.mean()) / len(labels)
    weights = np.broadcast_to(limit, machines.row_means.shape)
    return replace(machines, alpha=np.concatenate([machines.alpha, weights], axis=2))


def _groups(block: Block, size: int) -> Iterator[tuple[list[int], Ints]]:
    """At most `size` kernels at a time that want the same gammas, with those gammas."""
    alike: dict[bytes, list[int]] = {}
    for k in np.flatnonzero(block.cells.any(axis=1)).tolist():
        alike.setdefault(block.cells[k].tobytes(), []).append(k)
    for kernels in alike.values():
        for start in range(0, len(kernels), size):
            yield kernels[start : start + size], np.flatnonzero(block.cells[kernels[0]])
