"""The workers that are there now: how many, how large, and with which versions."""

import math
import time
from typing import Any

from distributed import Client

from lssvm_sweep.errors import InputError, RunError
from lssvm_sweep.runner import versions
from lssvm_sweep.runner.events import Listener
from lssvm_sweep.runner.memory import budget, require_fit


class Workers:
    def __init__(self, client: Client, listen: Listener, patience: float) -> None:
        """After `patience` seconds without a worker, it says that it is waiting."""
        self.client, self._listen, self._patience = client, listen, patience
        self.by_address: dict[str, dict[str, Any]] = {}
        self.threads = 0
        self._budgets: dict[str, float] = {}
        self._looked = -math.inf
        self._notice_due = time.monotonic() + patience

    def refresh(self) -> bool:
        """Ask the scheduler, unless that was done just now. Returns whether it was asked."""
        now = time.monotonic()
        if self.by_address and now < self._looked + 1 + len(self.by_address) / 200:
            return False
        self._looked = now
        self.by_address = _workers(self.client)
        self.threads = sum(worker["nthreads"] for worker in self.by_address.values())
        self._budgets = {
            address: budget(w["memory_limit"]) for address, w in self.by_address.items()
        }
        if self.by_address:
            self._notice_due = now + self._patience
        elif now > self._notice_due:
            self._notice_due = now + 300
            address = self.client.scheduler_info()["address"]
            self._listen(f"waiting for workers to join {address}")
        return True

    def able_to_hold(self, need: int) -> list[str] | None:
        """The workers with enough memory; None if all have."""
        able = [address for address, available in self._budgets.items() if need <= available]
        return None if len(able) == len(self.by_address) else able


def check_workers(client: Client, what: str, need: int) -> None:
    """Refuse a cluster whose present workers would give other numbers, or are all too small."""
    for address, theirs in client.run(versions.installed, on_error="return").items():
        if isinstance(theirs, OSError):
            continue  # It has just left.
        if isinstance(theirs, BaseException):
            raise InputError(f"the worker {address} cannot import lssvm-sweep: {theirs}")
        if mismatch := versions.mismatch(versions.installed(), theirs):
            raise InputError(f"the worker {address} has {mismatch}; install the same on both")
    if limits := [worker["memory_limit"] for worker in _workers(client).values()]:
        require_fit(what, need, max(limits, key=budget), "the largest worker")


def _workers(client: Client) -> dict[str, dict[str, Any]]:
    if client.status != "running":
        raise RunError("the connection to the scheduler was lost")
    return client.scheduler_info(n_workers=-1).get("workers", {})
