"""The two theories, as a store holds them."""

from typing import Literal

import xarray as xr

from lssvm_sweep.analysis.selections import check_choice, load, variable
from lssvm_sweep.analysis.streaming import Variables

Theory = Literal["asymptotic", "refined"]

QUANTITIES = ("h_mean", "var", "error")
CAVEAT = (
    "Predicted error rates assume that h is Gaussian within each class. On real data and for "
    "narrow kernels it is not, and they can be poor even where the mean and the variance are "
    "right. The exception is the refined theory on real data at g = c2 - c1, which takes the "
    "shape of h from the data and holds for small gamma."
)
"""The attribute `caveat` of every result that holds a predicted error rate."""

_PREFIXES = {"asymptotic": "theory", "refined": "refined"}


def check_theory(theory: object) -> None:
    check_choice("theory", theory, _PREFIXES)


def prediction(ds: xr.Dataset, theory: Theory) -> Variables:
    """The theory's value of each of QUANTITIES, in memory: (point..., kernel, gamma, cls)."""
    check_theory(theory)
    return load({name: variable(ds, f"{_PREFIXES[theory]}_{name}") for name in QUANTITIES})
