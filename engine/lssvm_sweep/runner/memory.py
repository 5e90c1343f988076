"""How much of a worker's memory a job may use."""

import math

from lssvm_sweep import units
from lssvm_sweep.errors import InputError

_USABLE = 0.8
"""Past this share of its limit, Dask pauses a worker."""
_UNSPILLED = 0.75
"""Of the budget. By default Dask spills results that pass 0.6 of a worker's limit."""
_INTERPRETER = 150e6


def budget(memory_limit: float | None) -> float:
    """Dask gives 0 or None for a worker without a limit."""
    return _USABLE * memory_limit - _INTERPRETER if memory_limit else math.inf


def limit_for(need: float) -> float:
    """The least memory limit whose budget covers `need`."""
    return (need + _INTERPRETER) / _USABLE


def strip_budget(memory_limit: float | None) -> float:
    """Return how much a worker's strips may use without Dask moving them to disk."""
    return _UNSPILLED * budget(memory_limit)


def beside_strips(memory_limit: float | None) -> float:
    """Return how much of a worker's budget is left when it is full of strips."""
    return (1 - _UNSPILLED) * budget(memory_limit)


def strip_limit_for(need: float) -> float:
    """Return the least memory limit whose budget for strips covers `need`."""
    return limit_for(need / _UNSPILLED)


def require_fit(
    what: str, need: float, memory_limit: float | None, holder: str, remark: str
) -> None:
    if need > budget(memory_limit):
        raise InputError(
            f"{what} needs {units.size(need)} of memory, so a worker of "
            f"{units.size(limit_for(need))}, and {holder} has {units.size(memory_limit or 0)}"
            f"{remark}; use a smaller n or n_test, or larger workers"
        )
