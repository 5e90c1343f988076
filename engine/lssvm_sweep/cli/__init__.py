"""The command line. Its commands import the numerical stack only when they run."""

import logging
import sys
import warnings

from lssvm_sweep import terminal
from lssvm_sweep.cli.commands import app
from lssvm_sweep.errors import InputError, RunError


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: terminal.note(
        f"lssvm-sweep: warning: {message}"
    )
    # aiohttp logs an upload to S3 that was cut off, though the run reports that error itself.
    logging.getLogger("asyncio").addFilter(lambda log: "ClientRequest" not in log.getMessage())
    try:
        with terminal.guarded_output():
            app()
    except (InputError, RunError) as error:
        terminal.note(f"lssvm-sweep: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
