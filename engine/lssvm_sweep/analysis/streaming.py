"""Statistics over trials, with only a part of the store in memory at a time.

The arrays are `xarray.Variable`s: they broadcast by name, and carry no labels to align.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import reduce
from math import prod
from operator import add

import xarray as xr

from lssvm_sweep.analysis.estimates import RunningMean
from lssvm_sweep.analysis.selections import load

Variables = Mapping[str, xr.Variable]

PART_SIZE = 2**20
"""The most values of one variable to hold at once, unless one trial of one point has more."""

_WITHIN_A_POINT = {"kernel", "gamma", "classifier", "trial", "cls", "sample", "threshold"}


def by_points(inputs: Variables, statistic: Callable[[Variables], Variables]) -> Variables:
    """`statistic` of a few points at a time, joined. It must keep the points' dimensions.

    Points that fit in memory reach it loaded, so that two passes over them read the store once.
    """
    # Axes with one value are set aside: NumPy allows 64 dimensions, and a statistic adds its own.
    if single := [
        d for d, size in _sizes(inputs).items() if size == 1 and d not in _WITHIN_A_POINT
    ]:
        fewer = {
            name: x.isel(dict.fromkeys(single, 0), missing_dims="ignore")
            for name, x in inputs.items()
        }
        return {
            name: x.set_dims((*single, *x.dims)) for name, x in by_points(fewer, statistic).items()
        }
    if _size(inputs) <= PART_SIZE:
        return statistic(load(inputs))
    for dim, length in _sizes(inputs).items():
        if dim not in _WITHIN_A_POINT and length > 1:
            results = [by_points(part, statistic) for part in parts(inputs, dim)]
            return {
                name: xr.Variable.concat(
                    [r[name].transpose(*first.dims) for r in results], str(dim)
                )
                for name, first in results[0].items()
            }
    return statistic(inputs)


def over_trials(inputs: Variables, per_trial: Callable[[Variables], xr.Variable]) -> Variables:
    """`simulated`, `se` and `trials` of `per_trial`, which gives NaN for a trial to leave out."""
    dims: list[Hashable] = []

    def running_mean(part: Variables) -> RunningMean:
        values = per_trial(load(part))
        if "trial" not in values.dims:
            values = values.set_dims(("trial", *values.dims))
        dims[:] = [dim for dim in values.dims if dim != "trial"]
        return RunningMean.of(values.transpose(*dims, "trial").values)

    total = reduce(add, map(running_mean, parts(inputs, "trial")))
    return {
        "simulated": xr.Variable(dims, total.mean),
        "se": xr.Variable(dims, total.se),
        "trials": xr.Variable(dims, total.count),
    }


def along_quantity(estimates: list[Variables]) -> dict[str, xr.Variable]:
    """The estimates of several quantities, stacked."""
    return {
        name: xr.Variable.concat([estimate[name] for estimate in estimates], "quantity")
        for name in estimates[0]
    }


def _sizes(inputs: Variables) -> dict[Hashable, int]:
    return {dim: length for values in inputs.values() for dim, length in values.sizes.items()}


def _size(inputs: Variables) -> int:
    """A bound on any array made of the inputs. Samples are counted before thresholds multiply."""
    sizes = _sizes(inputs)
    return max(sizes.pop("sample", 1), sizes.pop("threshold", 1)) * prod(sizes.values())


def parts(inputs: Variables, dim: Hashable) -> Iterator[Variables]:
    """Cut the inputs along `dim` into parts that fit in memory: at least one, even of no trials."""
    length = max(_sizes(inputs).get(dim, 1), 1)
    step = max(length * PART_SIZE // max(_size(inputs), 1), 1)
    for start in range(0, length, step):
        where = {dim: slice(start, start + step)}
        yield {name: values.isel(where, missing_dims="ignore") for name, values in inputs.items()}
