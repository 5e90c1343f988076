"""How a grid is laid out in Zarr: every array's shape and chunks, and the coordinates."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lssvm_sweep.arrays import Array, Variable
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Spec
from lssvm_sweep.store.variables import tables
from lssvm_sweep.study.grid import Grid
from lssvm_sweep.study.predictions import theories
from lssvm_sweep.study.record import Statistic, record_as_json
from lssvm_sweep.study.study import n_test_at, share

_CHUNK = 2**15
"""Values to a chunk: enough for readers, few enough for one task to fill."""
_KEPT_CHUNK = 2**19
"""The same for scores, of which one trial has many."""
_FEWEST_TRIALS = 32
"""A store with fewer trials is laid out for this many, since it is likely to get more."""

_PLAIN_OPTIONS = frozenset(["sigma2", "sigma", "f", "f0", "f1", "f2", "flip"])
"""No parameter may have these names. Any other option's coordinate takes a reserved prefix."""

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
        return counts_trials(self.dims)

    @property
    def is_sparse(self) -> bool:
        """Whether a chunk is stored only once a trial in it has run. All others always are."""
        return self.values is None and self.is_resizable


@dataclass(frozen=True, eq=False)
class Layout:
    grid: Grid
    trials: int
    keep_scores: int
    n_test: Expression
    record: tuple[Statistic, ...] = ()

    def holding(self, other: "Layout") -> Self:
        """Return this layout with room for another's trials, scores and statistics."""
        record = {statistic.name: statistic for statistic in (*self.record, *other.record)}
        return replace(
            self,
            trials=max(self.trials, other.trials),
            keep_scores=max(self.keep_scores, other.keep_scores),
            record=tuple(record.values()),
        )

    @cached_property
    def coordinates(self) -> dict[str, ArrayPlan]:
        plans = {}
        for name, dims, values, long_name in self._coordinates():
            dtype = str if values.dtype == object else values.dtype.type
            chunks = (4 * _CHUNK,) if counts_trials(dims) else values.shape
            plans[name] = ArrayPlan(dims, values.shape, chunks, dtype, long_name, values)
        return plans

    @cached_property
    def arrays(self) -> dict[str, ArrayPlan]:
        variables: dict[str, Variable] = {}
        for table in tables(self.grid):
            variables |= table.variables
        variables |= {statistic.name: statistic.variable for statistic in self.record}
        for theory in theories(self.grid):
            variables |= theory.variables
        return self.coordinates | {
            name: self._plan(variable)
            for name, variable in variables.items()
            if self.keep_scores or "kept_trial" not in variable.dims
        }

    @property
    def auxiliary(self) -> list[str]:
        """The coordinates that are not dimensions."""
        return [name for name, plan in self.coordinates.items() if plan.dims != (name,)] + ["tau"]

    def attributes(self, before: Mapping[str, Any]) -> dict[str, Any]:
        """Return the root's attributes that describe this layout, given those that it had."""
        record = before.get("record", {}) | record_as_json(self.record)
        return {
            "grid": self.grid.as_json(),
            "coordinates": " ".join(self.auxiliary),
            "model": before["model"] | {"keep_scores": self.keep_scores},
            **({"record": record} if record else {}),
        }

    def _plan(self, variable: Variable) -> ArrayPlan:
        """A chunk holds all the cells of its points, so a trial's status is written at once."""
        points = self.grid.shape(self.grid.axes)
        sizes = {dim: self.coordinates[dim].shape[0] for dim in variable.dims}
        chunks = dict(sizes)
        if "trial" in sizes:
            tile, chunks["trial"] = self._tile_and_trials
        elif "kept_trial" in sizes:
            tile, chunks["kept_trial"] = self._kept_tile_and_trials(
                math.prod(sizes.values()) // sizes["kept_trial"]
            )
        else:
            tile = _tile(points, _CHUNK // math.prod(sizes.values()))
        return ArrayPlan(
            (*self.grid.axes, *sizes),
            (*points, *sizes.values()),
            (*tile, *chunks.values()),
            variable.dtype,
            variable.long_name,
        )

    @cached_property
    def _tile_and_trials(self) -> tuple[tuple[int, ...], int]:
        """The points and the trials of a chunk. Points share one only if they have few results."""
        cells = max(math.prod(self.grid.shape(table.dims)) for table in tables(self.grid))
        points = _CHUNK // 2 // (2 * cells * max(self.trials, _FEWEST_TRIALS))
        if "sample" in self.coordinates:
            scores = 2 * cells * self.coordinates["sample"].shape[0] * self.keep_scores
            points = min(points, 4 * _KEPT_CHUNK // scores)
        tile = _tile(self.grid.shape(self.grid.axes), points)
        return tile, max(_CHUNK // (2 * cells * math.prod(tile)), 1)

    def _kept_tile_and_trials(self, per_trial: int) -> tuple[tuple[int, ...], int]:
        """The same for what only some trials keep. Each chunk lies within one of `status`."""
        outer, trials = self._tile_and_trials
        room = _KEPT_CHUNK // per_trial
        fits = self.keep_scores <= trials
        kept = _even_part(self.keep_scores, room) if fits else _divisor(trials, room)
        return _tile(outer, room // kept, part=_divisor), kept

    def _coordinates(self) -> Iterator[tuple[str, tuple[str, ...], Array, str]]:
        grid = self.grid
        for dim, members in grid.members.items():
            if members:
                yield dim, (dim,), grid.labels(dim), _AXIS_NAMES.get(dim, f"parameter {dim}")
        yield "trial", ("trial",), np.arange(self.trials), "trial number"
        yield "cls", ("cls",), np.array([1, 2]), "class"

        def sizes(size: Callable[[float, float], int], dim: str) -> Array:
            return np.array([[size(n, x) for x in grid.axes[dim]] for n in grid.axes["n"]])

        n, n1 = grid.labels("n")[:, None], sizes(share, "c1")
        n_test = np.array([n_test_at(self.n_test, size) for size in grid.labels("n")])
        if "ratio" in grid.axes:
            yield "p", ("n", "ratio"), sizes(grid.dimension, "ratio"), _AXIS_NAMES["p"]
        yield "n1", ("n", "c1"), n1, "training samples of class 1"
        yield "offset", ("n", "c1"), (n - 2 * n1) / n, "c2 - c1, as realised"
        yield "n_test", ("n",), n_test, "test points per class"

        if grid.kernels and self.keep_scores:
            kept = np.arange(min(self.keep_scores, self.trials))
            yield "kept_trial", ("kept_trial",), kept, "number of a trial that kept its scores"
            yield "sample", ("sample",), np.arange(n_test.max()), "test point"
        if any("eigenvalue" in statistic.dims for statistic in self.record):
            yield "eigenvalue", ("eigenvalue",), np.arange(n.max()), "rank, from the least"
        for dim in ("kernel", "classifier"):
            for name, values, long_name in _spec_columns(dim, grid.members[dim]):
                yield name, (dim,), values, long_name


def _even_part(size: int, most: int) -> int:
    """The length of the fewest near-equal parts of `size` that are at most `most`, or else 1."""
    return math.ceil(size / math.ceil(size / max(most, 1)))


def _divisor(size: int, most: int) -> int:
    """The largest divisor of `size` that is at most `most`, or else 1."""
    return next((part for part in range(min(size, most), 1, -1) if size % part == 0), 1)


def _tile(
    shape: tuple[int, ...], most: int, part: Callable[[int, int], int] = _even_part
) -> tuple[int, ...]:
    """A box of at most `most` points, which fills the last dimensions first."""
    tile: tuple[int, ...] = ()
    for size in reversed(shape):
        tile = (part(size, most // math.prod(tile)), *tile)
    return tile


def counts_trials(dims: tuple[str, ...]) -> bool:
    return "trial" in dims or "kept_trial" in dims


def _spec_columns(dim: str, specs: tuple[Spec, ...]) -> Iterator[tuple[str, Array, str]]:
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
        is_plain = dim == "kernel" and key in _PLAIN_OPTIONS
        yield key if is_plain else f"{dim}_{key}", column, f"{dim} option {key}"
