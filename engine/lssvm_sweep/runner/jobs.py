"""What a worker is asked to do, and how it does it."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from distributed import get_worker

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.model import Model
from lssvm_sweep.errors import RunError
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.runner import versions
from lssvm_sweep.runner.memory import budget
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.study import Population
from lssvm_sweep.theory.refined import refine
from lssvm_sweep.trials.block import Block
from lssvm_sweep.trials.execute import run_block
from lssvm_sweep.trials.process import one_thread


@dataclass(frozen=True, eq=False)
class Refinement:
    """The refined theory of one point."""

    point: Point
    kernels: tuple[Kernel, ...]
    gammas: tuple[float, ...]

    def __call__(self, model: Model) -> dict[str, Array]:
        with one_thread():
            theory = refine(model, self.point.n, self.point.n1, self.kernels, np.array(self.gammas))
        return {
            "refined_h_mean": theory.h_mean,
            "refined_var": theory.var,
            "refined_error": theory.error,
            "refined_reason": theory.reason,
        }


@dataclass(frozen=True, eq=False)
class Job:
    work: Block | Refinement
    memory: int
    """Estimated, in bytes."""
    seconds: float = 0.0
    """Estimated."""

    def __str__(self) -> str:
        if isinstance(self.work, Refinement):
            return f"the refined theory at {self.work.point}"
        trials = self.work.trials
        return f"the block of trials {trials[0]} to {trials[-1]} at {self.work.point}"


@dataclass(frozen=True, eq=False)
class Finished:
    results: dict[str, Array]
    cpu_seconds: float


def hold(population: Population) -> Population:
    """As a task's result, the data moves between workers, and comes back if they are all lost."""
    return population


def perform(population: Population, job: Job, driver: Mapping[str, str]) -> Finished:
    """`driver` holds the driver's versions: a worker may have joined since they were checked."""
    worker = get_worker()
    if mismatch := versions.mismatch(driver, versions.installed()):
        raise RunError(f"the worker {worker.address} has {mismatch}")
    with _MEMORY.reserved(job.memory, budget(worker.memory_manager.memory_limit)):
        start = time.thread_time()
        model = population.at(job.work.point)
        results = run_block(model, job.work) if isinstance(job.work, Block) else job.work(model)
        return Finished(results, time.thread_time() - start)


class _Ledger:
    """The memory promised to this worker's threads. A job waits until its need fits."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._promised = 0

    @contextmanager
    def reserved(self, need: int, available: float) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._promised or self._promised + need <= available)
            self._promised += need
        try:
            yield
        finally:
            with self._changed:
                self._promised -= need
                self._changed.notify_all()


_MEMORY = _Ledger()
