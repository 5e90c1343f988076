"""One self-contained HTML page about a store."""

from lssvm_sweep.report.page import render

__all__ = ["render"]
