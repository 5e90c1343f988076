"""Solve (P A P + s I) alpha = P y for many shifts s with one reduction to tridiagonal form.

This is for the systems on which Lanczos is slow. A may be indefinite.
"""

import numpy as np
from scipy.linalg import blas, lapack

from lssvm_sweep.arrays import Floats

_SINGULAR = 1e13
"""Past this condition number, fewer than three digits of alpha are left."""


def solve(triangle: Floats, scale: float, y: Floats, shifts: Floats) -> Floats:
    """alpha (shift, n), or NaN where the system is singular. y has mean 0.

    A is `scale` times the symmetric matrix whose lower `triangle`, in Fortran order, is overwritten.
    """
    n = len(y)
    # The mirror H = I - v v' swaps the direction of 1 with the first axis, so the trailing block
    # of H A H is P A P without its null vector.
    v = np.full(n, n**-0.5)
    v[0] += 1
    v /= np.sqrt(v[0])
    w = blas.dsymv(1.0, triangle, v, lower=1)
    blas.dsyr2(-1.0, v, w - (v @ w) / 2 * v, a=triangle, lower=1, overwrite_a=True)
    # With H y in the column so freed, the reduction also turns y into a multiple of one axis.
    triangle[:, 0] = y - (v @ y) * v
    work = int(lapack.dsytrd_lwork(n, lower=1)[0])
    reduced, d, e, factors, _ = lapack.dsytrd(triangle, lower=1, lwork=work, overwrite_a=True)
    # The reflectors start one row down. Read so, without a copy, they end in a row of zeros.
    reflectors = reduced.ravel(order="F")[1 : 1 + n * (n - 1)].reshape(n - 1, n).T

    # To match, the tridiagonal system ends in an equation 1 * 0 = 0.
    right = np.zeros((n, 1))
    right[0] = e[0]
    d, e = np.append(scale * d[1:], 0), np.append(scale * e[1:], 0)
    size = np.abs(d).max() + 2 * np.abs(e).max()
    alpha = np.zeros((len(shifts), n))
    for row, shift in zip(alpha, shifts, strict=True):
        shifted = d + shift
        shifted[-1] = 1
        *_, solution, singular = lapack.dgtsv(e, shifted, e, right)
        solution = lapack.dormqr("L", "N", reflectors, factors, solution, 1)[0]
        row[1:] = np.nan if singular else solution[:-1, 0]
    condition = (size + np.abs(shifts)) * np.linalg.norm(alpha, axis=1) / abs(right[0, 0])
    alpha[condition > _SINGULAR] = np.nan
    return alpha - np.vecdot(alpha, v)[:, None] * v
