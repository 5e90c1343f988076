"""A fingerprint of NumPy's random streams, which NumPy does not promise to keep."""

import hashlib
from collections.abc import Callable

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.streams import Draw, Stream

_DRAWS: dict[str, Callable[[np.random.Generator], Array]] = {
    "standard_normal": lambda generator: generator.standard_normal(20_000),
    "normal": lambda generator: generator.normal(0, 2, 1000),
    "integers": lambda generator: generator.integers(2**32, size=1000),
    "bytes": lambda generator: generator.integers(256, size=1000, dtype=np.uint8),
    "uniform": lambda generator: generator.uniform(-2, 2, 1000),
    "standard_exponential": lambda generator: generator.standard_exponential(20_000),
    "standard_t": lambda generator: generator.standard_t(5, 1000),
    # NumPy has one algorithm for a small share of many rows, and another for a large share.
    "choice": lambda generator: np.concatenate(
        [generator.choice(20_000, size, replace=False) for size in (100, 5000)]
    ),
}
"""One entry for each method of a Generator that a trial may call."""

OF_FORMAT_1 = {
    "standard_normal": "1014db9918dcefc1",
    "normal": "0a433d2bff0014b7",
    "integers": "f6dca7de8cbbfdd2",
    "choice": "6207bfd488eb9320",
}
"""Stores of format 1 record no fingerprint. This is that of NumPy 2.2 to 2.4, which drew them."""


def fingerprint() -> dict[str, str]:
    """A hash of what each method draws. Rounding to float32 hides the last bit of exp and log."""
    draw = Draw(key=2**127 + 1, trial=1, n1=1, n2=1, n_test=1)
    samples = {name: sample(draw.generator(Stream.TEST)) for name, sample in _DRAWS.items()}
    return {
        name: hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
        for name, values in samples.items()
    }
