"""The work that a study still needs, found from the store's `status` alone."""

import math
from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np

from lssvm_sweep.arrays import Array, Bools
from lssvm_sweep.store.reader import Reader
from lssvm_sweep.store.variables import Table, tables
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Study
from lssvm_sweep.trials.block import DONE, FAILED, NOT_RUN, Block

FIRST_DECISION = 32
_SLAB = 2**21
"""Trial results read at once."""


def stages(study: Study, point: Point) -> Iterator[range]:
    """The point's trials, cut where `target_se` decides whether to go on: at 32, 64, 128, ..."""
    start, stop = 0, FIRST_DECISION if study.settings.target_se else point.trials
    while start < point.trials:
        yield range(start, min(stop, point.trials))
        start, stop = stop, 2 * stop


def missing_blocks(
    study: Study, store: Reader | None, point: Point, trials: range
) -> tuple[list[Block], int]:
    """One block for each stretch of `trials` that lacks the same cells; and the failures met."""
    blocks, failures = [], 0
    for slab in _slabs(study, trials):
        status = np.concatenate([_status(study, store, t, point, slab) for t in tables(study.grid)])
        failures += int(np.count_nonzero(status == FAILED))
        missing = status == NOT_RUN
        changes = np.flatnonzero((missing[:, 1:] != missing[:, :-1]).any(axis=0)) + 1
        for start, stop in pairwise([0, *changes.tolist(), len(slab)]):
            if missing[:, start].any():
                blocks.append(block_of(study, point, slab[start:stop], missing[:, start]))
    return blocks, failures


def block_of(study: Study, point: Point, trials: range, wanted: Bools | None = None) -> Block:
    """`wanted` runs over the LS-SVM's cells, flattened, then the classifiers. Default: all."""
    shape = len(study.kernels), len(study.gammas)
    if wanted is None:
        wanted = np.ones(study.grid.cells, bool)
    cells, fits = np.split(wanted, [math.prod(shape)])
    cells = cells.reshape(shape)
    kernels, gammas = cells.sum(axis=1) > 0, cells.sum(axis=0) > 0
    return Block(
        point=point,
        trials=trials,
        kernels=tuple(compress(study.kernels.values(), kernels)),
        gammas=tuple(compress(study.gammas, gammas)),
        cells=cells[kernels][:, gammas],
        classifiers=tuple(compress(study.classifiers.values(), fits)),
        keep_scores=study.settings.keep_scores,
        precision=study.settings.precision,
    )


def meets_target(study: Study, store: Reader, point: Point, trials: int) -> bool:
    """Whether the first `trials` give `target_se` in every cell in which none of them failed.

    Later trials are ignored even where they are stored, so that every run decides alike.
    """
    if study.settings.target_se is None or trials < 2:
        return False
    for table in tables(study.grid):
        total = squares = np.zeros(1)
        for slab in _slabs(study, range(trials)):
            by_class = store.trials(table.error, table, study.grid, point, slab)
            error = (by_class @ [point.c1, 1 - point.c1]).reshape(-1, len(slab))
            error[_status(study, store, table, point, slab) != DONE] = np.nan
            total, squares = total + error.sum(axis=1), squares + (error**2).sum(axis=1)
        variance = (squares - total**2 / trials) / (trials - 1)
        if (variance / trials > study.settings.target_se**2).any():
            return False
    return True


def _slabs(study: Study, trials: range) -> Iterator[range]:
    step = max(_SLAB // study.grid.cells, 1)
    return (trials[start : start + step] for start in range(0, len(trials), step))


def _status(study: Study, store: Reader | None, table: Table, point: Point, trials: range) -> Array:
    """(cell, trial)"""
    if store is None:
        return np.full((math.prod(study.grid.shape(table.dims)), len(trials)), NOT_RUN, np.int8)
    return store.trials(table.status, table, study.grid, point, trials).reshape(-1, len(trials))
