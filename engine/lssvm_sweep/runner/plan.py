"""What a run would cost, without starting it."""

from dataclasses import dataclass

from lssvm_sweep.runner import sizing
from lssvm_sweep.runner.missing import meets_target, missing_blocks, stages
from lssvm_sweep.store.layout import Layout
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.reader import Reader, joined
from lssvm_sweep.store.root import Root
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Study
from lssvm_sweep.trials.block import Block

# On disk, after compression. Means and variances hardly shrink; error rates take few values.
_BYTES_PER_RESULT = 37
_BYTES_PER_FIT = 22
_BYTES_PER_SCORE = 3.7
_BYTES_PER_PREDICTION = 75
_BYTES_PER_ARRAY = 2200


@dataclass(frozen=True)
class Plan:
    """With `target_se`, what is left is counted up to the cap."""

    points: int
    cells: int
    trials: int
    trials_left: int
    cpu_seconds: float
    largest: Point
    memory: int
    store_bytes: float
    """Of the study's results in all."""


def plan(study: Study, location: Location) -> Plan:
    root = Root.find(location)
    study, _ = joined(study, location, root)
    store = Reader.checked(location, root) if root and root.arrays else None
    blocks = [block for point in study.points for block in _left(study, store, point)]
    largest, memory = sizing.largest_need(study)
    return Plan(
        points=len(study.points),
        cells=len(study.points) * study.grid.cells,
        trials=sum(point.trials for point in study.points),
        trials_left=sum(len(block.trials) for block in blocks),
        cpu_seconds=sum(len(b.trials) * sizing.trial_seconds(study, b) for b in blocks),
        largest=largest,
        memory=memory,
        store_bytes=_store_bytes(study),
    )


def _left(study: Study, store: Reader | None, point: Point) -> list[Block]:
    left: list[Block] = []
    for trials in stages(study, point):
        if store and not left and meets_target(study, store, point, trials.start):
            break
        left += missing_blocks(study, store, point, trials)[0]
    return left


def _store_bytes(study: Study) -> float:
    settings, cells = study.settings, len(study.kernels) * len(study.gammas)
    per_trial = cells * _BYTES_PER_RESULT + len(study.classifiers) * _BYTES_PER_FIT
    layout = Layout(study.grid, 1, settings.keep_scores, settings.n_test)
    return len(layout.arrays) * _BYTES_PER_ARRAY + sum(
        point.trials * per_trial
        + cells * min(settings.keep_scores, point.trials) * 2 * point.n_test * _BYTES_PER_SCORE
        + cells * _BYTES_PER_PREDICTION
        for point in study.points
    )
