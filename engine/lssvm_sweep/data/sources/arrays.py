"""A mean or a covariance from a file."""

from pathlib import Path

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.sources.batches import as_floats
from lssvm_sweep.data.sources.binary import open_array
from lssvm_sweep.data.sources.files import checksum
from lssvm_sweep.errors import InputError

__all__ = ["checksum", "read_array"]


def read_array(path: Path) -> Floats:
    """A finite vector or matrix."""
    with open_array(path, "X") as array:
        if len(array.shape) > 2:
            raise InputError(f"expected a vector or a matrix, not shape {array.shape}")
        return as_floats(array.whole()).reshape(array.shape)
