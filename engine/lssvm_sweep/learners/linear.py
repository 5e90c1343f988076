"""Linear classifiers: the SVM with a soft or a hard margin, and the SVM within the unit ball."""

from dataclasses import dataclass
from math import inf, nan

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.hinge import HingeProgram, best_intercept, hinge_loss
from lssvm_sweep.learners.separability import separating_normal
from lssvm_sweep.learners.spectrum import Spectrum, spectrum_of
from lssvm_sweep.learners.training import Fit, FitError, TrainingSet

TOLERANCE = 1e-9
"""On the duality gap, relative to the objective."""


@dataclass(frozen=True)
class Loss:
    """E(v), from the hinge loss H.

    Form a is |v|^2 / 2 + C H. Form b, where C is None, is H subject to |v| <= 1.
    """

    C: float | None

    @property
    def ball(self) -> bool:
        return self.C is None

    @property
    def ridge(self) -> float:
        """The coefficient of |v|^2 / 2."""
        return 0.0 if self.ball else 1.0

    @property
    def weight(self) -> float:
        """The coefficient of H."""
        return 1.0 if self.C is None else self.C

    def __call__(self, z: Floats, y: Floats, v: Floats) -> float:
        hinge = 0.0 if inf == self.C else self.weight * hinge_loss(z @ v, y)
        return self.ridge * float(v @ v) / 2 + hinge


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """The score (x - origin) . normal + intercept."""

    origin: Floats
    normal: Floats
    intercept: float
    slack: float
    """sum(xi) / |normal| on the training set."""

    @classmethod
    def along(cls, v: Floats, spectrum: Spectrum, y: Floats) -> "Hyperplane":
        """The best one whose normal is v in the SVD's coordinates."""
        scores, length = spectrum.coordinates @ v, float(np.linalg.norm(v))
        slack = hinge_loss(scores, y) / length if length else nan
        return cls(spectrum.origin, v @ spectrum.axes, best_intercept(scores, y), slack)

    def __call__(self, x: Floats) -> Floats:
        return (x - self.origin) @ self.normal + self.intercept


def fit_linear(train: TrainingSet, loss: Loss) -> Fit:
    spectrum = train.once(spectrum_of, True)
    v, converged = train.once(minimise_loss, loss)
    plane = Hyperplane.along(v, spectrum, train.y)
    objective = loss(spectrum.coordinates, train.y, v)
    return Fit(plane, objective=objective, slack=plane.slack, converged=converged)


def minimise_loss(train: TrainingSet, loss: Loss) -> tuple[Floats, bool]:
    """The best v in the centred SVD's coordinates, and whether the solver converged."""
    if inf == loss.C:
        return _hard_margin(train)
    if loss.ball and train.once(separating_normal) is not None:
        # With a margin above 1, many v in the ball have no loss. The shortest is the one taken.
        v, converged = train.once(minimise_loss, Loss(inf))
        if v @ v <= 1:
            return v, converged
    z = train.once(spectrum_of, True).coordinates
    r = z.shape[1]
    program = HingeProgram(z, train.y, loss.weight, loss.ball)
    zero = np.zeros(r)
    for point in program.path(loss.ridge * np.eye(r), zero):
        v = program.normal(point)
        # Only form b can have an objective of 0, so only there is the tolerance also absolute.
        if point.duality_gap <= TOLERANCE * ((objective := loss(z, train.y, v)) + loss.ball):
            # The path only nears a minimum at 0, and what is left of v would pass for a direction.
            return v if objective < loss(z, train.y, zero) else zero, True
    return v, False


def _hard_margin(train: TrainingSet) -> tuple[Floats, bool]:
    feasible = train.once(separating_normal)
    if feasible is None:
        raise FitError(
            "the training set is not linearly separable, so it has no hard margin; use a finite C"
        )
    # The hard margin's multipliers sum to |v|^2 <= |feasible|^2, so this C never binds.
    return minimise_loss(train, Loss(float(feasible @ feasible)))
