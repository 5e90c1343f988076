"""The LS-SVM as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError
from lssvm_sweep.kernels import AnyKernel, Gaussian
from lssvm_sweep.learners.binary import BinaryEstimator
from lssvm_sweep.learners.lssvm import distances
from lssvm_sweep.learners.lssvm.machine import Machines
from lssvm_sweep.learners.lssvm.packed import require_order
from lssvm_sweep.specs import Frozen, Positive

_MOST_DISTANCES = 1 << 22
"""Held at once while predicting."""


class _Options(Frozen):
    kernel: AnyKernel = Gaussian(sigma2=1)
    gamma: Positive


class LSSVM(BinaryEstimator):
    """The least-squares SVM, solved as in a sweep. The kernel may be indefinite.

    It minimises |w|^2 + (gamma / n) sum e_i^2 subject to y_i = w' phi(x_i) + b + e_i, where
    phi(x)' phi(z) = f(|x - z|^2 / p). `decision_function` gives h = g - (c2 - c1), so `predict`
    thresholds g(x) = w' phi(x) + b at c2 - c1, and not at 0.

    Parameters
    ----------
    kernel : a kernel as a study writes it, such as {"family": "laplace", "sigma": 2}.
        The default is the Gaussian with sigma2 = 1.
    gamma : the weight of the squared errors.

    Attributes
    ----------
    dual_coef_ : (n,), alpha.
    offset_ : c2 - c1. Add it to `decision_function` for g.
    tau_ : twice the training set's mean squared distance from its mean, over p.
    """

    def __init__(self, kernel: Mapping[str, Any] | None = None, gamma: float = 1.0) -> None:
        self.kernel = kernel
        self.gamma = gamma

    def _fit(self, x: Floats, y: Floats) -> None:
        options = self._checked(_Options)
        require_order(len(x))
        centre = x.mean(axis=0)
        x = x - centre
        with np.errstate(all="ignore"):
            tau = 2 * float(np.mean(x**2))
            gram = x @ x.T
            gram *= -2 / x.shape[1]
            training = distances.among(gram[None], tau)
            machines = Machines.fit([options.kernel], training, y, np.array([options.gamma]))
        if failure := machines.failure.item():
            raise InputError(f"{options.kernel.label} at gamma = {options.gamma:g}: {failure}")
        self._centre, self._samples, self._norms = centre, x, training.norms
        self._machines = machines
        self.dual_coef_, self.offset_, self.tau_ = machines.alpha.ravel(), float(y.mean()), tau

    def _decide(self, x: Floats) -> Floats:
        (n, p), h = self._samples.shape, []
        for rows in np.array_split(x, min(len(x), 1 + len(x) * n // _MOST_DISTANCES)):
            z = (rows - self._centre)[None]
            with np.errstate(all="ignore"):
                cross = (-2 / p * z) @ self._samples.T
                u = distances.between(cross, self._norms, np.vecdot(z, z) / p, self.tau_)
                h.append(self._machines.decide(u).ravel())
        scores = np.concatenate(h)
        if len(bad := np.flatnonzero(~np.isfinite(scores))):
            raise InputError(f"X[{bad[0]}]: f is not finite at its distance to a training sample")
        return scores
