"""One driver per store, with no lock left stuck by a crash."""

import json
import os
import socket
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lssvm_sweep.errors import InputError, RunError
from lssvm_sweep.store.location import LOCK, Location

LEASE_SECONDS = 20.0
"""How long a lease on S3 must stand unrenewed before another driver may take it."""


class Lock(ABC):
    @abstractmethod
    def check(self) -> None:
        """Call before each write. Raises RunError if the lock may have passed to another."""

    @abstractmethod
    def close(self) -> None: ...


def acquire(location: Location, notify: Callable[[str], None]) -> Lock:
    try:
        return _FileLock(location) if location.is_local else _Lease(location, notify)
    except OSError as error:
        raise InputError(f"cannot write to {location}: {error.strerror or error}") from None


def _holder() -> bytes:
    """Differs at each call, so that each renewal of a lease changes its ETag."""
    holder = f"process {os.getpid()} on {socket.gethostname()}"
    return json.dumps({"holder": holder, "nonce": uuid.uuid4().hex}).encode()


def _in_use(location: Location) -> InputError:
    holder = "another process"
    with suppress(ValueError, KeyError):
        holder = json.loads(location.read(LOCK) or "")["holder"]
    return InputError(f"{location} is being written by {holder}; wait for it, or stop it")


class _FileLock(Lock):
    """An flock, which the kernel drops when its process dies."""

    def __init__(self, location: Location) -> None:
        import fcntl  # Absent on Windows, where stores can still be read.

        self._path = Path(location.path(LOCK))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._location = location
        while True:
            self._file = self._path.open("a+b", buffering=0)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                self._file.close()
                raise _in_use(location) if isinstance(error, BlockingIOError) else error from None
            if self._is_held():
                break
            self._file.close()  # The last holder removed the file as we opened it.
        self._file.truncate(0)
        self._file.write(_holder())

    def _is_held(self) -> bool:
        try:
            return os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except FileNotFoundError:
            return False

    def check(self) -> None:
        if not self._is_held():
            raise RunError(f"{self._location} was moved, removed or unlocked during the run")

    def close(self) -> None:
        if self._is_held():
            self._path.unlink()
        self._file.close()


class _Lease(Lock):
    """An object on S3 that its holder keeps rewriting, each time only if no one else has.

    A rival times the silence on its own clock, so clocks need not agree.
    """

    def __init__(self, location: Location, notify: Callable[[str], None]) -> None:
        self._location = location
        self._renewing = threading.Lock()
        self._released = threading.Event()
        if not self._put(mode="create"):
            self._take_over(notify)
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def _put(self, **condition: str) -> bool:
        """False if the condition failed."""
        sent = time.time()  # Unlike the monotonic clock, this one runs while a laptop sleeps.
        try:
            reply = self._location.fs.pipe_file(self._location.path(LOCK), _holder(), **condition)
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        self._etag, self._renewed = reply["ETag"], sent
        return True

    def _current_etag(self) -> str | None:
        try:
            return self._location.fs.info(self._location.path(LOCK), refresh=True)["ETag"]
        except FileNotFoundError:
            return None

    def _take_over(self, notify: Callable[[str], None]) -> None:
        notify(f"{self._location} is locked; waiting {LEASE_SECONDS:g} s to see if its run is dead")
        first = etag = self._current_etag()
        deadline = time.monotonic() + LEASE_SECONDS
        while etag and etag == first and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 40)
            etag = self._current_etag()
        taken = etag == first and self._put(IfMatch=etag) if etag else self._put(mode="create")
        if not taken:
            raise _in_use(self._location)

    def _renew_if_older(self, seconds: float) -> bool:
        with self._renewing:
            return time.time() - self._renewed < seconds or self._put(IfMatch=self._etag)

    def _keep_alive(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 10):
            with suppress(Exception):  # If S3 stays out of reach, `check` ends the run.
                self._renew_if_older(0)

    def check(self) -> None:
        if not self._renew_if_older(LEASE_SECONDS / 4):
            raise RunError(f"another driver has taken over {self._location}")

    def close(self) -> None:
        self._released.set()
        with suppress(Exception):  # A lease that cannot be removed expires.
            if self._renew_if_older(0):
                self._location.delete([LOCK])
