"""The LS-SVM for a stack of kernels, trials and gammas, without cancellation.

With P = I - 11'/n, and K0 the kernel matrix with 0 on its diagonal:

    alpha = (P K0 P + (n/gamma + f(0)) I)^-1 P y
    h(x)  = g(x) - (c2 - c1) = alpha' (k(x) - K0 1/n)

Both still hold when a constant is taken from f, so f is replaced by its `Variation`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.lssvm import direct, lanczos
from lssvm_sweep.learners.lssvm.distances import Training
from lssvm_sweep.learners.lssvm.packed import Packed, diagonal

_PANEL = 1 << 15
"""Kernel entries of one trial that are evaluated together, so that their passes stay in cache."""

_NO_DIAGONAL = "f(0) + n/gamma, the diagonal of the system, is not finite"
_NOT_FINITE = "f is not finite at the distance between two training samples"
_SINGULAR = {
    "float64": "the system is singular: -n/gamma is an eigenvalue of the centred kernel matrix",
    "float32": 'the system is too near singular for float32: use precision = "float64"',
}


def panel_rows(n: int, m: int) -> int:
    """How many of m test samples make one panel."""
    return min(m, max(16, _PANEL // n))


@dataclass(frozen=True, eq=False)
class Machines:
    """One fitted LS-SVM per kernel, trial and gamma."""

    kernels: Sequence[Kernel]
    tau: float
    least: Floats
    """(trial, 1), as in `Training`."""
    alpha: Floats
    """(kernel, trial, gamma, n)"""
    row_means: Floats
    """(kernel, trial, 1, n): K0 1/n, of the kernel's variation."""
    failure: Array
    """(kernel, trial, gamma): why alpha is NaN, or ""."""

    @classmethod
    def fit(
        cls, kernels: Sequence[Kernel], training: Training, labels: Floats, gammas: Floats
    ) -> Self:
        """`labels` (n,) are -1 and +1."""
        (trials, n), pairs = training.norms.shape, training.pairs
        variations = [kernel.variation(training.tau, training.least) for kernel in kernels]
        entries = np.empty((len(kernels), *pairs.shape), pairs.dtype)
        for start in range(0, pairs.shape[1], _PANEL):
            for variation, out in zip(variations, entries, strict=True):
                variation.write(pairs[:, start : start + _PANEL], out[:, start : start + _PANEL])
        entries[..., diagonal(n)] = 0
        results = _solve(
            Packed(entries.reshape(-1, pairs.shape[1])),
            np.concatenate([variation.scale for variation in variations]),
            labels - labels.mean(),
            np.repeat([n / gammas + variation.at_zero for variation in variations], trials, axis=0),
        )
        alpha, row_means, failure = (x.reshape(-1, trials, *x.shape[1:]) for x in results)
        return cls(kernels, training.tau, training.least, alpha, row_means, failure)

    def decide(self, distances: Floats) -> Floats:
        """h (kernel, trial, gamma, test), from the test distances (trial, test, n)."""
        trials, m, n = distances.shape
        variations = [kernel.variation(self.tau, self.least) for kernel in self.kernels]
        size = np.abs(self.alpha).max(axis=-1, keepdims=True)
        alpha = (self.alpha / size).astype(distances.dtype, copy=False)
        h = np.empty((*alpha.shape[:-1], m))
        rows = panel_rows(n, m)
        buffer = np.empty((trials, rows * n), distances.dtype)
        for start in range(0, m, rows):
            panel = distances[:, start : start + rows].reshape(trials, -1)
            values = buffer[:, : panel.shape[1]]
            for variation, weights, out in zip(variations, alpha, h, strict=True):
                variation.write(panel, values)
                # One product per gamma: in a product for all, its bits would depend on the others.
                np.matvec(values.reshape(trials, 1, -1, n), weights, out[..., start : start + rows])
        h -= np.vecdot(alpha, self.row_means)[..., None]
        h *= size * np.stack([variation.scale for variation in variations])[..., None]
        return h


def _solve(
    matrices: Packed, scale: Floats, y: Floats, shifts: Floats
) -> tuple[Floats, Floats, Array]:
    """The last three fields of `Machines`, with kernel and trial as one dimension."""
    row_means = matrices.times(np.ones((len(scale), len(y)))) / len(y)
    alpha, solved = lanczos.solve(matrices, scale, y, shifts)
    failure = np.full(solved.shape, "", object)
    finite, finite_shift = np.isfinite(row_means.sum(axis=1))[:, None], np.isfinite(shifts)
    rest = ~solved & finite & finite_shift
    for i in np.flatnonzero(rest.any(axis=1)).tolist():
        alpha[i, rest[i]] = direct.solve(matrices.triangle(i), scale[i, 0], y, shifts[i, rest[i]])
    alpha[~(finite & finite_shift)] = np.nan
    failure[np.isnan(alpha[..., 0])] = _SINGULAR[matrices.entries.dtype.name]
    failure[~finite[:, 0]] = _NOT_FINITE
    failure[~finite_shift] = _NO_DIAGONAL
    return alpha, row_means[:, None], failure
