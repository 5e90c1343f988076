"""What a block costs, in CPU time and in memory, without running it."""

from lssvm_sweep.data.model import Model
from lssvm_sweep.trials.block import Block


def trial_seconds(model: Model, block: Block) -> float:
    """The CPU time of one trial on this machine."""
    n, p, m = block.point.n, block.point.p, block.point.n + 2 * block.point.n_test
    seconds = 1e-4 + 1e-8 * m * p + 4e-11 * m * n * p + 1e-8 * m * n * len(block.kernels)
    if block.classifiers:
        from lssvm_sweep.trials.classifiers import fit_seconds

        seconds += fit_seconds(block)
    return seconds


def block_bytes(model: Model, block: Block) -> int:
    """The peak memory of `run_block`, its results included."""
    n, p, m = block.point.n, block.point.p, block.point.n + 2 * block.point.n_test
    size = 24 * m * (n + p) + 65 * block.cells.size * len(block.trials)
    if block.classifiers:
        from lssvm_sweep.trials.classifiers import fit_bytes

        size += fit_bytes(block)
    return size
