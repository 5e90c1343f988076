"""The unit of work: some trials of one point, for some of its cells."""

from dataclasses import dataclass
from typing import Literal

from lssvm_sweep.arrays import Bools
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.classifiers import Classifier
from lssvm_sweep.study.point import Point

NOT_RUN, DONE, FAILED = 0, 1, 2
"""The values of `status`."""


@dataclass(frozen=True, eq=False)
class Block:
    point: Point
    trials: range
    kernels: tuple[Kernel, ...]
    gammas: tuple[float, ...]
    cells: Bools
    """(kernel, gamma): the cells to solve. It may be empty."""
    classifiers: tuple[Classifier, ...]
    """All are fitted. There may be none."""
    keep_scores: int
    """Trials numbered below this keep their scores."""
    precision: Literal["float64", "float32"]
