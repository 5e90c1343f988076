"""The Gaussian kernel's moments over classes with independent coordinates of any distribution.

The kernel is a product over the coordinates, and so are its moments. Each factor is a small sum
over the nodes of the entries' quadrature rules.
"""

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.mixture import Mixture
from lssvm_sweep.theory.refined.kernel_moments import CLASSES, KernelMoments

MAX_KINDS = 256
"""Of coordinates, told apart by their two variances and their mean difference."""


def kinds_of_coordinates(model: Mixture) -> tuple[Floats, Floats]:
    """Return each kind's two standard deviations and mean difference (3, kind), and its count."""
    columns = [
        *(np.sqrt(c.variances()) for c in model.covariances),
        model.means[1] - model.means[0],
    ]
    # Most coordinates are like the one before, and sorting them all would be slow.
    starts = np.flatnonzero(np.diff(columns, prepend=np.nan).any(axis=0))
    kinds, kind = np.unique(np.take(columns, starts, axis=1), axis=1, return_inverse=True)
    return kinds, np.bincount(kind, np.diff(starts, append=model.p)).astype(float)


def product_moments(model: Mixture, sigma2: Floats, nodes: int) -> KernelMoments:
    """Return the moments for the widths `sigma2` (kernel,), by rules of about so many nodes."""
    kinds, counts = kinds_of_coordinates(model)
    rules = [entries.quadrature(nodes) for entries in model.entries]
    rates = 0.5 / (sigma2 * model.p)
    logs = [[_logs(rules, kind, rate) for kind in kinds.T] for rate in rates]
    log_mean, log_square, log_joint = np.split(counts @ np.array(logs), [4, 8], axis=1)
    log_mean, log_square = log_mean.reshape(-1, 2, 2), log_square.reshape(-1, 2, 2)
    log_joint, mean = log_joint.reshape(-1, 2, 2, 2), np.exp(log_mean)
    # A wide kernel's mean keeps its digits only once 1 is taken from it.
    wide = (log_mean > -1).all(axis=(1, 2))
    return KernelMoments.of(
        lambda a, b: np.where(wide, np.expm1(log_mean[:, a, b]), mean[:, a, b]),
        lambda a, b: mean[:, a, b] ** 2 * np.expm1(log_square[:, a, b]),
        lambda a, b, c: mean[:, a, b] * mean[:, a, c] * np.expm1(log_joint[:, a, b, c]),
    )


def _logs(rules: list[tuple[Floats, Floats]], kind: Floats, rate: float) -> Floats:
    """Return one coordinate's share of three logarithms, flattened and joined.

    With k(x, y) scaled to mean 1, they are of the scale (a, b), of E k(x, y)^2 (a, b) and of
    E k(x, y) k(x, z) (a, b, c).
    """
    x = [kind[a] * rules[a][0] + a * kind[2] for a in CLASSES]
    w = [weights for _, weights in rules]
    means, squares, joints = [], [], []
    for a in CLASSES:
        given_x = []
        for b in CLASSES:
            k = np.expm1(-rate * np.subtract.outer(x[a], x[b]) ** 2)
            mean = w[a] @ k @ w[b]
            k = (k - mean) / (1 + mean)
            means.append(mean)
            squares.append(w[a] @ k**2 @ w[b])
            given_x.append(k @ w[b])
        joints += [w[a] @ (u * v) for u in given_x for v in given_x]
    return np.log1p([*means, *squares, *joints])
