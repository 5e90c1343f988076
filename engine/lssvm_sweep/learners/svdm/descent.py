"""Minimise F(v) = R(v) + lam E(v) by proximal Gauss-Newton steps, each checked on the exact F.

Alternating between the subspace and the SVM would never leave PCA. Here the SVM step may take v
out of the subspace, at a quadratic price that models the loss of reconstruction.
"""

from dataclasses import dataclass

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.hinge import HingeProgram, Iterate
from lssvm_sweep.learners.linear import Loss
from lssvm_sweep.learners.spectrum import Spectrum
from lssvm_sweep.learners.svdm.subspace import Subspace

MAX_HALVINGS = 30
RESOLUTION = 1e-14
"""Of F, relative to the samples' total energy."""


@dataclass(frozen=True, eq=False)
class Descent:
    subspace: Subspace
    """Where it ended."""
    objectives: list[float]
    """F - R_pca at the start and after each step. The constant R_pca could swamp the rest."""
    converged: bool

    def absorbs(self, v: Floats, objective: float, tol: float) -> bool:
        """Whether a descent now at v is only making its way to this one's end."""
        end = self.subspace.v
        near = np.linalg.norm(v - end) <= 5 * np.sqrt(tol) * np.linalg.norm(end)
        return bool(self.converged and near and objective >= self.objectives[-1])


@dataclass(frozen=True, eq=False)
class _Proposal:
    step: Floats
    drop: float
    """In F, to first order in R."""
    warm_start: Iterate
    """For the next model, which differs from this one by about the drop."""


class Problem:
    def __init__(self, spectrum: Spectrum, y: Floats, loss: Loss, rank: int, lam: float) -> None:
        self._z, self._energies = spectrum.coordinates, spectrum.energies
        self._y, self._loss, self._rank, self._lam = y, loss, rank, lam
        self._program = HingeProgram(self._z, y, lam * loss.weight, loss.ball)

    def descend(
        self, start: Floats, tol: float, max_iter: int, earlier: Descent | None = None
    ) -> Descent:
        """Until a step promises less than tol (F - R_pca), or it joins the earlier descent."""
        subspace, objective = self._at(start)
        objectives, warm_start = [objective], None
        for _ in range(max_iter):
            flat = np.ptp(self._z @ subspace.v) <= tol  # v = 0 in effect, where R has no gradient
            if flat or (earlier and earlier.absorbs(subspace.v, objective, tol)):
                return Descent(subspace, objectives, converged=True)
            enough = tol * objective + RESOLUTION * self._energies.sum()
            proposal = self._propose(subspace, enough, warm_start)
            if proposal is None and warm_start is not None:
                proposal = self._propose(subspace, enough, None)
            if proposal is None:
                break
            if proposal.drop <= enough:
                return Descent(subspace, objectives, converged=True)
            if (moved := self._search(subspace.v, objective, proposal)) is None:
                break
            (subspace, objective), warm_start = moved, proposal.warm_start
            objectives.append(objective)
        return Descent(subspace, objectives, converged=False)

    def _at(self, v: Floats) -> tuple[Subspace, float]:
        subspace = Subspace.around(v, self._energies, self._rank)
        return subspace, subspace.excess + self._weighted_loss(v)

    def _weighted_loss(self, v: Floats) -> float:
        return self._lam * self._loss(self._z, self._y, v)

    def _propose(self, subspace: Subspace, enough: float, warm: Iterate | None) -> _Proposal | None:
        """Go towards the minimum of lam E plus a convex model of R. None if the solver stalls."""
        v, (gradient, quadratic) = subspace.v, subspace.quadratic_model()
        # The curvature vanishes on v, so the model's linear term is the gradient itself.
        np.fill_diagonal(quadratic, quadratic.diagonal() + self._lam * self._loss.ridge)
        here, path = self._weighted_loss(v), []
        for point in self._program.path(quadratic, gradient, warm):
            path.append(point)
            step = self._program.normal(point) - v
            drop = here - self._weighted_loss(v + step) - float(gradient @ step)
            # Solving on could at most double the drop, which is not worth its time.
            if point.duality_gap <= max(drop, enough / 10):
                roomy = (old for old in reversed(path) if old.slacks @ old.multipliers >= drop)
                return _Proposal(step, drop, next(roomy, path[0]))
        return None

    def _search(
        self, v: Floats, objective: float, proposal: _Proposal
    ) -> tuple[Subspace, float] | None:
        """The first of the steps 1, 1/2, 1/4, ... that keeps a quarter of its promise."""
        for length in 0.5 ** np.arange(MAX_HALVINGS):
            subspace, lower = self._at(v + length * proposal.step)
            if lower <= objective - length * proposal.drop / 4:
                return subspace, lower
        return None
