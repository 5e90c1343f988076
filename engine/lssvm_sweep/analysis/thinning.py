"""An even sample of a grid that is too large to show."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import xarray as xr

from lssvm_sweep.arrays import Ints


def even_positions(sizes: Mapping[str, int], most: int) -> dict[str, Ints]:
    """Along each dimension, for at most `most` combinations. Its last position is always kept."""
    counts = dict(sizes)
    while math.prod(counts.values()) > most:
        longest = max(counts, key=counts.__getitem__)
        counts[longest] = min(counts[longest] - 1, most)
    return {
        dim: np.linspace(sizes[dim] - 1, 0, count).round().astype(int)[::-1]
        for dim, count in counts.items()
    }


def thinned(ds: xr.Dataset, dims: Collection[str], most: int) -> xr.Dataset:
    """`ds` at the `even_positions` of those of `dims` that it has."""
    sizes = {dim: ds.sizes[dim] for dim in dims if dim in ds.dims}
    positions = even_positions(sizes, most)
    return ds.isel({dim: kept for dim, kept in positions.items() if len(kept) < sizes[dim]})
