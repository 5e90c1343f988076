"""What a study's `record` adds to a block: its fits as statistics see them, and their values."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from lssvm_sweep.arrays import Array, Bools, Floats, Ints
from lssvm_sweep.data.model import Model
from lssvm_sweep.data.streams import Draw
from lssvm_sweep.learners.lssvm.fitted import FittedLSSVM, KernelMatrix, read_only
from lssvm_sweep.learners.lssvm.geometry import Within
from lssvm_sweep.study.record import Statistic
from lssvm_sweep.trials.block import DONE, Block

HELD_SAMPLES = 1 << 21
"""Samples that a statistic has asked for are held for the next kernel, up to so many numbers."""

COMPUTED_NAN = np.copysign(np.nan, -1)
"""A statistic's own NaN. Its sign tells it from the NaN of what has not been computed."""


class Fits:
    """The fits of a batch of trials, which are made from its training pairs."""

    def __init__(self, model: Model, block: Block, draws: list[Draw], training: Within) -> None:
        point = block.point
        self._block, self._draws, self._training = block, draws, training
        held = max(HELD_SAMPLES // ((point.n + 2 * point.n_test) * point.p), 1)
        self._samples: Callable[[Draw], tuple[Floats, Floats]] = lru_cache(held)(model.samples)

    def record(
        self,
        results: dict[str, Array],
        kernel: int,
        gammas: Ints,
        trials: slice,
        alpha: Floats,
        h: Floats,
    ) -> None:
        """Add to a block's `results` the statistics of one kernel's fits, wherever they succeeded.

        `gammas` and `trials` are places in the block. `alpha` and `h` begin with (gamma, trial).
        """
        block, point, alpha, h = self._block, self._block.point, read_only(alpha), read_only(h)
        for t, draw in enumerate(self._draws):
            trial = trials.start + t
            done = np.flatnonzero(results["status"][kernel, gammas, trial] == DONE)
            matrix = KernelMatrix(block.kernels[kernel], self._training.of_trial(t))
            shared = point.offset, point.names, matrix, partial(self._samples, draw), draw.seed
            fits = [
                FittedLSSVM(read_only(draw.y), alpha[i, t], h[i, t], block.gammas[g], *shared)
                for i, g in zip(done, gammas[done], strict=True)
            ]
            for statistic in block.record if fits else ():
                if "kept_trial" in statistic.dims and trial >= block.kept:
                    continue
                if "gamma" in statistic.dims:
                    values = _marked([statistic(fit) for fit in fits])
                    results[statistic.name][kernel, gammas[done], trial] = values
                else:
                    results[statistic.name][kernel, trial] = _marked(statistic(fits[0]))


def blank_statistics(block: Block) -> dict[str, Array]:
    return {s.name: np.full(shape, np.nan) for s, shape in _shapes(block)}


def recorded_values(block: Block) -> int:
    """Return how many numbers the block's statistics come to."""
    return sum(math.prod(shape) for _, shape in _shapes(block))


def _shapes(block: Block) -> list[tuple[Statistic, tuple[int, ...]]]:
    kernels, gammas = block.cells.shape
    sizes = {"kernel": kernels, "gamma": gammas, "trial": len(block.trials)}
    sizes["kept_trial"] = block.kept
    return [
        (s, (*(sizes[dim] for dim in s.dims if dim in sizes), *s.shape(block.point.n)))
        for s in block.record
        if block.kept or "trial" in s.dims
    ]


def _marked(values: object) -> Floats:
    numbers = np.asarray(values, float)
    return np.where(np.isnan(numbers), COMPUTED_NAN, numbers)


def is_absent(values: Array) -> Bools:
    """Return where stored values have not been computed."""
    return np.isnan(values) & ~np.signbit(values) if values.dtype.kind == "f" else values == 0
