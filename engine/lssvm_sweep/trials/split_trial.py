"""One trial whose distances are held in strips: what can be split, its parts, and its results."""

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.model import Model
from lssvm_sweep.learners.lssvm.strips import MOST_STEPS, Holders, Strip, Strips, cut, entries
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.decisions import decisions_from
from lssvm_sweep.trials.process import one_thread, reuse_freed_memory
from lssvm_sweep.trials.statistics import summarise

_SOLVER_BYTES = 1 << 29
"""Kernels share their rounds as far as their Lanczos vectors, at their most, fit in this."""


def obstacle(block: Block) -> str:
    """Why the block's trials cannot be split, or ""."""
    if block.record:
        return "a trial with `record` cannot be split, since its statistics need K on one worker"
    return "a trial with classifiers cannot be split" if block.classifiers else ""


def cut_of(block: Block, count: int) -> list[range]:
    return cut(block.point.n, 2 * block.point.n_test, count)


def kernels_at_once(block: Block) -> int:
    n, tests = block.point.n, 2 * block.point.n_test
    return max(1, _SOLVER_BYTES // (16 * MOST_STEPS * n + 32 * len(block.gammas) * (n + tests)))


def strip_bytes(model: Model, block: Block, count: int) -> int:
    """The peak memory of a worker's task on the largest of so many strips, the strip included."""
    n, tests, size = block.point.n, 2 * block.point.n_test, np.dtype(block.precision).itemsize
    held = size * max(entries(own, tests) for own in cut_of(block, count))
    # A piece in float64, what it takes to gather or colour it, and its centred copy.
    sampling = (n + tests) * (model.piece_width * (16 + size) + 32)
    systems = min(kernels_at_once(block), len(block.kernels)) * (len(block.gammas) + 1)
    return held + max(sampling, 8 * systems * (n + 3 * tests))


def build_strip(model: Model, block: Block, own: range) -> Strip:
    """Every strip draws the whole of the trial's samples, so that none has to travel."""
    (trial,), point = block.trials, block.point
    pieces, tau = model.pieces([point.draw(trial)]), float(model.traces.tau(point.c1))
    reuse_freed_memory()
    return Strip.from_pieces(pieces, own, 2 * point.n_test, point.p, tau, block.precision)


def run_strips(model: Model, block: Block, holders: Holders) -> dict[str, Array]:
    """What `run_block` gives for a block of one trial, from its strips."""
    block = block.resolved(model)
    with one_thread(), np.errstate(all="ignore"):
        strips = Strips(holders, float(model.traces.tau(block.point.c1)))
        parts = decisions_from(strips, strips, block, slice(0, 1), kernels_at_once(block))
        return summarise(block, parts)
