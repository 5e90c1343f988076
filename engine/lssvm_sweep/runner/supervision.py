"""Keeping alive the workers that a run starts itself, on this machine or in a batch system.

Dask's clusters start workers, but do not say when that fails, and do not replace a batch job that
had several processes or that never connected. So they only hold the scheduler here.
"""

import asyncio
import getpass
import itertools
import re
import shlex
import subprocess
import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
import psutil
from distributed import SpecCluster, Status

from lssvm_sweep import units
from lssvm_sweep.errors import RunError
from lssvm_sweep.runner.events import Listener

_ATTEMPTS = 3
_ABSENT_SECONDS = 60
"""How long a worker may take to come back, when its process is restarted."""
_START_SECONDS = 120
_STOPPED_SECONDS = 5
CLOSE_SECONDS = 10

# Each prints a line that starts with the job's number, for every job that is queued or running.
_LIST_JOBS = {
    "slurm": "squeue --all --noheader --format=%i --user={user}",
    "pbs": "qselect -u {user}",
    "sge": "qstat -u {user}",
    "lsf": "bjobs -u {user}",
    "htcondor": "condor_q {user} -autoformat ClusterId",
}


@dataclass(eq=False)
class _Launch:
    """One attempt to start a local worker, or a batch job with its workers."""

    starting: Future[None] = field(init=False)
    handle: Any = None
    """Dask's `Nanny` or dask-jobqueue's `Job`, once it is made."""
    began: float = field(default_factory=time.monotonic)
    last_seen: float | None = None
    stopped_since: float | None = None


class Supervisor(ABC):
    """Holds a cluster at `size` launches, and ends the run if they keep failing."""

    def __init__(self, cluster: SpecCluster, size: int, listen: Listener) -> None:
        self._cluster: Any = cluster
        self._size, self._listen = size, listen
        self._names = (f"worker{number}" for number in itertools.count())
        self._launches: dict[str, _Launch] = {}
        self._failures = self._results = 0
        self._pause, self._due = 1.0, time.monotonic() + 1

    def fill(self) -> list[Future[None]]:
        """Begin the launches that are lacking. Returns a future for the start of each."""
        new = {next(self._names): _Launch() for _ in range(self._size - len(self._launches))}
        for name, launch in new.items():
            launch.starting = self._on_loop(self._start(name, launch))
            self._launches[name] = launch
        return [launch.starting for launch in new.values()]

    def workers(self) -> dict[str, dict[str, Any]]:
        """The workers by address. The scheduler announces each change, so this asks it nothing."""
        return dict(self._cluster.scheduler_info["workers"])

    def check(self, results: int) -> None:
        """Replace the launches that have ended. `results` counts the run's finished tasks."""
        now = time.monotonic()
        if results > self._results:
            self._failures, self._results = 0, results
        present = {str(worker["name"]).partition("-")[0] for worker in self.workers().values()}
        absent = {}
        for name, launch in self._launches.items():
            if name not in present:
                absent[name] = launch
                continue
            if launch.last_seen is None or len(present) == self._size:
                self._pause, self._due = 1.0, now
            launch.last_seen = now
        if not absent or now < self._due:
            return
        # Ever more rarely, to spare a batch system that has a long queue or a broken node.
        self._due, self._pause = now + self._pause, min(2 * self._pause, 60)
        for name, why in self._ended(absent):
            self._on_loop(self._stop(self._launches.pop(name)))
            self._failures += 1
            if self._failures >= _ATTEMPTS * self._size and not present:
                raise RunError(self._verdict(why))
            self._listen(f"{why}; starting another")
        self.fill()

    def close(self) -> None:
        """End every launch. Dask can wait for ever on a worker that was just restarting."""
        stopping = [self._on_loop(self._stop(launch)) for launch in self._launches.values()]
        with suppress(TimeoutError):
            for future in stopping:
                future.result(CLOSE_SECONDS)

    def _on_loop(self, coroutine: Any) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._cluster.loop.asyncio_loop)

    async def _start(self, name: str, launch: _Launch) -> None:
        scheduler, spec = self._cluster.scheduler, self._cluster.new_spec
        address = scheduler.contact_address or scheduler.address
        launch.handle = spec["cls"](address, name=name, **spec["options"])
        await launch.handle

    async def _stop(self, launch: _Launch) -> None:
        with suppress(Exception):  # A job that is being submitted has no number to cancel yet.
            await asyncio.wrap_future(launch.starting)
        with suppress(Exception):
            await launch.handle.close()

    @abstractmethod
    def _ended(self, absent: dict[str, _Launch]) -> list[tuple[str, str]]:
        """The name of each launch without workers that will bring none, and what became of it."""

    @abstractmethod
    def _verdict(self, why: str) -> str:
        """The error that ends the run. `why` tells what became of the last launch."""


