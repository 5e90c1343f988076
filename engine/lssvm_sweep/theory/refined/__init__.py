"""The refined theory: the moments of h at finite size and any gamma. docs/theory.md derives it."""

from lssvm_sweep.theory.refined.prediction import Refined, peak_bytes, refine

__all__ = ["Refined", "peak_bytes", "refine"]
