"""How a grid is laid out in Zarr: every array's shape and chunks, and the coordinates."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Spec
from lssvm_sweep.store.variables import OF_A_POINT, Variable, tables
from lssvm_sweep.study.grid import Grid
from lssvm_sweep.study.study import n_test_at, share

_CHUNK = 2**15
"""Values to a chunk: enough for readers, few enough for the driver to rewrite with each block."""

_AXIS_NAMES = {
    "n": "training samples",
    "ratio": "p / n, as asked",
    "p": "dimension",
    "c1": "share of class 1, as asked",
    "kernel": "kernel",
    "gamma": "regularisation gamma",
    "classifier": "classifier",
}


@dataclass(frozen=True, eq=False)
class ArrayPlan:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: type
    long_name: str
    values: Array | None = None
    """Of a coordinate, which follows from the grid."""

    @property
    def is_resizable(self) -> bool:
        return _counts_trials(self.dims)

    @property
    def is_sparse(self) -> bool:
        """Whether a chunk is stored only once a trial in it has run. All others always are."""
        return self.values is None and self.is_resizable

    @property
    def fill_value(self) -> Any:
        return "" if self.dtype is str else np.nan if np.issubdtype(self.dtype, np.floating) else 0


@dataclass(frozen=True, eq=False)
class Layout:
    grid: Grid
    trials: int
    keep_scores: int
    n_test: Expression

    @cached_property
    def coordinates(self) -> dict[str, ArrayPlan]:
        plans = {}
        for name, dims, values, long_name in self._coordinates():
            dtype = str if values.dtype == object else values.dtype.type
            chunks = (4 * _CHUNK,) if _counts_trials(dims) else values.shape
            plans[name] = ArrayPlan(dims, values.shape, chunks, dtype, long_name, values)
        return plans

    @cached_property
    def arrays(self) -> dict[str, ArrayPlan]:
        variables = dict(OF_A_POINT)
        for table in tables(self.grid):
            variables |= table.variables
        return self.coordinates | {
            name: self._plan(variable)
            for name, variable in variables.items()
            if self.keep_scores or name != "scores"
        }

    @property
    def auxiliary(self) -> list[str]:
        """The coordinates that are not dimensions."""
        return [name for name, plan in self.coordinates.items() if plan.dims != (name,)] + ["tau"]

    def _plan(self, variable: Variable) -> ArrayPlan:
        dims = (*self.grid.axes, *variable.dims)
        sizes = {dim: self.coordinates[dim].shape[0] for dim in dims}
        shape = tuple(sizes.values())
        return ArrayPlan(dims, shape, self._chunks(sizes), variable.dtype, variable.long_name)

    def _chunks(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """A chunk holds all the cells of a point, so that a trial's status is written at once.

        Its shape does not depend on the number of trials, so more of them move nothing.
        """
        chunks = {dim: 1 if dim in self.grid.axes else size for dim, size in sizes.items()}
        cells = math.prod(sizes.get(dim, 1) for dim in ("kernel", "gamma", "classifier"))
        if "trial" in sizes:
            chunks["trial"] = max(_CHUNK // (2 * cells), 1)
        elif "kept_trial" in sizes:
            fitting = 4 * _CHUNK // (cells * sizes["sample"])
            chunks["kept_trial"] = min(max(fitting, 1), self.keep_scores)
        else:
            for dim in reversed(list(self.grid.axes)):
                chunks[dim] = min(max(_CHUNK // math.prod(chunks.values()), 1), sizes[dim])
        return tuple(chunks.values())

    def _coordinates(self) -> Iterator[tuple[str, tuple[str, ...], Array, str]]:
        grid = self.grid
        for dim, members in grid.members.items():
            if members:
                yield dim, (dim,), grid.labels(dim), _AXIS_NAMES.get(dim, f"parameter {dim}")
        yield "trial", ("trial",), np.arange(self.trials), "trial number"
        yield "cls", ("cls",), np.array([1, 2]), "class"

        def shares(dim: str) -> Array:
            return np.array([[share(n, x) for x in grid.axes[dim]] for n in grid.axes["n"]])

        n, n1 = grid.labels("n")[:, None], shares("c1")
        n_test = np.array([n_test_at(self.n_test, size) for size in grid.labels("n")])
        if "ratio" in grid.axes:
            yield "p", ("n", "ratio"), shares("ratio"), _AXIS_NAMES["p"]
        yield "n1", ("n", "c1"), n1, "training samples of class 1"
        yield "offset", ("n", "c1"), (n - 2 * n1) / n, "c2 - c1, as realised"
        yield "n_test", ("n",), n_test, "test points per class"

        if grid.kernels and self.keep_scores:
            kept = np.arange(min(self.keep_scores, self.trials))
            yield "kept_trial", ("kept_trial",), kept, "number of a trial that kept its scores"
            yield "sample", ("sample",), np.arange(n_test.max()), "test point"
        for dim, prefix in (("kernel", ""), ("classifier", "classifier_")):
            for name, values, long_name in _spec_columns(dim, prefix, grid.members[dim]):
                yield name, (dim,), values, long_name


def _counts_trials(dims: tuple[str, ...]) -> bool:
    return "trial" in dims or "kept_trial" in dims


def _spec_columns(
    dim: str, prefix: str, specs: tuple[Spec, ...]
) -> Iterator[tuple[str, Array, str]]:
    if not specs:
        return
    yield f"{dim}_spec", np.array([s.as_json() for s in specs], object), f"{dim}, as JSON"
    yield f"{dim}_family", np.array([s.kind for s in specs], object), f"{dim} family"
    options = [spec.flat_options() for spec in specs]
    for key in sorted(set().union(*options)):
        if any(isinstance(row.get(key), str) for row in options):
            column = np.array([str(row.get(key, "")) for row in options], object)
        else:
            column = np.array([row.get(key, np.nan) for row in options])
        yield prefix + key, column, f"{dim} option {key}"
