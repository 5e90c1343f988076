"""Solve (P A P + s I) alpha = P y for many shifts s with one Lanczos run. P = I - 11'/n.

A stack of trials shares each NumPy call, but no sum: the bits of a solution depend on its own
matrix and shift alone.
"""

import numpy as np

from lssvm_sweep.arrays import Bools, Floats
from lssvm_sweep.learners.lssvm.packed import SMALL_ORDER, Packed

_TOLERANCE = {"float64": 1e-11, "float32": 1e-5}
"""Of the residual, relative to |P y|."""
_CHUNK = 8
"""Steps per product when a solution is put together. A product's bits change with its length."""


def step_limit(n: int) -> int:
    """A small system runs to its end; a large one until the direct solver is the cheaper."""
    return n - 1 if n <= SMALL_ORDER else max(SMALL_ORDER // 2, n // 4)


def solve(matrices: Packed, scale: Floats, y: Floats, shifts: Floats) -> tuple[Floats, Bools]:
    """alpha (trial, shift, n) for A = scale * matrices, and where its residual is small enough.

    `scale` is (trial, 1), and y has mean 0.
    """
    n, tolerance = matrices.n, _TOLERANCE[matrices.entries.dtype.name]
    size = np.linalg.norm(y)
    vectors, weights = _run(matrices, scale, y / size, shifts, tolerance)
    sums = sum(
        np.vecmat(weights[..., k : k + _CHUNK], vectors[:, None, k : k + _CHUNK])
        for k in range(0, weights.shape[2], _CHUNK)
    )
    alpha, image = np.split(size * sums, 2, axis=2)
    # The true residual: it rests on the products themselves, and not on the recurrence.
    residual = y - image - shifts[:, None] * alpha
    return alpha, np.vecdot(residual, residual) <= (4 * tolerance * size) ** 2


def _run(
    matrices: Packed, scale: Floats, start: Floats, shifts: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Each Lanczos vector v beside P A v, (trial, step, 2 n), and its weights (trial, shift, step).

    The tridiagonal T + s I is factored as L D L' while it grows, which gives each shift's residual.
    """
    trials, n, limit = len(scale), matrices.n, step_limit(matrices.n)
    vectors = np.empty((trials, limit + _CHUNK, 2 * n))
    basis, images = vectors[..., :n], vectors[..., n:]
    basis[:, 0] = start
    going = np.ones((trials, len(shifts)), bool)
    residual, best = np.ones(going.shape), np.ones(going.shape)
    fill = np.zeros(going.shape)
    factors = []
    for k in range(limit):
        w = matrices.times(basis[:, k], going.any(axis=1)) * scale
        w -= w.sum(axis=1, keepdims=True) / n
        images[:, k] = w
        diagonal = _orthogonalise(w, basis[:, max(k - 1, 0) : k + 1])[:, -1:]
        _orthogonalise(w, basis[:, : k + 1])
        w -= w.sum(axis=1, keepdims=True) / n
        beta = np.sqrt(np.vecdot(w, w))[:, None]
        np.divide(w, np.where(beta > 0, beta, np.inf), out=basis[:, k + 1])

        inverse_pivot = np.where(going, 1 / (diagonal + shifts - fill), 0)
        weight, multiplier = residual * inverse_pivot, beta * inverse_pivot
        factors.append((weight, multiplier))
        residual, fill = -beta * weight, beta * multiplier
        best = np.minimum(best, np.abs(residual))
        going &= best > tolerance
        if limit < n - 1:
            # Give up on a shift that is far behind the steady pace that would arrive in time.
            going &= best < 100 * tolerance ** ((k + 1) / limit)
        if not going.any():
            break

    steps = len(factors)
    weights = np.zeros((*going.shape, steps + -steps % _CHUNK))
    vectors[:, steps : weights.shape[2]] = 0
    later = np.zeros(going.shape)
    for k, (weight, multiplier) in reversed(list(enumerate(factors))):
        weights[..., k] = later = weight - multiplier * later
    return vectors, weights


def _orthogonalise(w: Floats, basis: Floats) -> Floats:
    """Take the basis (trial, vector, n) out of w (trial, n), in place. Returns the amounts."""
    amounts = np.matvec(basis, w)
    w -= np.vecmat(amounts, basis)
    return amounts
