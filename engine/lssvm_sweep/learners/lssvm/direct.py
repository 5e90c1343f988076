"""Solve (P A P + s I) alpha = P y for many shifts s with one reduction to tridiagonal form.

This is for the systems on which Lanczos is slow. A may be indefinite.
"""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack

from lssvm_sweep.arrays import Floats

_MOST_ERROR = 1e-3
"""A system is singular once its condition number times the rounding of A passes this."""


def solve(triangle: Floats, scale: float, y: Floats, shifts: Floats) -> Floats:
    """alpha (shift, n), or NaN where the system is singular. y has mean 0.

    A is `scale` times a symmetric matrix. Its lower `triangle`, in Fortran order, is overwritten.
    """
    n, dtype = len(y), triangle.dtype
    # The mirror H = I - v v' swaps the direction of 1 with the first axis, so the trailing block
    # of H A H is P A P without its null vector.
    v = np.full(n, n**-0.5)
    v[0] += 1
    v /= np.sqrt(v[0])
    symv, syr2 = get_blas_funcs(("symv", "syr2"), dtype=dtype)
    w = symv(1.0, triangle, v, lower=1)
    syr2(-1.0, v, w - (v @ w) / 2 * v, a=triangle, lower=1, overwrite_a=True)
    # With H y in the column so freed, the reduction also turns y into a multiple of one axis.
    triangle[:, 0] = y - (v @ y) * v
    sytrd, sytrd_lwork, ormqr = get_lapack_funcs(("sytrd", "sytrd_lwork", "ormqr"), dtype=dtype)
    work = int(sytrd_lwork(n, lower=1)[0])
    reduced, d, e, factors, _ = sytrd(triangle, lower=1, lwork=work, overwrite_a=True)
    solutions = _tridiagonal(
        scale * d[1:].astype(float), scale * e[1:].astype(float), shifts, dtype
    )

    # The reflectors start one row down. Read so, without a copy, they end in a row of zeros.
    reflectors = reduced.ravel(order="F")[1 : 1 + n * (n - 1)].reshape(n - 1, n).T
    size = np.abs(solutions).max(axis=1, keepdims=True)
    alpha = np.zeros((len(shifts), n))
    for row, solution in zip(alpha, (solutions / size).astype(dtype), strict=True):
        row[1:] = ormqr("L", "N", reflectors, factors, solution[:, None], 1)[0][:-1, 0]
    alpha *= size * e[0]
    return alpha - np.vecdot(alpha, v)[:, None] * v


def _tridiagonal(d: Floats, e: Floats, shifts: Floats, dtype: np.dtype) -> Floats:
    """(shift, len(d) + 1): each (T + s I)^-1 e_1, with pivoting, and then a 0. NaN if singular."""
    size = np.abs(d).max() + 2 * np.abs(e).max(initial=0)
    diagonals, e = np.pad(d + shifts[:, None], ((0, 0), (0, 1)), constant_values=1), np.append(e, 0)
    first_axis = np.eye(len(d) + 1, 1)
    solutions = np.empty(diagonals.shape)
    for row, diagonal in zip(solutions, diagonals, strict=True):
        *_, solution, singular = lapack.dgtsv(e, diagonal, e, first_axis)
        row[:] = np.nan if singular else solution[:, 0]
    condition = size * np.sqrt(np.vecdot(solutions, solutions))
    solutions[condition * np.finfo(dtype).eps > _MOST_ERROR] = np.nan
    return solutions
