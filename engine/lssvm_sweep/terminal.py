"""Printing that users' text cannot turn into commands, and that a closed pipe cannot break off."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

# All control characters but the tab and the newline, and those that reorder a line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text, with each control character spelled as its escape."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    """Print a line on standard error."""
    _Guarded(sys.stderr).write(f"{text}\n")


@contextmanager
def guarded_output() -> Iterator[None]:
    """Inside, all that is printed on standard output is guarded as a note is."""
    with redirect_stdout(_Guarded(sys.stdout)):  # type: ignore[type-var]
        yield


class _Guarded(io.TextIOBase):
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # Python has None for one that the shell closed.

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"  # A batch job's locale may be plain ASCII.
        try:
            self._stream.write(
                printable(text).encode(encoding, "backslashreplace").decode(encoding)
            )
            self._stream.flush()
        except BrokenPipeError:  # The reader, such as `head`, has seen all that it wants.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)
