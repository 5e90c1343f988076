"""The two theories, as a store holds them."""

from typing import Literal

import xarray as xr

from lssvm_sweep.analysis.selections import check_choice, load, variable
from lssvm_sweep.analysis.streaming import Variables

Theory = Literal["asymptotic", "refined"]

QUANTITIES = ("h_mean", "var", "error")
CAVEAT = (
    "The theorem's error rates assume that h is Gaussian within each class. On real data and for "
    "narrow kernels it is not, and they can be poor even where the mean and the variance are "
    "right. The refined theory gives h a skewed law for Gaussian classes without strong spikes. On "
    "real data it takes the shape of h from the data, but only at g = c2 - c1 and for small gamma."
)
"""The attribute `caveat` of every result that holds a predicted error rate."""

_PREFIXES = {"asymptotic": "theory", "refined": "refined"}


def check_theory(theory: object) -> None:
    check_choice("theory", theory, _PREFIXES)


def prediction(ds: xr.Dataset, theory: Theory) -> Variables:
    """The theory's value of each of QUANTITIES, in memory: (point..., kernel, gamma, cls)."""
    check_theory(theory)
    return load({name: variable(ds, f"{_PREFIXES[theory]}_{name}") for name in QUANTITIES})


def law_of(ds: xr.Dataset, theory: Theory) -> tuple[xr.Variable, xr.Variable, xr.Variable]:
    """The mean, variance and skewness of h. Where a theory gives no skewness, h is normal."""
    predicted = prediction(ds, theory)
    skewness = xr.zeros_like(predicted["var"])
    if (name := f"{_PREFIXES[theory]}_skewness") in ds.data_vars:
        skewness = load({name: variable(ds, name)})[name].fillna(0)
    return predicted["h_mean"], predicted["var"], skewness