class LocalSupervisor(Supervisor):
    """Each launch is a nanny, which itself restarts a worker that dies."""

    def check(self, results: int) -> None:
        for launch in self._launches.values():
            with suppress(psutil.NoSuchProcess):
                self._kill_if_stopped(launch)
        super().check(results)

    def _kill_if_stopped(self, launch: _Launch) -> None:
        pid, now = launch.handle and launch.handle.pid, time.monotonic()
        if not pid or (process := psutil.Process(pid)).status() != psutil.STATUS_STOPPED:
            launch.stopped_since = None
        elif launch.stopped_since is None:
            launch.stopped_since = now
        elif now > launch.stopped_since + _STOPPED_SECONDS:
            self._listen(f"a worker (process {pid}) was stopped by a signal; starting another")
            process.kill()
            launch.stopped_since = None

    def _ended(self, absent: dict[str, _Launch]) -> list[tuple[str, str]]:
        return [(name, why) for name, launch in absent.items() if (why := self._fate(launch))]

    def _fate(self, launch: _Launch) -> str | None:
        if not launch.starting.done():
            if time.monotonic() < launch.began + _START_SECONDS:
                return None
            return f"a worker did not start in {units.duration(_START_SECONDS)}"
        if error := launch.starting.exception():
            return f"a worker could not start ({error.__cause__ or error})"
        if launch.handle.status != Status.running or _has_left(launch):
            return "a worker ended and did not come back"
        return None

    def _verdict(self, why: str) -> str:
        return f"the workers on this machine keep failing: {why}. Any error of theirs is above"


class BatchSupervisor(Supervisor):
    """Each launch is a job of the batch system."""

    _has_warned = False

    def _ended(self, absent: dict[str, _Launch]) -> list[tuple[str, str]]:
        submitted = {name: launch for name, launch in absent.items() if launch.starting.done()}
        listed = self._listed(next(iter(submitted.values())).handle) if submitted else None
        ended = []
        for name, launch in submitted.items():
            number = launch.handle.job_id
            if error := launch.starting.exception():
                ended.append((name, f"a job was refused ({' '.join(str(error).split())})"))
            elif _has_left(launch) or (listed is not None and number.split(".")[0] not in listed):
                when = "" if launch.last_seen else " before any of its workers had connected"
                ended.append((name, f"job {number} ended{when}"))
        return ended

    def _listed(self, job: Any) -> set[str] | None:
        """The numbers of the user's unfinished jobs; None if the batch system does not tell."""
        command = _LIST_JOBS[job.config_name].format(user=getpass.getuser()).split()
        if job.config_name == "slurm":  # The jobs may go to another cluster than the default.
            for option in re.findall(
                r"^#SBATCH ((?:-M|--clusters?\b[= ]).*)", job.job_header, re.M
            ):
                command += shlex.split(option)
        try:
            listing = subprocess.run(command, capture_output=True, check=True, timeout=30).stdout
        except (OSError, subprocess.SubprocessError):
            if not self._has_warned:
                self._listen(
                    f"`{shlex.join(command)}` failed, so a job may die in the queue unseen"
                )
            self._has_warned = True
            return None
        return {number.decode() for number in re.findall(rb"^\s*(\d+)", listing, re.M)}

    def _verdict(self, why: str) -> str:
        options = self._cluster.new_spec["options"]
        key = f"jobqueue.{options['config_name']}.log-directory"
        if folder := dask.config.get(key, None):
            logs = f"Their logs are in {Path(folder).absolute()}"
        else:
            logs = f"Look for their logs in {Path.cwd()}, or choose a folder with {key}"
        return f"{self._failures} jobs in a row gave no result; the last time, {why}. {logs}"


def _has_left(launch: _Launch) -> bool:
    return launch.last_seen is not None and time.monotonic() > launch.last_seen + _ABSENT_SECONDS
