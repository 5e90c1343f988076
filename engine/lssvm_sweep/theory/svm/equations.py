"""The SVM's leave-one-out equations, and their solution by continuation in a ridge.

Samples fall into groups k, within which a left-out margin is normal. Every array's last dimension
is the group, and any before it run over trial solutions. docs/svm-theory.md numbers the equations.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.theory.asymptotic import SIGNS
from lssvm_sweep.theory.refined.resolvent import Resolvent

_TOLERANCE = 1e-9
_ON_THE_WAY = 3e-3
"""The tolerance at every ridge but the last. One more step then leaves about its square."""
_STALLED = 1e-3
"""The least change in the largest residual, in proportion, that counts as a step."""
_NEGLIGIBLE = 0.1
"""Once the ridge is below this share of D, the next stride tries for the end."""
_DIFFERENCE = 1e-7
_NEWTON_STEPS = 12
_LONGEST_STRIDE, _SHORTEST_STRIDE = 2.0, 1e-6
"""In the logarithm of the ridge."""
_MAX_STRIDES = 400
_IMBALANCE = 1e-7
"""Of the sum of the multipliers: the least by which the two classes' sums are told apart."""


@dataclass(frozen=True, eq=False)
class Groups:
    """A training set as the equations see it."""

    resolvent: Resolvent
    cls: Ints
    """(k,): 0 or 1, class 1's groups first"""
    counts: Floats
    """(k,): n_k"""
    stretch: Floats
    """(k,): the linear features of group k have covariance S_k = stretch_k C_a"""
    h: Floats
    """(k,): their mean is h_k d"""
    e: Floats
    """(k,): the share of their variance along d that is left within the group"""
    L: Floats
    """(k,): the kernel's diagonal, beyond its mean and its linear term"""
    F: Floats
    """(k, j): the mean kernel"""
    N: Floats
    """(k, j): the variance of the kernel's terms past the linear one"""

    @cached_property
    def s(self) -> Floats:
        return SIGNS[self.cls]

    @cached_property
    def members(self) -> Floats:
        """(k, cls): n_k in the column of its class"""
        return self.counts[:, None] * np.eye(2)[self.cls]


class Multipliers(NamedTuple):
    """Of alpha = clip((1 - margin) / D, 0, C), where the margin is normal."""

    P: Floats
    """The chance that 0 < alpha < C."""
    A: Floats
    """The mean."""
    B: Floats
    """The mean square."""


def multipliers(u: Floats, q: Floats, C: float) -> Multipliers:
    """u = (1 - m) / sigma and q = sigma / D, for margins of mean m and sd sigma."""
    low = u - C / q
    capped = ndtr(low)
    P = np.where(low > 0, ndtr(-low) - ndtr(-u), ndtr(u) - capped)
    at_u, at_low = np.exp(-np.square([u, low]) / 2) / math.sqrt(2 * math.pi)
    A = C * capped + q * (u * P + at_u - at_low)
    B = C * C * capped + q**2 * ((u**2 + 1) * P + u * at_u - (2 * u - low) * at_low)
    return Multipliers(P, A, B)


@dataclass(frozen=True, eq=False)
class State:
    """A trial solution, and what follows from it."""

    groups: Groups
    C: float
    u: Floats
    sigma: Floats
    D: Floats
    alpha: Multipliers

    @classmethod
    def of(cls, groups: Groups, C: float, unknowns: Floats) -> "State":
        """`unknowns` holds asinh u, log sigma and log D of each group, and then b."""
        k = len(groups.cls)
        u, scales = np.sinh(unknowns[..., :k]), np.exp(unknowns[..., k:-1])
        sigma, D = scales[..., :k], scales[..., k:]
        return cls(groups, C, u, sigma, D, multipliers(u, sigma / D, C))

    @property
    def m(self) -> Floats:
        return 1 - self.u * self.sigma

    @property
    def weights(self) -> Floats:
        """(..., cls): Q = (I + x_1 C_1 + x_2 C_2)^-1 has these x."""
        return (self.alpha.P * self.groups.stretch / self.D) @ self.groups.members

    @property
    def z(self) -> Floats:
        """(..., 1): the hyperplane's normal has mean z Q d."""
        groups = self.groups
        return (groups.h * groups.s * groups.counts * self.alpha.A).sum(-1, keepdims=True)

    def variance(self, seen: Traces) -> Floats:
        """The right side of equation 2, given the classes as seen through Q."""
        groups, B = self.groups, self.alpha.B
        linear = groups.e * self.z**2 * seen.mean_spread[..., groups.cls]
        linear += np.matvec(seen.product, (B * groups.stretch) @ groups.members)[..., groups.cls]
        return groups.stretch * linear + (groups.counts * B) @ groups.N


def _residuals(groups: Groups, C: float, unknowns: Floats, ridge: float) -> Floats:
    """(solution, equation), in the order of the unknowns."""
    state = State.of(groups, C, unknowns)
    seen, A = groups.resolvent.traces(state.weights), state.alpha.A
    g = unknowns[:, -1:] + (groups.s * groups.counts * A) @ groups.F
    g += groups.h * state.z * seen.mean_distance[:, None]
    D = groups.L + ridge + groups.stretch * seen.trace[:, groups.cls]
    return np.hstack(
        [
            (groups.s * state.m - g) / (1 + state.sigma),
            np.log(state.variance(seen) / state.sigma**2),
            np.log(D / state.D),
            np.diff(np.log(A @ groups.members)),
        ]
    )


