"""Names for the kinds of NumPy array that pass between the layers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Variable:
    """An array of the dataset."""

    dims: tuple[str, ...]
    """The dimensions that follow the point's."""
    long_name: str
    dtype: type = np.float64
