"""The LS-SVM for a stack of kernels, trials and gammas, without cancellation.

With P = I - 11'/n, and K0 the kernel matrix with 0 on its diagonal:

    alpha = (P K0 P + (n/gamma + f(0)) I)^-1 P y
    h(x)  = g(x) - (c2 - c1) = alpha' (k(x) - K0 1/n)

Both still hold when a constant is taken from f, so f is replaced by its `Variation`. A kernel of
inner products has no one value on its diagonal: there K0 is the whole matrix, and f(0) is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.lssvm import direct, lanczos
from lssvm_sweep.learners.lssvm.lanczos import Matrices
from lssvm_sweep.learners.lssvm.packed import Packed

_SLACK_OF_STRIPS = 50
"""With no direct solver behind it, a residual passes while h stays within its stated accuracy."""

_NO_DIAGONAL = "f(0) + n/gamma, the diagonal of the system, is not finite"
_NOT_FINITE = "f is not finite at the distance between two training samples, or their inner product"
_SINGULAR = {
    "float64": "the system is singular: -n/gamma is an eigenvalue of the centred kernel matrix",
    "float32": 'the system is too near singular for float32: use precision = "float64"',
}
_NOT_CONVERGED = (
    "the system did not converge, and a split trial has no direct solver: "
    "use a smaller gamma, or run the trial whole"
)


class TrainingPairs(Protocol):
    """What a fit needs of the training set, whether it is held here or in strips elsewhere."""

    @property
    def tau(self) -> float: ...

    @property
    def least(self) -> Floats: ...

    def matrices(self, kernels: Sequence[Kernel]) -> Matrices: ...


class TestPairs(Protocol):
    """What a decision needs of the test set, as `geometry.Between` gives it."""

    def products(self, kernels: Sequence[Kernel], least: Floats, weights: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Machines:
    """One fitted LS-SVM per kernel, trial and gamma."""

    kernels: Sequence[Kernel]
    least: Floats
    """(trial, 1): the least training distance, in the working type."""
    scale: Floats
    """(kernel, trial, 1), of the kernel's variation."""
    alpha: Floats
    """(kernel, trial, gamma, n)"""
    row_means: Floats
    """(kernel, trial, 1, n): K0 1/n, of the kernel's variation."""
    failure: Array
    """(kernel, trial, gamma): why alpha is NaN, or ""."""

    @classmethod
    def fit(
        cls, kernels: Sequence[Kernel], training: TrainingPairs, labels: Floats, gammas: Floats
    ) -> Self:
        """`labels` (n,) are -1 and +1."""
        kernels, trials, n = [k.equivalent() for k in kernels], len(training.least), len(labels)
        variations = [kernel.variation(training.tau, training.least) for kernel in kernels]
        scale = np.stack([variation.scale for variation in variations])
        results = _solve(
            training.matrices(kernels),
            scale.reshape(-1, 1),
            labels - labels.mean(),
            np.repeat([n / gammas + variation.at_zero for variation in variations], trials, axis=0),
        )
        alpha, row_means, failure = (x.reshape(-1, trials, *x.shape[1:]) for x in results)
        return cls(kernels, training.least, scale, alpha, row_means, failure)

    def decide(self, test: TestPairs) -> Floats:
        """h (kernel, trial, gamma, test)"""
        size = np.abs(self.alpha).max(axis=-1, keepdims=True)
        alpha = (self.alpha / size).astype(self.least.dtype, copy=False)
        h = test.products(self.kernels, self.least, alpha)
        h -= np.vecdot(alpha, self.row_means)[..., None]
        h *= size * self.scale[..., None]
        return h


def _solve(
    matrices: Matrices, scale: Floats, y: Floats, shifts: Floats
) -> tuple[Floats, Floats, Array]:
    """The last three fields of `Machines`, with kernel and trial as one dimension."""
    row_means = matrices.times(np.ones((len(scale), len(y)))) / len(y)
    failure = np.full(shifts.shape, "", object)
    finite, finite_shift = np.isfinite(row_means.sum(axis=1))[:, None], np.isfinite(shifts)
    if isinstance(matrices, Packed):
        alpha, solved = lanczos.solve(matrices, scale, y, shifts)
        rest = ~solved & finite & finite_shift
        for i in np.flatnonzero(rest.any(axis=1)).tolist():
            hard = rest[i]
            alpha[i, hard] = direct.solve(matrices.triangle(i), scale[i, 0], y, shifts[i, hard])
        failure[np.isnan(alpha[..., 0])] = _SINGULAR[matrices.precision]
    else:
        alpha, solved = lanczos.solve(matrices, scale, y, shifts, _SLACK_OF_STRIPS)
        failure[~solved] = _NOT_CONVERGED
    failure[~finite[:, 0]] = _NOT_FINITE
    failure[~finite_shift] = _NO_DIAGONAL
    alpha[failure != ""] = np.nan
    return alpha, row_means[:, None], failure
