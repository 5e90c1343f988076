"""The two covariances and the mean difference d, reduced to as few numbers as they allow.

All that the theory asks of them is tr G and d'G d, where G is a function of C_1 and C_2.
Both add over orthogonal subspaces, and neither depends on the basis.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import Covariance, Diagonal, Toeplitz
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.mixture import Mixture
from lssvm_sweep.data.model import Model

MAX_ORDER = 2048
"""The largest matrix that is diagonalised."""

_NEGLIGIBLE_CORRELATION = 1e-10
_COMMUTING_TOLERANCE = 1e-6
"""Loose enough for matrices that were once held in float32."""


@dataclass(frozen=True)
class Subspaces:
    """J subspaces of dimension r. Their tr G weighs `count`, and their d'G d weighs `energy`."""

    count: Floats
    """(J,)"""
    energy: Floats
    """(J,). It may be negative, as a quadrature's weight may."""
    C: Floats
    """(2, J, r, r)"""
    d: Floats
    """(J, r)"""


@dataclass(frozen=True)
class SharedEigenbasis:
    """J eigenvectors that C_1 and C_2 share."""

    variances: Floats
    """(2, J)"""
    count: Floats
    """(J,): the multiplicity"""
    energy: Floats
    """(J,): the squared component of d"""

    def __add__(self, other: Self) -> "SharedEigenbasis":
        return SharedEigenbasis(
            np.hstack([self.variances, other.variances]),
            np.hstack([self.count, other.count]),
            np.hstack([self.energy, other.energy]),
        )


@dataclass(frozen=True)
class Matrices:
    """A subspace on which C_1 and C_2 do not commute."""

    C: Floats
    """(2, r, r)"""
    d: Floats
    """(r,)"""


@dataclass(frozen=True)
class Pair:
    spectrum: SharedEigenbasis
    matrices: Matrices | None = None

    def subspaces(self) -> Iterator[Subspaces]:
        """Both parts in one form, so that one formula in matrices serves both."""
        shared = self.spectrum
        ones = np.ones((len(shared.count), 1))
        yield Subspaces(shared.count, shared.energy, shared.variances[..., None, None], ones)
        if self.matrices:
            yield Subspaces(np.ones(1), np.ones(1), self.matrices.C[:, None], self.matrices.d[None])

    def dimensions(self, power: int) -> Floats:
        """(cls,): the effective dimension (tr A)^2 / tr A^2 of A = C_a^power."""
        first, second = np.zeros((2, 2))
        for part in self.subspaces():
            A = np.linalg.matrix_power(part.C, power)
            first += np.trace(A, axis1=2, axis2=3) @ part.count
            second += np.square(A).sum(axis=(2, 3)) @ part.count
        return first**2 / second


_NOTHING = SharedEigenbasis(np.empty((2, 0)), np.empty(0), np.empty(0))


def order(model: Model) -> int:
    """The order of the matrices that `pair_of` forms."""
    if isinstance(model, Empirical):
        return min(model.p, sum(map(len, model.rows)))
    if all(isinstance(c, Diagonal) for c in model.covariances):
        return 0
    return int(min(model.p, 2 * (_reach(model) + _leading(model))))


def pair_of(model: Model, tolerance: float = _COMMUTING_TOLERANCE) -> Pair:
    """Reduce the model. Covariances that commute to within `tolerance` are taken to commute."""
    if isinstance(model, Empirical):
        return _of_rows(model)
    d = model.means[1] - model.means[0]
    size = order(model)
    if size == 0:
        return Pair(_of_diagonals(model, d))
    if size == model.p:
        return _of_matrices(np.stack([c.dense() for c in model.covariances]), d, tolerance)
    return _of_stationary(model, d, size, tolerance)


def _leading(model: Mixture) -> int:
    return max(len(c.leading) if isinstance(c, Diagonal) else 0 for c in model.covariances)


def _correlation(covariance: Covariance) -> float:
    """Between neighbours, past any leading coordinates; 1 if it does not fade with distance."""
    if isinstance(covariance, Toeplitz):
        return covariance.rho
    return 0.0 if isinstance(covariance, Diagonal) else 1.0