def _newton(
    groups: Groups, C: float, unknowns: Floats, ridge: float, tolerance: float = _ON_THE_WAY
) -> Floats | None:
    nudges, before = _DIFFERENCE * np.eye(len(unknowns) + 1, len(unknowns), -1), math.inf
    for _ in range(_NEWTON_STEPS):
        residuals = _residuals(groups, C, unknowns + nudges, ridge)
        largest = np.abs(residuals[0]).max()
        if not np.isfinite(residuals).all():
            break
        # Least squares, because b is all but free when every multiplier is at C.
        jacobian = (residuals[1:] - residuals[0]).T / _DIFFERENCE
        step = np.linalg.lstsq(jacobian, -residuals[0], rcond=_TOLERANCE)[0]
        if largest < _TOLERANCE:
            return unknowns
        if largest < tolerance and np.abs(step).max() < 10 * tolerance:
            return unknowns + step
        if abs(largest / before - 1) < _STALLED:
            break
        unknowns, before = unknowns + step / max(1, np.abs(step).max()), largest
    return None


def _start(groups: Groups, C: float, ridge: float) -> Floats:
    """The unknowns under so large a ridge that every multiplier lies between 0 and C."""
    b = groups.s @ groups.counts / groups.counts.sum()
    shortfall, D = 1 - groups.s * b, np.full(len(groups.cls), ridge)
    alpha = Multipliers(np.ones_like(D), shortfall / D, (shortfall / D) ** 2)
    state = State(groups, C, shortfall, np.ones_like(D), D, alpha)
    sigma = np.sqrt(state.variance(groups.resolvent.traces(state.weights[None]))[0])
    return np.hstack([np.arcsinh(shortfall / sigma), np.log(sigma), np.log(D), b])


def solve(groups: Groups, C: float) -> State | None:
    """Follow the solution from a large ridge down to a negligible one; None if it is lost."""
    trace = groups.resolvent.traces(np.zeros((1, 2))).trace[0, groups.cls]
    R = (groups.L + groups.stretch * trace).max()
    at, end = np.log([10 * max(groups.counts.sum() * R, 1 / C), 1e-6 * min(R, 1 / C)])
    unknowns = _newton(groups, C, _start(groups, C, np.exp(at)), np.exp(at))
    if unknowns is None:
        return None
    # While the ridge outweighs the kernel, u and D are in proportion to it, and sigma inversely.
    k = len(groups.cls)
    stride, slope = _LONGEST_STRIDE, np.repeat([1.0, -1.0, 1.0, 0.0], [k, k, k, 1])
    for _ in range(_MAX_STRIDES):
        if stride == _LONGEST_STRIDE and at < unknowns[2 * k : -1].min() + math.log(_NEGLIGIBLE):
            found = _newton(groups, C, unknowns, np.exp(end), _TOLERANCE)
            if found is not None:
                return State.of(groups, C, found)
        to = max(at - stride, end)
        tolerance = _TOLERANCE if to == end else _ON_THE_WAY
        found = _newton(groups, C, unknowns + slope * (to - at), np.exp(to), tolerance)
        if found is None:
            if (stride := (at - to) / 2) < _SHORTEST_STRIDE:
                break
        elif to == end:
            return State.of(groups, C, found)
        else:
            slope, unknowns, at = (found - unknowns) / (to - at), found, to
            stride = min(2 * stride, _LONGEST_STRIDE)
    return None


def intercept_noise(state: State) -> tuple[float, float]:
    """The mean and variance of the intercept's shift between training sets.

    Equation 4 holds only on average: in one training set the classes' sums of multipliers would
    differ by about sqrt(W). The intercept moves until that is made up, one way or the other.
    """
    groups = state.groups
    floor = _IMBALANCE * float(groups.counts @ state.alpha.A)

    def shifted(t: float) -> tuple[float, float, float]:
        """G, W and O."""
        P, A, B = multipliers(state.u - groups.s * t / state.sigma, state.sigma / state.D, state.C)
        sums = A @ groups.members
        W = groups.counts @ B - (sums**2 / groups.members.sum(0)).sum()
        return sums[1] - sums[0], max(W, 0.0), float(groups.counts @ (P / state.D))

    def unmet(t: float, side: float) -> float:
        G, W, _ = shifted(t)
        return side * G + math.sqrt(W) + floor

    shifts = []
    for side in SIGNS:
        near, far = 0.0, side * state.sigma.min()
        while unmet(far, side) > 0 and math.isfinite(far):
            near, far = far, 2 * far
        if not unmet(near, side) > 0 >= unmet(far, side):
            return math.nan, math.nan
        shifts.append(brentq(unmet, near, far, (side,), xtol=1e-12 * abs(far), disp=False))
    _, W, slope = np.transpose([shifted(t) for t in shifts])
    return float(np.mean(shifts)), float(np.mean(W / slope**2))
