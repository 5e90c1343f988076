"""The jobs that remain, cut to size as they are asked for; and what to do with their results."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lssvm_sweep.runner import sizing
from lssvm_sweep.runner.jobs import Finished, Job, Refinement
from lssvm_sweep.runner.missing import meets_target, missing_blocks, stages
from lssvm_sweep.store.variables import tables
from lssvm_sweep.store.writer import Writer
from lssvm_sweep.study.point import Point
from lssvm_sweep.theory import refined
from lssvm_sweep.trials.block import FAILED, Block


@dataclass
class RunTotals:
    """Trials are counted once per point; failures once per cell, earlier runs' included."""

    trials: int = 0
    trials_done: int = 0
    seconds: float = 0.0
    seconds_done: float = 0.0
    cpu_seconds: float = 0.0
    failures: int = 0


@dataclass(frozen=True, eq=False)
class _Stretch:
    block: Block
    trial_seconds: float


class Backlog:
    def __init__(self, store: Writer, totals: RunTotals, block_trials: int | None = None) -> None:
        """`block_trials` fixes the size of a block, which otherwise follows from its cost."""
        self._store, self._study, self._block_trials = store, store.study, block_trials
        self.totals = totals
        self._seconds_queued = 0.0
        self._write_seconds = 0.02  # A running mean, which starts from a local disk's.
        self._unwritten: dict[Point, int] = {}
        self._stages = {point: self._stages_of(point) for point in self._study.points}
        first = [stretch for point in self._study.points for stretch in self._next_stage(point)]
        # The slowest trials start first, so that the run does not end on one of them.
        self._stretches = deque(sorted(first, key=lambda stretch: -stretch.trial_seconds))
        self._refinements = deque(sorted(self._missing_refinements(), key=lambda j: -j.memory))
        self._refinement_is_next = False

    def __bool__(self) -> bool:
        return bool(self._stretches or self._refinements)

    def take(self, threads: int) -> Job:
        """Refinements alternate with blocks, so that neither holds up the other."""
        self._refinement_is_next = not self._refinement_is_next
        if self._refinements and (self._refinement_is_next or not self._stretches):
            return self._refinements.popleft()
        stretch = self._stretches.popleft()
        seconds = sizing.block_seconds(self._seconds_queued, threads, self._write_seconds)
        most = self._block_trials or round(seconds / stretch.trial_seconds)
        block = sizing.first_trials(stretch.block, most)
        if rest := stretch.block.trials[len(block.trials) :]:
            self._stretches.appendleft(
                _Stretch(replace(stretch.block, trials=rest), stretch.trial_seconds)
            )
        seconds = len(block.trials) * stretch.trial_seconds
        self._seconds_queued -= seconds
        return Job(block, sizing.memory_need(self._study, block), seconds)

    def finish(self, job: Job, finished: Finished) -> None:
        work, results = job.work, finished.results
        self.totals.cpu_seconds += finished.cpu_seconds
        if isinstance(work, Refinement):
            for name, values in results.items():
                self._store.merge(name, values[None], work.point)
            return
        start = time.monotonic()
        self._store.write(work, results)
        self._write_seconds += (time.monotonic() - start - self._write_seconds) / 10
        for table in tables(self._study.grid):
            self.totals.failures += int(np.count_nonzero(results.get(table.status) == FAILED))
        self.totals.trials_done += len(work.trials)
        self.totals.seconds_done += job.seconds
        self._unwritten[work.point] -= len(work.trials)
        if not self._unwritten[work.point]:
            self._stretches.extendleft(reversed(self._next_stage(work.point)))

    def abandon(self, job: Job) -> None:
        """Give up the job and, if it is a block, the rest of its point: they would fare alike."""
        if isinstance(job.work, Block):
            self._stretches = deque(
                g for g in self._stretches if g.block.point is not job.work.point
            )

    def _next_stage(self, point: Point) -> list[_Stretch]:
        blocks = next(self._stages[point], [])
        stage = [_Stretch(block, sizing.trial_seconds(self._study, block)) for block in blocks]
        seconds = sum(len(stretch.block.trials) * stretch.trial_seconds for stretch in stage)
        self._unwritten[point] = sum(len(block.trials) for block in blocks)
        self.totals.trials += self._unwritten[point]
        self.totals.seconds += seconds
        self._seconds_queued += seconds
        return stage

    def _stages_of(self, point: Point) -> Iterator[list[Block]]:
        """The missing blocks of each stage that has any. Resume it only once they are written."""
        study, store = self._study, self._store
        for trials in stages(study, point):
            if trials.start:
                if meets_target(study, store.reader, point, trials.start):
                    return
                store.want([trials.stop], point)
            blocks, failures = missing_blocks(study, store.reader, point, trials)
            self.totals.failures += failures
            if blocks:
                yield blocks

    def _missing_refinements(self) -> Iterator[Job]:
        study, read = self._study, self._store.read_study
        if not study.kernels:
            return
        unknown = np.isnan(read("refined_h_mean") + read("refined_var") + read("refined_error"))
        missing = (unknown.any(axis=-1) & (read("refined_reason") == "")).any(axis=(1, 2))
        for point in (study.points[i] for i in np.flatnonzero(missing)):
            work = Refinement(point, tuple(study.kernels.values()), study.gammas)
            yield Job(work, refined.peak_bytes(study.population.at(point)))
