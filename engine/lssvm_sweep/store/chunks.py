"""Zarr arrays by their metadata, and their chunks by key.

An array is always opened from the root's copy of its metadata: its own may be behind.
"""

import json
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import zarr
from zarr.abc.store import Store
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore, StorePath

from lssvm_sweep.store.layout import ArrayPlan

Metadata = dict[str, Any]
Region = tuple[slice, ...]
ZarrArray = Any

CHUNK_KEY = re.compile(r"([^/]+)/c([./])\d+(?:\2\d+)*")
"""Groups: the array's name and the separator."""
UNREADABLE = (RuntimeError, ValueError)
"""What Zarr raises for a chunk that fails its checksum or has the wrong size."""


def describe(plan: ArrayPlan, separator: str) -> Metadata:
    documents: dict[str, Any] = {}
    zarr.create_array(
        MemoryStore(documents),
        shape=plan.shape,
        chunks=plan.chunks,
        dtype=plan.dtype,
        fill_value=plan.fill_value,
        compressors=ZstdCodec(level=1, checksum=True),
        chunk_key_encoding={"name": "default", "separator": separator},  # type: ignore[typeddict-item]
        dimension_names=plan.dims,
        attributes={"long_name": plan.long_name},
    )
    return json.loads(documents["zarr.json"].to_bytes())


def separator_of(metadata: Metadata) -> str:
    return metadata["chunk_key_encoding"]["configuration"]["separator"]


def open_array(store: Store, name: str, metadata: Metadata) -> ZarrArray:
    """It writes even a chunk that is all fill, so that a missing chunk is always damage."""
    config = {"write_empty_chunks": True}
    return zarr.Array(zarr.AsyncArray(dict(metadata), StorePath(store, name), config))  # type: ignore


def key_of(array: ZarrArray, index: tuple[int, ...]) -> str:
    return f"{array.path}/{array.metadata.encode_chunk_key(index)}"


def chunks_of(array: ZarrArray) -> Iterator[tuple[str, Region]]:
    """The key and the region of every chunk, stored or not."""
    for index in product(*map(range, array.cdata_shape)):
        edges = zip(index, array.chunks, array.shape, strict=True)
        yield key_of(array, index), tuple(slice(i * c, min(i * c + c, end)) for i, c, end in edges)


def keys_under(array: ZarrArray, region: Region) -> Iterator[str]:
    """Of the chunks that overlap `region`."""
    edges = zip(region, array.chunks, strict=True)
    spans = (range(part.start // c, (part.stop - 1) // c + 1) for part, c in edges)
    return (key_of(array, index) for index in product(*spans))
