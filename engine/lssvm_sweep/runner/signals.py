"""Ctrl-C and SIGTERM stop a run at once, though never in the middle of a write."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interrupts:
    def __init__(self) -> None:
        self._is_deferring = self._is_pending = False

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        is_repeated, self._is_pending = self._is_pending, self._is_deferring
        if is_repeated or not self._is_deferring:
            raise KeyboardInterrupt

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold a signal back until the end. A second one gets through."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self._is_pending:
            self._is_pending = False
            raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    """Inside, both signals raise KeyboardInterrupt. Only the main thread can arrange that."""
    interrupts = Interrupts()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, interrupts._on_signal) for number in numbers}
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