def _reach(model: Mixture) -> float:
    """The lag past which coordinates are as good as independent."""
    rho = max(0.01, *(abs(_correlation(c)) for c in model.covariances))
    return math.ceil(math.log(_NEGLIGIBLE_CORRELATION, rho)) if rho < 1 else math.inf


def _of_diagonals(model: Mixture, d: Floats) -> SharedEigenbasis:
    k = min(_leading(model) + 1, model.p)
    variances = np.stack([replace(c, p=k).variances() for c in model.covariances])
    variances, group = np.unique(variances, axis=1, return_inverse=True)
    count = np.append(np.ones(k - 1), model.p - k + 1)
    energy = np.append(d[: k - 1] ** 2, d[k - 1 :] @ d[k - 1 :])
    return SharedEigenbasis(
        variances, *(np.bincount(group, x).astype(float) for x in (count, energy))
    )


def _of_matrices(C: Floats, d: Floats, tolerance: float) -> Pair:
    # If they commute, a generic combination of the two has their common eigenvectors.
    norms = np.linalg.norm(C, axis=(1, 2))
    _, basis = np.linalg.eigh(norms[1] * C[0] + np.euler_gamma * norms[0] * C[1])
    images = C @ basis
    variances = (basis * images).sum(axis=1)
    images -= basis * variances[:, None]
    if (np.linalg.norm(images, axis=(1, 2)) > tolerance * norms).any():
        return Pair(_NOTHING, Matrices(C, d))
    return Pair(SharedEigenbasis(np.maximum(variances, 0), np.ones(len(d)), (d @ basis) ** 2))


def _of_stationary(model: Mixture, d: Floats, size: int, tolerance: float) -> Pair:
    """The two ends as a model of dimension `size`, and all between them by frequency.

    Out of reach of the ends both covariances are convolutions, and so is G. Its symbol is smooth,
    and the midpoint rule integrates it exactly but for the lags that are out of reach.
    """
    d_ends = np.concatenate([d[: size // 2], d[-size // 2 :]])
    C_ends = np.stack([replace(c, p=size).dense() for c in model.covariances])
    ends = _of_matrices(C_ends, d_ends, tolerance)

    lags = np.arange(int(_reach(model)))
    angle = np.pi * (lags + 0.5) / len(lags)
    rho, scale = np.array([[_correlation(c), c.scale] for c in model.covariances]).T[..., None]
    symbol = scale * (1 - rho**2) / (1 - 2 * rho * np.cos(angle) + rho**2)
    products = _lagged_products(d, len(lags)) - _lagged_products(d_ends, len(lags))
    energy = 2 * np.cos(np.outer(angle, lags)) @ products - products[0]
    between = SharedEigenbasis(
        symbol, np.full(len(lags), model.p - size) / len(lags), energy / len(lags)
    )
    return Pair(ends.spectrum + between, ends.matrices)


def _lagged_products(d: Floats, lags: int) -> Floats:
    support = d[: np.flatnonzero(d).max(initial=0) + 1]
    return np.correlate(np.append(support, np.zeros(lags - 1)), support)


def _of_rows(model: Empirical) -> Pair:
    """The sample means and covariances, with the noise. Outside the rows' span it is alone."""
    first, second = model.rows
    if (size := order(model)) < model.p:
        coordinates = np.linalg.qr((np.vstack(model.rows) - first[0]).T, mode="r")
        first, second = np.split(np.transpose(coordinates), [len(first)])
    C = np.stack([np.atleast_2d(np.cov(rows, rowvar=False)) for rows in (first, second)])
    d = second.mean(axis=0) - first.mean(axis=0)
    noise = model.noise_variance
    return Pair(
        SharedEigenbasis(np.full((2, 1), noise), np.array([model.p - size], float), np.zeros(1)),
        Matrices(model.scale**2 * C + noise * np.eye(size), model.scale * d),
    )
