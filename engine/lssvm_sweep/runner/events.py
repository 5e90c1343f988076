"""What a run says of itself. It prints nothing: whoever started it listens."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """In trials of a point, counting this run's alone. `target_se` may raise the total."""

    done: int
    total: int
    fraction: float
    """Of the estimated CPU time."""
    workers: int


Event = Progress | str
"""Text is a notice."""
Listener = Callable[[Event], None]
