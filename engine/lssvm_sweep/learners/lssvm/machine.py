"""The LS-SVM of one kernel, for a stack of trials and many gammas, without cancellation.

With P = I - 11'/n, and K0 the kernel matrix with 0 on its diagonal:

    alpha = (P K0 P + (n/gamma + f(0)) I)^-1 P y
    h(x)  = g(x) - (c2 - c1) = alpha' (k(x) - K0 1/n)

Both still hold when a constant is taken from f, so f is replaced by its `Variation`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.lssvm import direct, lanczos
from lssvm_sweep.learners.lssvm.distances import Training
from lssvm_sweep.learners.lssvm.packed import Packed, diagonal

PANEL = 1 << 15
"""Kernel entries of one trial that are evaluated together, and stay in cache."""

_NO_DIAGONAL = "f(0) is not finite, and the kernel matrix has it on its diagonal"
_NOT_FINITE = "f is not finite at the distance between two training samples"
_SINGULAR = "the system is singular: -n/gamma is an eigenvalue of the centred kernel matrix"


@dataclass(frozen=True, eq=False)
class Machines:
    """One fitted LS-SVM per trial and gamma."""

    kernel: Kernel
    tau: float
    least: Floats
    alpha: Floats
    """(trial, gamma, n)"""
    row_means: Floats
    """(trial, n): K0 1/n, of the kernel's variation."""
    failure: Array
    """(trial, gamma): why alpha is NaN, or ""."""

    @classmethod
    def fit(cls, kernel: Kernel, training: Training, labels: Floats, gammas: Floats) -> Self:
        """`labels` (n,) are -1 and +1."""
        trials, n = training.norms.shape
        scale, at_zero, write = kernel.variation(training.tau, training.least)
        entries = np.empty_like(training.pairs)
        for start in range(0, entries.shape[1], PANEL):
            write(training.pairs[:, start : start + PANEL], entries[:, start : start + PANEL])
        entries[:, diagonal(n)] = 0
        matrices = Packed(entries)
        row_means = matrices.times(np.ones((trials, n)), np.ones(trials, bool)) / n

        y, shifts = labels - labels.mean(), n / gammas + at_zero
        alpha, solved = lanczos.solve(matrices, scale, y, shifts)
        failure = np.full(solved.shape, "", object)
        for i in np.flatnonzero(~solved.all(axis=1)):
            rest = np.flatnonzero(~solved[i])
            if not (np.isfinite(at_zero) and np.isfinite(row_means[i]).all()):
                alpha[i], failure[i] = np.nan, _NOT_FINITE if np.isfinite(at_zero) else _NO_DIAGONAL
                continue
            alpha[i, rest] = direct.solve(matrices.triangle(i), scale[i, 0], y, shifts[rest])
            failure[i, np.isnan(alpha[i, :, 0])] = _SINGULAR
        return cls(kernel, training.tau, training.least, alpha, row_means, failure)

    def decide(self, distances: Floats) -> Floats:
        """h (trial, gamma, test), from the distances (trial, test, n) to the training samples."""
        trials, m, n = distances.shape
        scale, _, write = self.kernel.variation(self.tau, self.least)
        size = np.abs(self.alpha).max(axis=2, keepdims=True)
        alpha = (self.alpha / size).astype(distances.dtype, copy=False)
        h = np.empty((*alpha.shape[:2], m))
        rows = min(m, max(16, PANEL // n))
        buffer = np.empty((trials, rows * n), distances.dtype)
        for start in range(0, m, rows):
            panel = distances[:, start : start + rows].reshape(trials, -1)
            values = buffer[:, : panel.shape[1]]
            write(panel, values)
            # One product per gamma: in a product for all, its bits would depend on the others.
            np.matvec(values.reshape(trials, 1, -1, n), alpha, out=h[..., start : start + rows])
        h -= np.vecdot(alpha, self.row_means[:, None])[..., None]
        h *= size * scale[..., None]
        return h
