"""The classes as seen through the resolvent Q = (I + x_1 C_1 + x_2 C_2)^-1, for many x at once.

Each cell has a matrix product of its own, stacked, so that its bits do not depend on the others.
"""

from functools import cache, partial

import numpy as np
from scipy.special import expit

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.theory.refined.pair import Matrices, Pair, SharedEigenbasis

_STEP = 0.2
"""Between the values of log(x_1 / x_2) at which x_1 C_1 + x_2 C_2 is diagonalised."""
_STENCIL = np.arange(-3, 5)
_MAX_LOG_RATIO = 16
_NEARLY_POLYNOMIAL = 0.1
"""Below this norm of x_1 C_1 + x_2 C_2, the sums are nearly polynomial in w: one stencil serves."""


class Resolvent:
    def __init__(self, pair: Pair, p: int, max_log_ratio: float = _MAX_LOG_RATIO) -> None:
        """Interpolation clips log(x_1 / x_2), since rounding in the traces grows with the ratio."""
        self._pair = pair
        self._p = p
        self._max_log_ratio = max_log_ratio
        if pair.matrices:
            self._node = cache(partial(_diagonalise, pair.matrices))

    def traces(self, x: Floats) -> Traces:
        """tr C_a Q, tr C_a Q C_b Q, d'Q d and d'Q C_a Q d, for x (cell, 2) of one sign per cell.

        They are NaN where Q is not positive definite.
        """
        sums = _shared_sums(self._pair.spectrum, x)
        if self._pair.matrices:
            sums += self._interpolated_sums(x)
        return Traces(self._p, sums[:, 0, :2], sums[:, 1:, :2], sums[:, 0, 2], sums[:, 1:, 2])

    def _interpolated_sums(self, x: Floats) -> Floats:
        """Write x_1 C_1 + x_2 C_2 as s C(w), where C(w) = w C_1 + (1 - w) C_2.

        One diagonalisation of C(w) serves every s, and a few of them every w. For any matrix A,
        tr A Q (C_1 - C_2) Q is the derivative in w of tr A C(w) Q, so no cell costs more than O(r).
        """
        s = x.sum(axis=1, keepdims=True)
        log_ratio = np.log(np.where(s == 0, 1.0, x[:, :1] / x[:, 1:]))[:, 0]
        log_ratio = log_ratio.clip(-self._max_log_ratio, self._max_log_ratio)
        small = np.abs(s[:, 0]) * self._node(0)[0].max() < _NEARLY_POLYNOMIAL
        below = np.where(small, 0, np.floor(log_ratio / _STEP))
        sums = np.full((len(x), 3, 3), np.nan)
        for index in np.unique(below[np.isfinite(below)]):
            cells, nodes = below == index, int(index) + _STENCIL
            w = expit(log_ratio[cells, None])
            # The poles may lie close to w = 0 or 1, but keep their distance from the log ratio.
            values, slopes = _lagrange(_STEP * nodes, log_ratio[cells, None])
            slopes /= w * (1 - w)
            if (plainly := small[cells]).any():
                values[plainly], slopes[plainly] = _lagrange(expit(_STEP * nodes), w[plainly])
            eigenvalues, diagonals = map(
                np.array, zip(*map(self._node, nodes.tolist()), strict=True)
            )
            at_nodes = np.moveaxis(_node_sums(eigenvalues, diagonals, s[cells]), 1, -1)
            plain, along = np.moveaxis((at_nodes[:, :2] * values[:, None, None]).sum(-1), 1, 0)
            across = (at_nodes[:, 2] * slopes[:, None]).sum(-1)
            sums[cells] = np.stack([plain, along + (1 - w) * across, along - w * across], axis=1)
        return sums


def _inverse(values: Floats) -> Floats:
    return 1 / np.where(values > 0, values, np.nan)


def _shared_sums(spectrum: SharedEigenbasis, x: Floats) -> Floats:
    """(cell, 3, 3): tr A B, with B in (Q, Q C_1 Q, Q C_2 Q) and then A in (C_1, C_2, d d')."""
    l1, l2 = spectrum.variances
    q = _inverse(1 + x[:, :1] * l1 + x[:, 1:] * l2)
    weights = np.stack([spectrum.count * l1, spectrum.count * l2, spectrum.energy], axis=1)
    return np.stack([q, l1 * q**2, l2 * q**2], axis=1) @ weights


def _diagonalise(matrices: Matrices, node: int) -> tuple[Floats, Floats]:
    """The eigenvalues (r,) of C(w), and in its eigenbasis the diagonals (r, 3) of each A."""
    w = expit(_STEP * node)
    eigenvalues, basis = np.linalg.eigh(w * matrices.C[0] + (1 - w) * matrices.C[1])
    eigenvalues = np.maximum(eigenvalues, 0)
    contrast = (basis * ((matrices.C[0] - matrices.C[1]) @ basis)).sum(axis=0)
    diagonals = [
        eigenvalues + (1 - w) * contrast,
        eigenvalues - w * contrast,
        (matrices.d @ basis) ** 2,
    ]
    return eigenvalues, np.stack(diagonals, axis=1)


def _node_sums(eigenvalues: Floats, diagonals: Floats, s: Floats) -> Floats:
    """(cell, node, 3, 3): as `_shared_sums`, with B in (Q, Q C(w) Q, C(w) Q)."""
    q = _inverse(1 + s[..., None] * eigenvalues)
    # C(w) Q is (I - Q) / s. Only its slope in w is wanted, which I / s would drown at large s.
    large = s[..., None] * eigenvalues.mean() > 1
    varying = q * np.where(large, -1 / np.where(large, s[..., None], 1), eigenvalues)
    return np.stack([q, eigenvalues * q**2, varying], axis=2) @ diagonals


def _lagrange(nodes: Floats, w: Floats) -> tuple[Floats, Floats]:
    """(cell, node): the weights that interpolate a function at w (cell, 1), and its slope."""
    # Node j's weight is a product over the other nodes i, and its slope leaves each out in turn.
    same = np.eye(len(nodes), dtype=bool)
    spacings = np.where(same, np.inf, nodes[:, None] - nodes)
    factors = np.where(same, 1, (w - nodes)[:, None] / spacings)
    without_one = np.where(same, 1, factors[:, :, None]).prod(-1)
    return factors.prod(-1), (without_one / spacings).sum(-1)
