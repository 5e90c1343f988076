"""Putting the results of blocks into chunks, on the driver or on a worker."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from lssvm_sweep.arrays import Array, Ints
from lssvm_sweep.store.chunks import ChunkedArray, Metadata
from lssvm_sweep.store.variables import TABLES, Table
from lssvm_sweep.trials.block import NOT_RUN

Results = Mapping[str, Array]
"""What `run_block` returns."""


@dataclass(frozen=True, eq=False)
class Address:
    """Where a block lies in a store."""

    point: tuple[int, ...]
    cells: Mapping[str, Ints]
    """By dimension, the positions of its kernels, gammas and classifiers."""
    trials: range


def place(
    arrays: Mapping[str, ChunkedArray], table: Table, address: Address, results: Results
) -> None:
    """Assign a block's values and status. Every variable gets a chunk, even one that it lacks."""
    status, is_solved = arrays[table.status], results[table.status][..., 0] != NOT_RUN
    axes, trials = len(address.point), slice(address.trials.start, address.trials.stop)
    shape = status.shape[axes:-1]
    is_every_cell = is_solved.shape == shape and is_solved.all()
    point = [slice(i, i + 1) for i in address.point]
    for array in (arrays[name] for name in (*table.values, table.status) if name in arrays):
        # A variable may lack the last dimensions of a cell, as one of a kernel lacks gamma.
        dims = [dim for dim in table.dims if dim in array.dims]
        region = (*point, *(slice(0, size) for size in shape[: len(dims)]), trials)
        if (values := results.get(array.name)) is None:
            for index in array.indices(region):
                array.edit(index)
            continue
        region += tuple(slice(0, size) for size in values.shape[len(dims) + 1 :])
        if is_every_cell:
            array[region] = values[(np.newaxis,) * axes]
        else:
            solved = np.nonzero(is_solved.any(axis=tuple(range(len(dims), len(shape)))))
            cells = (address.cells[dim][at] for dim, at in zip(dims, solved, strict=True))
            stored = array[region]
            stored[(0,) * axes][tuple(cells)] = values[solved]
            array[region] = stored


@dataclass(frozen=True, eq=False)
class EncodedChunks:
    """Chunks joined in one array, which Dask sends without copying it."""

    keys: list[str]
    sizes: list[int]
    content: Array

    def by_key(self) -> dict[str, memoryview]:
        view, bounds = self.content.data, pairwise(accumulate(self.sizes, initial=0))
        return {key: view[a:b] for key, (a, b) in zip(self.keys, bounds, strict=True)}


def encode(
    metadata: Mapping[str, Metadata], blocks: Iterable[tuple[Address, dict[str, Array]]]
) -> EncodedChunks:
    """Move the variables in `metadata` out of each block's results, and into finished chunks.

    The blocks must be all that those chunks are to hold.
    """
    arrays = {name: ChunkedArray(name, described) for name, described in metadata.items()}
    for address, results in blocks:
        for table in TABLES:
            if table.status in arrays and table.status in results:
                place(arrays, table, address, results)
        for name in arrays:
            results.pop(name, None)
    chunks = {k: v for array in arrays.values() for k, v in array.take_changes().items()}
    content = np.frombuffer(b"".join(chunks.values()), np.uint8)
    return EncodedChunks(list(chunks), list(map(len, chunks.values())), content)
