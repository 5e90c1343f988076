"""Keeping a bounded window of jobs on the cluster until the backlog is empty."""

import asyncio
import concurrent.futures
import itertools
import queue
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, KilledWorker

from lssvm_sweep import units
from lssvm_sweep.errors import RunError
from lssvm_sweep.runner import versions
from lssvm_sweep.runner.backlog import Backlog
from lssvm_sweep.runner.events import Listener, Progress
from lssvm_sweep.runner.jobs import Finished, Job, hold, perform
from lssvm_sweep.runner.memory import limit_for
from lssvm_sweep.runner.signals import Interrupts
from lssvm_sweep.runner.workers import Workers
from lssvm_sweep.study.study import Population

_JOBS_PER_THREAD = 3
_POLL_SECONDS = 0.25

_Result = concurrent.futures.Future[Finished]


@dataclass(frozen=True, eq=False)
class _Flight:
    job: Job
    future: "Future[Finished]"
    only_on: list[str] | None
    is_alone: bool


class Window:
    def __init__(
        self,
        workers: Workers,
        population: Population,
        backlog: Backlog,
        interrupts: Interrupts,
        listen: Listener,
    ) -> None:
        self._workers, self._client = workers, workers.client
        self._population, self._backlog = population, backlog
        self._interrupts, self._listen = interrupts, listen
        # One group of keys for the whole run: the scheduler keeps a record of every group.
        self._keys = zip(itertools.repeat(f"trials-{uuid.uuid4().hex}"), itertools.count())
        self._data: Future[Population] | None = None
        self._flights: dict[_Result, _Flight] = {}
        self._landed: queue.SimpleQueue[_Result] = queue.SimpleQueue()
        self._again: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._too_large: list[Job] = []
        self._problems: list[str] = []

    def drain(self, each_minute: Callable[[], None]) -> None:
        """Run every job. Raises RunError, once the rest is done, if any had to be given up."""
        next_minute = time.monotonic() + 60
        try:
            while any((self._backlog, self._flights, self._again, self._suspects, self._too_large)):
                if self._workers.refresh():
                    self._follow_the_workers()
                self._fill()
                self._land_one(timeout=_POLL_SECONDS)
                self._report()
                if time.monotonic() > next_minute:
                    next_minute += 60
                    each_minute()
        except KeyboardInterrupt:
            while not self._landed.empty():
                self._land_one(timeout=0)
            raise
        finally:
            for result in list(self._flights):
                self._recall(result)
            if self._data is not None:
                self._data.release()
        if self._problems:
            others = len(self._problems) - 1
            raise RunError(self._problems[0] + (f" (and {others} more)" if others else ""))

    def _report(self) -> None:
        totals = self._backlog.totals
        fraction = totals.seconds_done / totals.seconds if totals.seconds else 0.0
        self._listen(
            Progress(totals.trials_done, totals.trials, fraction, len(self._workers.by_address))
        )

    def _fill(self) -> None:
        threads = self._workers.threads
        if self._suspects or any(flight.is_alone for flight in self._flights.values()):
            # Dask blames every task that a dying worker held. Only one that is alone is guilty.
            if threads and not self._flights:
                self._submit(self._suspects.popleft(), is_alone=True)
            return
        while len(self._flights) < _JOBS_PER_THREAD * threads and (self._again or self._backlog):
            self._submit(self._again.popleft() if self._again else self._backlog.take(threads))

    def _submit(self, job: Job, is_alone: bool = False) -> None:
        only_on = self._workers.able_to_hold(job.memory)
        if only_on == []:
            if not self._too_large:
                self._listen(f"waiting for a worker of {units.size(limit_for(job.memory))}: {job}")
            self._too_large.append(job)
            return
        if self._data is None or self._data.status in ("error", "cancelled"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._data = self._client.submit(hold, self._population, pure=False)
        future = self._client.submit(
            perform, self._data, job, versions.installed(), key=next(self._keys), workers=only_on
        )
        # Fetched on Dask's own loop, so that a worker that is cut off stalls nothing else.
        loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
        result = asyncio.run_coroutine_threadsafe(_fetch(self._client, future), loop)
        self._flights[result] = _Flight(job, future, only_on, is_alone)
        result.add_done_callback(self._landed.put)

    def _land_one(self, timeout: float) -> None:
        try:
            result = self._landed.get(timeout=timeout)
        except queue.Empty:
            return
        with self._interrupts.deferred():
            if (flight := self._flights.pop(result, None)) is None:
                return
            flight.future.release()
            try:
                finished = result.result()
            except concurrent.futures.CancelledError:
                raise RunError("the scheduler was lost, or has cancelled the run") from None
            except Exception as error:
                self._on_error(flight, error)
            else:
                self._backlog.finish(flight.job, finished)

    def _on_error(self, flight: _Flight, error: Exception) -> None:
        need = f"it needs about {units.size(flight.job.memory)} of memory"
        if isinstance(error, RunError):
            raise error
        if not isinstance(error, KilledWorker):
            self._give_up(flight.job, f"raised {type(error).__name__}: {error}")
        elif flight.is_alone:
            self._give_up(flight.job, f"keeps killing its worker, even alone; {need}")
        else:
            self._listen(f"workers were lost while they held {flight.job}; it will be run alone")
            self._suspects.append(flight.job)

    def _give_up(self, job: Job, why: str) -> None:
        self._problems.append(f"{job} {why}")
        self._listen(f"{job} {why}")
        self._backlog.abandon(job)
        self._suspects = deque(other for other in self._suspects if not _alike(job, other))

    def _recall(self, result: _Result) -> Job:
        flight = self._flights.pop(result)
        flight.future.release()  # This also ends its fetch.
        return flight.job

    def _follow_the_workers(self) -> None:
        """Submit again the large jobs whose workers have all left, or have just come."""
        waiting, self._too_large = self._too_large, []
        for job in waiting:
            (
                self._too_large if self._workers.able_to_hold(job.memory) == [] else self._again
            ).append(job)
        for result, flight in list(self._flights.items()):
            if flight.only_on and self._workers.by_address.keys().isdisjoint(flight.only_on):
                self._again.append(self._recall(result))


async def _fetch(client: Client, future: "Future[Finished]") -> Any:
    return await client.gather(future, asynchronous=True)


def _alike(job: Job, other: Job) -> bool:
    return job.work.point is other.work.point and type(job.work) is type(other.work)
