"""The refined theory: the law of h at finite size and any gamma. See docs/refined-theory.md."""

from lssvm_sweep.theory.refined.prediction import Refined, peak_bytes, refine

__all__ = ["Refined", "peak_bytes", "refine"]
