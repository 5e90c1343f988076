"""The thin SVD of a training set, in whose coordinates every linear problem is solved."""

from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.training import FitError, TrainingSet

GRAM_CONDITION = 1e5
"""Up to this condition number the Gram matrix gives the SVD to 11 digits, six times faster."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """x = origin + coordinates @ axes, where r is the numerical rank of x - origin."""

    origin: Floats
    """(p,)"""
    coordinates: Floats
    """(n, r), with orthogonal columns."""
    axes: Floats
    """(r, p), with orthonormal rows."""
    energies: Floats
    """(r,): the squared singular values, largest first."""

    def require(self, rank: int) -> None:
        if rank > len(self.energies):
            raise FitError(
                f"rank {rank} is above the rank of the training set, {len(self.energies)}"
            )


def spectrum_of(train: TrainingSet, centre: bool) -> Spectrum:
    """About the training mean, or about zero."""
    n, p = train.x.shape
    origin = train.x.mean(axis=0) if centre else np.zeros(p)
    x = train.x - origin
    if not np.isfinite(np.vdot(x, x)):
        raise FitError("the training samples are too large to be squared; rescale them")
    if n <= p:
        u, singular, axes = _wide_svd(x, n - centre)
    else:
        v, singular, ut = _wide_svd(x.T, p)
        u, axes = ut.T, v.T
    # The second term is the rounding error of samples far from zero, which centring lays bare.
    noise = np.finfo(float).eps * (max(n, p) * singular[0] + n * np.linalg.norm(origin))
    r = np.count_nonzero(singular > noise)
    return Spectrum(origin, u[:, :r] * singular[:r], axes[:r], singular[:r] ** 2)


def _wide_svd(x: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The leading `rank` singular triplets of a matrix with no more rows than columns."""
    energies, u = np.linalg.eigh(x @ x.T)
    energies, u = energies[::-1][:rank], u[:, ::-1][:, :rank]
    if energies[0] < GRAM_CONDITION * energies[-1]:
        singular = np.sqrt(energies)
        return u, singular, (u / singular).T @ x
    u, singular, vt = np.linalg.svd(x, full_matrices=False)
    return u[:, :rank], singular[:rank], vt[:rank]
