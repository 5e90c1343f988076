"""Solve (P A P + s I) alpha = P y for many shifts s with one Lanczos run. P = I - 11'/n.

A stack of systems shares each NumPy call, but no sum: the bits of a solution depend on its own
matrix and shift alone.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lssvm_sweep.arrays import Bools, Floats

TOLERANCE = {"float64": 1e-11, "float32": 1e-5}
"""Of the residual, relative to |P y|."""
_BREAKDOWN = 1e-150
"""The square of a shorter vector underflows. It is left short, in place of 0 / 0."""
_CHUNK = 8
"""Steps per product when a solution is put together. A product's bits change with its length."""


class Matrices(Protocol):
    """A stack of symmetric n x n matrices, known by their products with vectors."""

    n: int
    precision: str
    step_limit: int

    def times(self, vectors: Floats, wanted: Bools | None = None) -> Floats:
        """(system, n): each matrix times its vector, in float64. Rows not wanted may be 0."""


def solve(
    matrices: Matrices, scale: Floats, y: Floats, shifts: Floats, slack: float = 4
) -> tuple[Floats, Bools]:
    """alpha (system, shift, n) for A = scale * matrices, and where its residual is small enough.

    `scale` is (system, 1), `shifts` is (system, shift), and y has mean 0. Rounding may leave the
    true residual `slack` times the tolerance.
    """
    tolerance = TOLERANCE[matrices.precision]
    size = np.linalg.norm(y)
    basis, images, weights = _run(matrices, scale, y / size, shifts, tolerance)
    weights *= size
    alpha = _combine(weights, basis)
    # The true residual: it rests on the products themselves, and not on the recurrence.
    residual = _combine(weights, images)
    residual += shifts[..., None] * alpha
    residual -= y
    return alpha, np.vecdot(residual, residual) <= (slack * tolerance * size) ** 2


def _run(
    matrices: Matrices, scale: Floats, start: Floats, shifts: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Each Lanczos vector v and P A v, (system, step, n), and v's weights (system, shift, step).

    The tridiagonal T + s I is factored as L D L' while it grows, which gives each shift's residual.
    """
    systems, n, limit = len(scale), matrices.n, matrices.step_limit
    # The direction of 1 stands first, so that to orthogonalise is also to apply P.
    directions, images = np.empty((2, systems, 1 + limit + _CHUNK, n))
    directions[:, 0], directions[:, 1] = n**-0.5, start
    basis = directions[:, 1:]
    # From here a shift is a row: NumPy is quickest along the longer dimension, the systems.
    shifts = shifts.T.copy()
    going = np.ones(shifts.shape, bool)
    residual, best, fill = np.ones(going.shape), np.ones(going.shape), np.zeros(going.shape)
    factors, unfinished = [], going[0]
    for k in range(limit):
        w = np.multiply(matrices.times(basis[:, k], unfinished), scale, out=images[:, k])
        known = directions[:, : k + 2]
        amounts = np.matvec(known, w)
        w = w - np.vecmat(amounts, known)
        w -= np.vecmat(np.matvec(known, w), known)
        beta = np.sqrt(np.vecdot(w, w))
        np.divide(w, np.maximum(beta, _BREAKDOWN)[:, None], out=basis[:, k + 1])

        inverse_pivot = np.where(going, 1 / (amounts[:, -1] + shifts - fill), 0)
        weight, multiplier = residual * inverse_pivot, beta * inverse_pivot
        factors.append((weight, multiplier))
        residual, fill = -beta * weight, beta * multiplier
        best = np.minimum(best, np.abs(residual))
        # The first steps aim lower. They are cheap, and the narrow kernels that end within them
        # may have an h far larger than its sd.
        going = best > (tolerance if k > 3 else 1e-4 * tolerance)
        if limit < n - 1:
            # Give up on a shift that is far behind the steady pace that would arrive in time.
            going &= best < 100 * tolerance ** ((k + 1) / limit)
        unfinished = np.logical_or.reduce(going)
        if not np.count_nonzero(unfinished):
            break

    steps = len(factors)
    padded = steps + -steps % _CHUNK
    basis[:, steps:padded] = images[:, steps:padded] = 0
    images = images[:, :padded]
    images -= np.vecdot(images, np.full(n, 1 / n))[..., None]
    return basis, images, _substitute_back(factors, padded)


def _substitute_back(factors: Sequence[tuple[Floats, Floats]], length: int) -> Floats:
    """Solve L' x = z, from each step's z and the entry of L below its diagonal."""
    weights = np.zeros((length, *factors[0][0].shape))
    later: Floats | float = 0.0
    for k, (weight, multiplier) in reversed(list(enumerate(factors))):
        later = np.subtract(weight, multiplier * later, out=weights[k])
    return weights.T.copy()


def _combine(weights: Floats, vectors: Floats) -> Floats:
    """(system, shift, n): sums of the vectors, whose bits further weights of 0 do not change."""
    total = np.vecmat(weights[..., :_CHUNK], vectors[:, None, :_CHUNK])
    for k in range(_CHUNK, weights.shape[2], _CHUNK):
        total += np.vecmat(weights[..., k : k + _CHUNK], vectors[:, None, k : k + _CHUNK])
    return total
