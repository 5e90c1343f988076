"""Run a block of trials, or replay one."""

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.model import Model
from lssvm_sweep.trials.blas import one_thread
from lssvm_sweep.trials.block import DONE, FAILED, Block


def run_block(model: Model, block: Block) -> dict[str, Array]:
    """The block's results, by the dataset's names and in its order of dimensions."""
    results: dict[str, Array] = {}
    with one_thread(), np.errstate(all="ignore"):
        if block.cells.any():
            h = np.stack([_decisions(model, block, t) for t in block.trials], axis=2)
            done = np.isfinite(h).all((-1, -2))
            wanted = block.cells[..., None]
            results["h_mean"], results["h_var"] = h.mean(-1), h.var(-1, ddof=1)
            for name, threshold in (("error", 0), ("error_at_zero", -block.point.offset)):
                wrong = (h > threshold) ^ np.array([[False], [True]])
                results[name] = np.where(done[..., None], wrong.mean(-1), np.nan)
            results["status"] = (np.where(done, DONE, FAILED) * wanted).astype(np.int8)
            results["reason"] = np.where((wanted & ~done).any(-1), "not finite", "").astype(object)
            if kept := sum(t < block.keep_scores for t in block.trials):
                h = h[:, :, :kept]
                scores = (h - h.mean(-1, keepdims=True)) / h.std(-1, ddof=1, keepdims=True)
                results["scores"] = scores.astype(np.float32)
        if block.classifiers:
            from lssvm_sweep.trials.classifiers import run_classifiers

            results |= run_classifiers(model, block)
    return results


def replay_trial(model: Model, block: Block) -> tuple[Floats, Floats, Floats]:
    """The training set, the test set and h (kernel, gamma, cls, sample) of a block of one trial."""
    (trial,) = block.trials
    with one_thread(), np.errstate(all="ignore"):
        return *model.samples(block.point.draw(trial)), _decisions(model, block, trial)


def _decisions(model: Model, block: Block, trial: int) -> Floats:
    point, n = block.point, block.point.n
    train, test = model.samples(point.draw(trial))
    both = np.vstack([train, test]) - train.mean(0)
    norms = (both**2).sum(1)
    x = np.maximum(norms[:, None] + norms[:n] - 2 * both @ both[:n].T, 0) / point.p
    tau = model.traces.tau(point.c1)
    y = np.where(np.arange(n) < point.n1, -1.0, 1.0) - point.offset
    h = np.full((*block.cells.shape, 2, point.n_test), np.nan)
    for k, kernel in enumerate(block.kernels):
        values = kernel(x, tau)
        np.fill_diagonal(values, 0)
        means = values[:n].mean(0)
        centred = values[:n] - means - means[:, None] + means.mean()
        for g in np.flatnonzero(block.cells[k]):
            shift = n / block.gammas[g] + kernel(np.zeros(1), tau)[0]
            alpha = np.linalg.solve(centred + shift * np.eye(n), y)
            h[k, g] = ((values[n:] - means) @ alpha).reshape(2, -1)
    return h
