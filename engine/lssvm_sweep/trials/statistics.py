"""What the store keeps of each trial's h: moments, error rates, scores and a status."""

from collections.abc import Iterable

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.trials.block import DONE, FAILED, NOT_RUN, Block
from lssvm_sweep.trials.decisions import Decisions
from lssvm_sweep.trials.recording import blank_statistics, recorded_values

_PER_CLASS = ("h_mean", "h_var", "error", "error_at_zero")
_CONTROLS = ("kernel_control_mean", "kernel_control_var")

_NOT_FINITE = "h is not finite: f overflows or is undefined at a test sample's distance"
_VANISHES = "h is 0 or its square underflows: the kernel is constant or too narrow, or gamma tiny"


def result_bytes(block: Block) -> int:
    """The size of what `summarise` returns."""
    per_trial, per_kept_trial = 16 * len(_PER_CLASS) + 1, 8 * block.point.n_test
    per_cell = len(block.trials) * per_trial + block.kept * per_kept_trial
    controls = 16 * len(_CONTROLS) * len(block.cells) * len(block.trials)
    return block.cells.size * per_cell + controls + 8 * recorded_values(block)


def summarise(block: Block, parts: Iterable[Decisions]) -> dict[str, Array]:
    shape = (*block.cells.shape, len(block.trials))
    results: dict[str, Array] = {name: np.full((*shape, 2), np.nan) for name in _PER_CLASS}
    results |= {name: np.full((shape[0], shape[2], 2), np.nan) for name in _CONTROLS}
    results["status"] = np.full(shape, NOT_RUN, np.int8)
    results["reason"] = np.full(block.cells.shape, "", object)
    results |= blank_statistics(block)
    if kept := block.kept:
        scores = (*block.cells.shape, kept, 2, block.point.n_test)
        results["scores"] = np.full(scores, np.nan, np.float32)
    for part in parts:
        _reduce(results, part, block.point.offset, kept)
        if part.fits:
            part.fits.record(results, part.kernel, part.gammas, part.trials, part.alpha, part.h)
    return results


def _reduce(results: dict[str, Array], part: Decisions, offset: float, kept: int) -> None:
    h, where = part.h, (part.kernel, part.gammas, part.trials)
    for name, moment in zip(_CONTROLS, _moments(part.control), strict=False):
        results[name][part.kernel, part.trials] = moment
    mean, var, centred = _moments(h)
    finite = np.asarray(np.isfinite(var).all(axis=-1))
    done = finite & ((var + mean**2).max(axis=-1) >= np.finfo(float).tiny)

    error = _error(h, 0)
    values = mean, var, error, _error(h, -offset) if offset else error
    for name, value in zip(_PER_CLASS, values, strict=True):
        results[name][where] = np.where(done[..., None], value, np.nan)
    results["status"][where] = np.where(done, DONE, FAILED)
    for g in np.flatnonzero(~done.all(axis=1)):
        cell, first = (part.kernel, part.gammas[g]), done[g].argmin()
        reason = part.failure[g, first] or (_VANISHES if finite[g, first] else _NOT_FINITE)
        results["reason"][cell] = results["reason"][cell] or reason
    if (count := kept - part.trials.start) > 0:
        # A class whose h does not vary has scores of 0, from which h is still rebuilt.
        sd = np.where(done[..., None], np.where(var > 0, np.sqrt(var), np.inf), np.nan)
        results["scores"][where] = centred[:, :count] / sd[:, :count, :, None]


def _moments(h: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean and the variance (ddof 1) over the last dimension, and h less that mean."""
    mean = h.mean(axis=-1)
    centred = h - mean[..., None]
    return mean, np.vecdot(centred, centred) / (h.shape[-1] - 1), centred


def _error(h: Floats, threshold: float) -> Floats:
    """(..., cls): the share of h (..., cls, sample) on the wrong side. Above it is class 2."""
    n_test = h.shape[-1]
    above = np.count_nonzero(h > threshold, axis=-1)
    return np.abs(above - [0, n_test]) / n_test
