"""Squared distances over p, from matrix products. They are held as x - tau, which is small."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.lssvm.packed import diagonal

_ROUNDING = 64
"""A distance below this many roundings of tau is that of two equal samples."""


class Training(NamedTuple):
    """The distances within each trial's training set."""

    tau: float
    pairs: Floats
    """(trial, n (n + 1) / 2), packed. The diagonal means nothing."""
    least: Floats
    """(trial, 1), off the diagonal."""
    norms: Floats
    """(trial, n): each centred sample's |x|^2 / p."""


def from_pieces(
    pieces: Iterable[tuple[Floats, Floats]], p: int, tau: float, dtype: DTypeLike
) -> tuple[Training, Floats]:
    """The training and test distances of samples that come as (trial, coordinate, sample) pieces.

    The pieces are altered.
    """
    gram, cross, test_norms = _products(pieces, p, np.dtype(dtype))
    training = among(gram, tau)
    return training, between(cross, training.norms, test_norms, tau)


def among(gram: Floats, tau: float) -> Training:
    """`gram` (trial, n, n) is -2 X X' / p for centred X. Only its upper triangle is read."""
    n = gram.shape[1]
    norms = gram.diagonal(axis1=1, axis2=2) / -2
    pack = get_lapack_funcs("trttp", dtype=gram.dtype)
    add_outer_sum = get_blas_funcs("spr2", dtype=gram.dtype)
    triangles = [pack(matrix.T, uplo="L")[0] for matrix in gram]
    # A large trial comes alone, and is not copied.
    pairs = np.stack(triangles) if len(triangles) > 1 else triangles[0][None]
    ones, own = np.ones(n, gram.dtype), diagonal(n)
    for entries, halves in zip(pairs, norms - tau / 2, strict=True):
        add_outer_sum(n, 1.0, halves, ones, entries, lower=1, overwrite_ap=True)
    pairs[:, own] = np.inf
    least = _settle_zeros(pairs, tau)
    pairs[:, own] = 0
    return Training(tau, pairs, least, norms)


def between(cross: Floats, norms: Floats, test_norms: Floats, tau: float) -> Floats:
    """Turn `cross` (trial, test, n), which is -2 X_test X' / p, into distances, in place."""
    cross += (norms - tau / 2)[:, None, :]
    cross += (test_norms - tau / 2)[:, :, None]
    _settle_zeros(cross.reshape(len(cross), -1), tau)
    return cross


def _products(
    pieces: Iterable[tuple[Floats, Floats]], p: int, dtype: np.dtype
) -> tuple[Floats, Floats, Floats]:
    syrk, gemm = get_blas_funcs(("syrk", "gemm"), dtype=dtype)
    for i, (train, test) in enumerate(pieces):
        if i == 0:
            (trials, _, n), m = train.shape, test.shape[2]
            gram, cross = np.empty((trials, n, n), dtype), np.empty((trials, m, n), dtype)
            test_norms = np.zeros((trials, m))
        # Centred, and only then rounded, the samples may lie anywhere.
        centre = train @ np.full((n, 1), 1 / n)
        train, test = (
            np.subtract(x, centre, out=x).astype(dtype, copy=False) for x in (train, test)
        )
        test_norms += np.einsum("tij,tij->tj", test, test)
        keep = float(i > 0)
        for x, z, xx, zx in zip(train.mT, test.mT, gram.mT, cross.mT, strict=True):
            syrk(-2 / p, x, keep, xx, lower=1, overwrite_c=True)
            gemm(-2 / p, x, z, keep, zx, trans_b=1, overwrite_c=True)
    return gram, cross, (test_norms / p).astype(dtype)


def _settle_zeros(u: Floats, tau: float) -> Floats:
    """Make exactly 0, in place, the distances that are within rounding of it or below it.

    A kernel such as Laplace's is infinitely steep there. Returns each trial's least, (trial, 1).
    """
    zero = -tau * (1 - _ROUNDING * float(np.finfo(u.dtype).eps))
    least = u.min(axis=1, keepdims=True)
    if (least < zero).any():
        u[u < zero] = -tau
        least[least < zero] = -tau
    return least
