"""How many trials go in a block, and what a job needs."""

from dataclasses import replace

from lssvm_sweep.runner.missing import block_of
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Study
from lssvm_sweep.theory import refined
from lssvm_sweep.trials import cost
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.statistics import result_bytes

_MOST_RESULT_BYTES = 16e6
_SECONDS = 2.0
_SHORTEST = 0.25
_DRIVER_LOAD = 1 / 3
"""The share of its time that the driver should spend writing, at most."""


def block_seconds(seconds_left: float, threads: int, write_seconds: float) -> float:
    """Long enough for the driver to keep up; shorter near the end, so that all finish together."""
    usual = max(_SECONDS, threads * write_seconds / _DRIVER_LOAD)
    return min(usual, max(seconds_left / (2 * threads), threads * write_seconds, _SHORTEST))


def first_trials(stretch: Block, most: int) -> Block:
    """The start of `stretch`: up to `most` trials, if their results are of a modest size."""
    block = replace(stretch, trials=stretch.trials[: max(most, 1)])
    while len(block.trials) > 1 and result_bytes(block) > _MOST_RESULT_BYTES:
        block = replace(block, trials=block.trials[: len(block.trials) // 2])
    return block


def memory_need(study: Study, block: Block) -> int:
    return cost.block_bytes(study.population.at(block.point), block)


def trial_seconds(study: Study, block: Block) -> float:
    return cost.trial_seconds(study.population.at(block.point), block)


def largest_need(study: Study) -> tuple[Point, int]:
    """The point whose jobs need most memory, and how much."""

    def need(point: Point) -> int:
        model = study.population.at(point)
        block = first_trials(block_of(study, point, range(point.trials)), point.trials)
        theory = refined.peak_bytes(model) if study.kernels else 0
        return max(cost.block_bytes(model, block), theory)

    return max(((point, need(point)) for point in study.points), key=lambda pair: pair[1])
