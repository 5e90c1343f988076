"""Fit an SVDM: descend from PCA + SVM and from the full SVM, and keep the lower end."""

from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.linear import Hyperplane, Loss, minimise_loss
from lssvm_sweep.learners.spectrum import spectrum_of
from lssvm_sweep.learners.svdm.descent import Descent, Problem
from lssvm_sweep.learners.training import TrainingSet


@dataclass(frozen=True, eq=False)
class Solution:
    plane: Hyperplane
    components: Floats
    """(rank, p): W', orthonormal, with the plane's normal in their span."""
    objective: float
    reconstruction: float
    descents: tuple[Descent, ...]
    """One from each start."""

    @property
    def converged(self) -> bool:
        return all(descent.converged for descent in self.descents)


def solve_svdm(
    train: TrainingSet, loss: Loss, rank: int, lam: float, centre: bool, tol: float, max_iter: int
) -> Solution:
    spectrum = train.once(spectrum_of, centre)
    spectrum.require(rank)
    problem = Problem(spectrum, train.y, loss, rank, lam)
    first = problem.descend(train.once(_pca_start, loss, centre, rank), tol, max_iter)
    descents = first, problem.descend(train.once(_full_start, loss, centre), tol, max_iter, first)
    best = min(descents, key=lambda descent: descent.objectives[-1])
    pca_error = float(spectrum.energies[rank:].sum())
    return Solution(
        plane=Hyperplane.along(best.subspace.v, spectrum, train.y),
        components=best.subspace.basis.T @ spectrum.axes,
        objective=pca_error + best.objectives[-1],
        reconstruction=pca_error + best.subspace.excess,
        descents=descents,
    )


def _pca_start(train: TrainingSet, loss: Loss, centre: bool, rank: int) -> Floats:
    z = train.once(spectrum_of, centre).coordinates
    return np.pad(_normal(TrainingSet(z[:, :rank], train.y), loss), (0, z.shape[1] - rank))


def _full_start(train: TrainingSet, loss: Loss, centre: bool) -> Floats:
    return train.once(spectrum_of, centre).axes @ _normal(train, loss)


def _normal(train: TrainingSet, loss: Loss) -> Floats:
    return train.once(minimise_loss, loss)[0] @ train.once(spectrum_of, True).axes
