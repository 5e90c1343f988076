"""What a block costs, in CPU time and in memory, without running it.

The counts of calls and passes are those of the engine's loops. benchmarks/engine_cost.py holds both
estimates to measurements.
"""

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import Dense, Toeplitz
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.model import Model
from lssvm_sweep.learners.lssvm.geometry import panel_rows
from lssvm_sweep.learners.lssvm.lanczos import TOLERANCE
from lssvm_sweep.learners.lssvm.packed import SMALL_ORDER, step_limit
from lssvm_sweep.study.record import OwnStatistic
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.decisions import batch_size, group_size
from lssvm_sweep.trials.rates import kernel_rate, rates
from lssvm_sweep.trials.recording import HELD_SAMPLES
from lssvm_sweep.trials.statistics import result_bytes

_MOST_KERNELS = 32
"""Of more kernels than this, an even sample stands for all."""
_IN_PRACTICE = 1.3
"""The rates are best cases, in cache. A trial is not, and shares the cache with other workers."""


def trial_seconds(model: Model, block: Block) -> float:
    """The CPU time of one trial on this machine, when it runs among the point's other trials."""
    block, seconds = block.resolved(model), 0.0
    if len(kernels := np.flatnonzero(block.cells.any(axis=1))):
        trials = min(batch_size(model, block), block.point.trials)
        systems = trials * min(group_size(block, trials), len(kernels))
        sample = kernels[:: -(-len(kernels) // _MOST_KERNELS)]
        per_kernel = sum(_kernel_seconds(model, block, k, systems) for k in sample) / len(sample)
        seconds += _IN_PRACTICE * (_draw_seconds(model, block, trials) + len(kernels) * per_kernel)
        seconds += _record_seconds(block) if block.record else 0
    if block.classifiers:
        seconds += fit_seconds(block)
    return float(seconds)


def block_bytes(model: Model, block: Block) -> int:
    """The peak memory of `run_block`, its results included, should a system prove hard."""
    block, results, work = block.resolved(model), 0, 0
    if block.cells.any():
        results, work = result_bytes(block), _working_bytes(model, block) + _record_bytes(block)
    if block.classifiers:
        work = max(work, fit_bytes(block))
    return results + work


def _draw_seconds(model: Model, block: Block, trials: int) -> float:
    """For the samples and their distances, in a batch of so many trials."""
    n, p, m = block.point.n, block.point.p, 2 * block.point.n_test
    exact, working = rates("float64"), rates(block.precision)
    if isinstance(model, Empirical):
        calls, per_number = 120.0, 10 * exact.entry + exact.normal * bool(model.noise_variance)
    else:
        calls, per_number = 50.0, exact.normal + 2 * exact.entry
        sizes = block.point.n1, n - block.point.n1
        for covariance, n_a in zip(model.covariances, sizes, strict=True):
            if isinstance(covariance, Dense):
                per_number += (n_a + m / 2) / (n + m) * p * exact.product
            calls += isinstance(covariance, Toeplitz) * p / 3 / trials
    calls += (60 + p / 6) / trials
    products = n * p * (0.55 * n + m) * working.product + 6 * n * (n / 2 + m) * working.entry
    return calls * exact.call + (n + m) * p * per_number + products


def _kernel_seconds(model: Model, block: Block, k: int, systems: int) -> float:
    """For kernel k and its gammas, in a stack of so many systems."""
    n, m, limit = block.point.n, 2 * block.point.n_test, step_limit(block.point.n)
    exact, working = rates("float64"), rates(block.precision)
    needed = _steps(model, block, k)
    gammas, hard = len(needed), np.count_nonzero(needed > limit)
    # A hard system is given up after about a third of the steps.
    steps = np.where(needed > limit, limit / 3, needed).max()

    entries = n * (n / 2 + m) * kernel_rate(block.kernels[k].equivalent(), block.precision)
    step = n * n / 2 * working.pair + (steps + gammas) * n * exact.pair
    step += (0.6 + gammas / 60 + 30 / systems) * exact.call
    lanczos = (steps + 1) * step + 150 / systems * exact.call
    direct = n**3 * working.reduction + 100 * exact.call if hard else 0
    direct += hard * (2 * n * n * working.pair + 12 * exact.call)
    decisions = gammas * m * (n * working.pair / 2 + 12 * exact.entry)
    return entries + lanczos + direct + decisions


def _steps(model: Model, block: Block, k: int) -> Floats:
    """The Lanczos steps that each wanted gamma needs, by the condition number of its system.

    To first order the eigenvalues are a ridge plus -f'(tau) tau times a Marchenko-Pastur bulk.
    """
    point, traces, kernel = block.point, model.traces, block.kernels[k].equivalent()
    tau = np.float64(traces.tau(point.c1))
    with np.errstate(all="ignore"):
        f0, f1, _ = kernel.distance_derivatives(tau)
        diagonal = kernel(np.full(1, tau / 2 if kernel.geometry == "inner" else 0.0), tau)
        ridge = point.n / np.compress(block.cells[k], block.gammas) + diagonal
        spread = np.sqrt(point.n * traces.product.sum()) / traces.trace.sum()
        # A user's sampler, whose products are unknown, is taken to be white.
        spread = np.nan_to_num(spread, nan=np.sqrt(point.n / point.p))
        bulk = np.array([[max(1 - spread, 0) ** 2], [(1 + spread) ** 2]])
        low, high = ridge - f0 + tau * f1 - tau * f1 * bulk
        root = np.sqrt(high / low)
        steps = 1 + np.log(TOLERANCE[block.precision]) / np.log(np.abs(root - 1) / (root + 1))
    # NaN stands for an indefinite system. None takes more steps than it has dimensions.
    return np.fmin(steps, point.n - 1)


def _working_bytes(model: Model, block: Block) -> int:
    n, m, size = block.point.n, 2 * block.point.n_test, np.dtype(block.precision).itemsize
    trials = min(batch_size(model, block), len(block.trials))
    kernels = min(group_size(block, trials), int(block.cells.any(axis=1).sum()))
    gammas, systems = int(block.cells.sum(axis=1).max()), trials * kernels
    pairs, test = size * n * (n + 1) // 2, size * m * n

    # A piece in float64 and, for a while, up to as much again: rounded, gathered or coloured.
    copied = isinstance(model, Empirical) or not all(c.streams for c in model.covariances)
    piece = (16 if size < 8 else 11 if copied else 8) * (n + m) * model.piece_width
    sampling = trials * (test + 2 * pairs + max(piece, pairs * min(trials, 2)))

    alpha, h = 8 * systems * gammas * n, 8 * systems * gammas * m
    steps = step_limit(n)
    lanczos = systems * (16 * n * (steps + 9) + 16 * steps * gammas) + 4 * alpha
    solving = systems * pairs * (3 if n <= SMALL_ORDER else 1) + max(lanczos, 2 * pairs)
    deciding = trials * size * n * panel_rows(n, m) + 2 * alpha + h + 2 * h // kernels
    # The last group's results are still held while the next is worked on.
    earlier = h + alpha if systems < len(block.trials) * block.cells.any(axis=1).sum() else 0
    return earlier + max(sampling, trials * (pairs + test) + max(solving, deciding))


def _record_seconds(block: Block) -> float:
    """For the statistics of one trial. A user's own is taken to read K and do little else."""
    n, exact, seconds = block.point.n, rates("float64"), 0.0
    for statistic in block.record:
        share = min(block.keep_scores / block.point.trials, 1)
        per_kernel = statistic.reductions * n**3 * exact.reduction + 40 * exact.call
        per_kernel += 4 * statistic.squares * n * n * exact.entry
        per_fit = 20 * exact.call + statistic.squares * n * n * exact.pair / 2
        fits = block.cells.sum() if "gamma" in statistic.dims else 0
        each = len(block.kernels) * per_kernel + fits * per_fit
        seconds += each * (share if "kept_trial" in statistic.dims else 1)
    return seconds


def _record_bytes(block: Block) -> int:
    n, p, tests = _sizes(block)
    # The last batch's pairs are still held while the next are made.
    squares = max((statistic.squares + 0.5 for statistic in block.record), default=0)
    is_own = any(isinstance(statistic, OwnStatistic) for statistic in block.record)
    return int(8 * (squares * n * n + is_own * (3 * (n + tests) * p + HELD_SAMPLES)))


def fit_seconds(block: Block) -> float:
    """The rough CPU time of the classifiers in one trial."""
    n, p, tests = _sizes(block)
    r = min(n, p)
    shared = 1.5e-8 * (n + tests) * p + r * (1e-7 * r + 2e-10 * r**2 + 1e-10 * n * p)
    return shared + sum(classifier.seconds(n, p, tests) for classifier in block.classifiers)


def fit_bytes(block: Block) -> int:
    """The rough peak memory of the classifiers in one trial."""
    n, p, tests = _sizes(block)
    reductions = {classifier.reduce for classifier in block.classifiers if classifier.reduce}
    shared = (4 * n + 2 * tests) * p + 8 * n * min(n, p)
    shared += sum((p + 3 * n) * reduction.rank for reduction in reductions)
    return 8 * (shared + max(classifier.floats(n, p, tests) for classifier in block.classifiers))


def _sizes(block: Block) -> tuple[int, int, int]:
    return block.point.n, block.point.p, 2 * block.point.n_test
