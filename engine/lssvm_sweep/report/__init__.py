"""Results in writing: one self-contained HTML page about a store, and tables for a paper."""

from lssvm_sweep.report.page import render

__all__ = ["render"]
