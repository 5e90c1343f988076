"""Symmetric matrices stored as one triangle, so that each pair of samples is paid for once."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from lssvm_sweep.arrays import Bools, Floats, Ints
from lssvm_sweep.errors import InputError

MAX_ORDER = 46_340
"""SciPy's BLAS works out n (n + 1) in 32 bits."""
SMALL_ORDER = 64
"""Up to here a Python call costs more than a product, so the whole stack takes one call."""


def require_order(n: int) -> None:
    if n > MAX_ORDER:
        raise InputError(
            f"n = {n:,} is too large; the LS-SVM holds at most {MAX_ORDER:,} samples in one process"
        )


def step_limit(n: int) -> int:
    """Lanczos runs a small system to its end, a large one until the direct solver is cheaper."""
    return n - 1 if n <= SMALL_ORDER else max(SMALL_ORDER // 2, n // 4)


def diagonal(n: int) -> Ints:
    """Where the diagonal lies in LAPACK's packing: the lower triangle, column by column."""
    j = np.arange(n)
    return j * n - j * (j - 1) // 2


class Packed:
    """A stack of symmetric n x n matrices, from their `entries` (system, n (n + 1) / 2)."""

    def __init__(self, entries: Floats) -> None:
        self.entries = entries
        self.n = math.isqrt(2 * entries.shape[1])
        self.precision, self.step_limit = entries.dtype.name, step_limit(self.n)
        self._spmv = get_blas_funcs("spmv", dtype=entries.dtype)

    def times(self, vectors: Floats, wanted: Bools | None = None) -> Floats:
        """(system, n): each matrix times its vector, in float64. Rows not wanted may be 0."""
        vectors = vectors.astype(self.entries.dtype, copy=False)
        if self.n <= SMALL_ORDER:
            return np.matvec(self._squares, vectors).astype(float, copy=False)
        products = np.zeros(vectors.shape)
        for i in range(len(vectors)) if wanted is None else wanted.nonzero()[0].tolist():
            products[i] = self._spmv(self.n, 1.0, self.entries[i], vectors[i], lower=1)
        return products

    def triangle(self, i: int) -> Floats:
        """(n, n): matrix i's lower triangle, with 0 above it, in Fortran order."""
        unpack = get_lapack_funcs("tpttr", dtype=self.entries.dtype)
        return unpack(self.n, self.entries[i], uplo="L")[0]

    @cached_property
    def _squares(self) -> Floats:
        i = np.arange(self.n)
        places = diagonal(self.n)[np.minimum.outer(i, i)] + np.abs(np.subtract.outer(i, i))
        return self.entries.take(places, axis=1)
