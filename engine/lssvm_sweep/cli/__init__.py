"""The command line. Its commands import the numerical stack only when they run."""

import io
import sys
import warnings

from lssvm_sweep.cli.commands import app
from lssvm_sweep.errors import InputError, RunError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A batch job's locale may be plain ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"lssvm-sweep: warning: {message}\n"
    try:
        app()
    except (InputError, RunError) as error:
        print(f"lssvm-sweep: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
