"""The subspace that reconstructs the samples best among those that contain a given normal.

Everything is in the SVD's coordinates, where the scatter matrix S is diag(energies).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.blas import dsyr2
from scipy.linalg.lapack import dsyev, dsyevr

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.training import FitError

SMALLEST_SPACING = 1e-2
"""Relative, between the energy of a direction in the subspace and that of an axis."""


@dataclass(frozen=True, eq=False)
class Subspace:
    energies: Floats
    """(r,)"""
    v: Floats
    """(r,)"""
    basis: Floats
    """(r, rank): W, orthonormal."""

    @classmethod
    def around(cls, v: Floats, energies: Floats, rank: int) -> Self:
        """u = v / |v| and the leading eigenvectors of (I - uu') S (I - uu')."""
        r = len(v)
        if not v[rank:].any():
            return cls(energies, v, np.eye(r, rank))
        u = v / np.linalg.norm(v)
        if rank == 1:
            return cls(energies, v, u[:, None])
        # The last term sends u itself to the bottom of the spectrum, so it is not picked twice.
        w = energies * u - (u @ (energies * u) - energies[0]) / 2 * u
        deflated = dsyr2(-1.0, u, w, a=np.diag(energies).T, lower=True, overwrite_a=True)
        _, others, _, _, failed = dsyevr(
            deflated, range="I", il=r - rank + 2, iu=r, lower=True, overwrite_a=True
        )
        if failed:
            raise FitError("the eigenvalue solver did not converge")
        return cls(energies, v, np.column_stack([u, others[:, ::-1]]))

    @property
    def excess(self) -> float:
        """R(v) - R_pca: the reconstruction error beyond that of PCA at the same rank."""
        rank = self.basis.shape[1]
        kept = (self.basis**2).sum(axis=1)
        lost = self.energies[:rank] @ (1 - kept[:rank]) - self.energies[rank:] @ kept[rank:]
        return max(float(lost), 0.0)

    def quadratic_model(self) -> tuple[Floats, Floats]:
        """The gradient (r,) of R at v, and a positive semi-definite curvature (r, r).

        The curvature along an axis is that of the cheapest tilt of W towards it. It sets the
        speed of the descent, and has no effect on where the descent may stop.
        """
        s, v, basis = self.energies, self.v, self.basis
        outside = np.eye(len(v)) - basis @ basis.T
        theta, rotation = dsyev(basis.T @ (s[:, None] * basis))[:2]
        spacings = np.maximum(theta - s[:, None], SMALLEST_SPACING * np.maximum(theta, s[-1]))
        stiffness = 2 / ((v @ basis @ rotation) ** 2 / spacings).sum(axis=1)
        return -2 * outside @ (s * v) / (v @ v), (outside * stiffness) @ outside
