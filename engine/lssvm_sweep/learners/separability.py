"""Whether a hyperplane separates two classes strictly."""

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.learners.spectrum import spectrum_of
from lssvm_sweep.learners.training import FitError, TrainingSet

NARROWEST_MARGIN = 1e-10
"""In whitened coordinates. Classes that come closer than this are taken to touch."""


def is_separable(train: TrainingSet) -> bool:
    return train.once(separating_normal) is not None


def separating_normal(train: TrainingSet) -> Floats | None:
    """Some v along which the classes are 2 apart, in the centred SVD's coordinates, or None."""
    spectrum = train.once(spectrum_of, True)
    singular = np.sqrt(spectrum.energies)
    u, y = spectrum.coordinates / singular, train.y
    for attempt in (_least_squares, _least_distance):
        normal = attempt(u, y)
        scores = u @ normal
        margin = scores[y > 0].min() - scores[y < 0].max()
        if margin > NARROWEST_MARGIN * np.linalg.norm(normal):
            return 2 / margin * normal / singular
    return None


def _least_squares(u: Floats, y: Floats) -> Floats:
    """Cheap, and sure to separate affinely independent samples, as n <= p + 1 usually are."""
    return u.T @ y


def _least_distance(u: Floats, y: Floats) -> Floats:
    """The shortest (v, b) with y (u v + b) >= 1, up to scale, if there is any.

    It points to the nearest point in the convex hull of the y_i (u_i, 1), which is a
    non-negative least-squares problem.
    """
    from scipy.optimize import nnls  # slow to import, and every study imports this module

    n, r = u.shape
    system = np.vstack([u.T * y, y / np.sqrt(n), np.full(n, 1 / np.sqrt(n))])
    target = np.append(np.zeros(r + 1), 1.0)
    try:
        support = nnls(system, target, maxiter=30 * n)[0] > 0
    except RuntimeError:  # SciPy's word for its limit of iterations
        raise FitError("the test of separability did not converge") from None
    # The nearest point is a difference of nearly equal sums. The margin equations keep more digits.
    return np.linalg.lstsq(system[:-1, support].T, np.ones(support.sum()))[0][:r]
