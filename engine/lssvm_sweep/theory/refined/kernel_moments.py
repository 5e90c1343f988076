"""Part A: the exact mean and variance of h as gamma -> 0, from three moments of the kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.theory.asymptotic import SIGNS

CLASSES = (0, 1)


@dataclass(frozen=True)
class KernelMoments:
    """Of independent x, y and z from classes a, b and c."""

    m: Floats
    """(kernel, a, b): E k(x, y), less any constant"""
    zeta: Floats
    """(kernel, a, b, c): Cov(k(x, y), k(x, z))"""
    eta: Floats
    """(kernel, a, b): Var k(x, y) - zeta_abb - zeta_baa"""

    @classmethod
    def of(
        cls,
        mean: Callable[[int, int], Floats],
        variance: Callable[[int, int], Floats],
        covariance: Callable[[int, int, int], Floats],
    ) -> Self:
        """From functions that give (kernel,), each called once for what symmetry leaves."""
        zeta = np.stack([_symmetric(lambda b, c, a=a: covariance(a, b, c)) for a in CLASSES], 1)
        shared = np.diagonal(zeta, axis1=2, axis2=3)
        return cls(_symmetric(mean), zeta, _symmetric(variance) - shared - shared.mT)


def _symmetric(entry: Callable[..., Floats]) -> Floats:
    once = cache(entry)
    return np.stack([np.stack([once(*sorted((a, b))) for b in CLASSES], 1) for a in CLASSES], 1)


@dataclass(frozen=True)
class PairWeights:
    """h / gamma tends to the sum of W_ij k(x_i, x_j) over all pairs of the n + 1 samples.

    Here are the sums of W over the samples i of class b and j of class c, for a test point of
    class a. U_ic is the sum of W_ij over class c.
    """

    total: Floats
    """(a, b, c): of W_ij"""
    squares: Floats
    """(a, b, c): of W_ij^2"""
    rows: Floats
    """(a, b, c, d): of U_ic U_id"""

    @classmethod
    def of(cls, sizes: Floats) -> Self:
        """For training classes of these sizes (2,)."""
        n, same = sizes.sum(), np.eye(2)
        v = 2 * sizes.prod() / n**2 * SIGNS / sizes
        w, partners = -np.add.outer(v, v) / n, sizes - same
        # U of a training sample, and U of the test point, which counts in its own class alone.
        train = same[:, None, :] * v[:, None] + partners * w
        test = same[:, :, None] * sizes * v
        with_test = test * v
        return cls(
            total=sizes[:, None] * train + test,
            squares=sizes[:, None] * partners * w**2 + with_test + with_test.mT,
            rows=sizes[:, None, None] * _outer(train) + _outer(test),
        )

    def evened(self, rows: Floats) -> Self:
        """The same totals, spread evenly over all pairs of two classes of `rows` (2,) samples."""
        pairs = rows[:, None] * (rows - np.eye(2))
        return type(self)(
            self.total, self.total**2 / pairs, _outer(self.total) / rows[:, None, None]
        )

    def mean(self, moments: KernelMoments) -> Floats:
        """(kernel, cls)"""
        return _contract(self.total, moments.m) / 2

    def variance(self, moments: KernelMoments) -> Floats:
        """(kernel, cls)"""
        return _contract(self.rows, moments.zeta) + _contract(self.squares, moments.eta) / 2


def _outer(u: Floats) -> Floats:
    return u[..., :, None] * u[..., None, :]


def _contract(weights: Floats, moment: Floats) -> Floats:
    return (weights.reshape(2, -1) * moment.reshape(len(moment), 1, -1)).sum(axis=-1)
