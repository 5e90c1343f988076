"""How fast this machine does the few things that a trial is made of. Measured once per process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.linalg import get_lapack_funcs

from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.lssvm.packed import Packed
from lssvm_sweep.trials.process import one_thread

_ORDER = 256
_ENTRIES = 1 << 13


@dataclass(frozen=True)
class Rates:
    """Each in seconds."""

    call: float
    """One NumPy call on a tiny array."""
    normal: float
    entry: float
    """One number in one pass of plain arithmetic."""
    product: float
    """One multiply-add of a matrix product."""
    pair: float
    """One entry of a packed matrix, times a vector."""
    reduction: float
    """The reduction to tridiagonal form, over n^3."""


@cache
def rates(precision: str) -> Rates:
    generator = np.random.Generator(np.random.SFC64(0))
    normals, tiny = np.empty((_ORDER, _ORDER)), np.ones((2, 2))
    normal = _least_time(lambda: generator.standard_normal(out=normals)) / normals.size
    a = normals.astype(precision)
    b, out = a.copy(), a.copy()
    packed = Packed(a.reshape(1, -1)[:, : _ORDER * (_ORDER + 1) // 2])
    sytrd = get_lapack_funcs("sytrd", dtype=a.dtype)
    with one_thread():
        return Rates(
            call=_least_time(lambda: [tiny[:, :1] * tiny for _ in range(50)]) / 50,
            normal=normal,
            entry=_least_time(lambda: np.add(a, b, out=out)) / a.size,
            product=_least_time(lambda: np.matmul(a, b, out=out)) / _ORDER**3,
            pair=_least_time(lambda: packed.times(normals[:1])) / packed.entries.size,
            reduction=_least_time(lambda: sytrd(a.T, lower=1, lwork=32 * _ORDER)) / _ORDER**3,
        )


@lru_cache(maxsize=4096)
def kernel_rate(kernel: Kernel, precision: str) -> float:
    """The seconds for one entry of a kernel matrix, near tau = 2."""
    u = np.linspace(-0.2, 0.2, _ENTRIES, dtype=precision)[None]
    out = np.empty_like(u)
    with np.errstate(all="ignore"):
        write = kernel.variation(2.0, u[:, :1]).write
        return _least_time(lambda: write(u, out)) / _ENTRIES


def _least_time(work: Callable[[], object]) -> float:
    """The least of a few runs, since whatever else the machine does only adds time."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
