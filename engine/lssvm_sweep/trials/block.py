"""The unit of work: some trials of one point, for some of its cells."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Literal, Self

from lssvm_sweep.arrays import Bools
from lssvm_sweep.data.model import Model
from lssvm_sweep.expressions import ONE
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.classifiers import Classifier
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.record import Statistic

NOT_RUN, DONE, FAILED = 0, 1, 2
"""The values of `status`."""
ROUNDING = {"float64": 1e-5, "float32": 1e-2}
"""By precision, the share of its scale by which a trial's result may differ on another machine."""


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
    record: tuple[Statistic, ...] = ()

    @property
    def kept(self) -> int:
        """How many of the block's trials, from its first, keep their scores."""
        return bisect_left(self.trials, self.keep_scores)

    def resolved(self, model: Model) -> Self:
        """Return this block as a trial needs it: its gammas scaled, and every option a number."""
        return replace(
            self,
            point=replace(self.point, gamma_scale=ONE),
            kernels=self.point.resolved(self.kernels, model),
            gammas=self.point.scaled(self.gammas, model),
            classifiers=self.point.resolved(self.classifiers, model),
        )
