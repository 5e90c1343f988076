"""Part B: the LS-SVM as ridge regression on p + 1 features, at any gamma."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.asymptotic import SIGNS
from lssvm_sweep.theory.refined.resolvent import Resolvent

_MAX_STEPS = 60
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Features:
    """The kernel's second-order expansion. Every field leads with the kernel or the cell."""

    slope: Floats
    radial: Floats
    gaps: Floats
    noise: Floats
    excess: Floats
    peak: Floats

    @classmethod
    def of(cls, kernels: Sequence[Kernel], traces: Traces, tau: float) -> Self:
        f0, f1, f2 = np.array([k.derivatives(np.float64(tau)) for k in kernels]).T[..., None]
        p, product = float(traces.p), traces.product
        return cls(
            slope=-2 * f1 / p * np.ones(2),
            radial=2 * f2 * np.diag(product) / p**2,
            gaps=np.hstack(
                [
                    -2 * f1 / p,
                    f2 * traces.trace_difference**2 / p**2,
                    2 * f2 * traces.squared_difference / p**2,
                ]
            ),
            noise=8 * (f2[..., None] * product / p**2) ** 2,
            excess=(tau * f1 - f0) * np.ones(2),
            peak=np.array([kernel(np.zeros(1), tau) for kernel in kernels]),
        )

    def __getitem__(self, index: Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))


def solve(
    features: Features, resolvent: Resolvent, sizes: Floats, gamma: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    L = sizes.sum() / gamma[:, None] + features.peak + features.excess
    delta = features.slope * resolvent.traces(np.zeros((1, 2))).trace + features.radial
    active = np.arange(len(gamma))
    for _ in range(_MAX_STEPS):
        omega = sizes / (L + delta)[active]
        image, products, _, _ = _sums(features[active], resolvent, omega)
        step = _geometric(products * (omega**2 / sizes)[:, None], image - delta[active])
        delta[active] += step
        active = active[(np.abs(step * omega / sizes) > _TOLERANCE).any(axis=1)]
        if not len(active):
            break
    delta[active] = np.nan
    omega = sizes / (L + delta)
    delta, products, q, spread = _sums(features, resolvent, omega)
    T = (products + features.noise) * (omega**2 / sizes)[:, None]
    total = omega.sum(axis=1, keepdims=True)
    H = omega.prod(axis=1, keepdims=True) / total
    k = 2 * H / (1 + H * q)
    n = sizes.sum()
    mean = -2 * H / n * np.diff(features.excess + delta) + k * q * SIGNS * omega[:, ::-1] / total
    residual = SIGNS - np.diff(sizes) / n - mean
    var = _geometric(T, k**2 * spread + (T * residual[:, None] ** 2).sum(axis=-1))
    radius = (T[:, 0, 0] + T[:, 1, 1]) / 2 + np.sqrt(
        (T[:, 0, 0] - T[:, 1, 1]) ** 2 / 4 + T[:, 0, 1] * T[:, 1, 0]
    )
    return mean, var, np.sign(H), radius


def limit(features: Features, traces: Traces, sizes: Floats) -> tuple[Floats, Floats]:
    n = sizes.sum()
    c = sizes / n
    k = 2 * c.prod()
    slope, radial, gaps = features.slope, features.radial, features.gaps
    q = gaps[:, :1] * traces.mean_distance + gaps[:, 1:2] + gaps[:, 2:]
    delta = slope * traces.trace + radial
    mean = k * (q * SIGNS * c[::-1] - np.diff(features.excess + delta) / n)
    T = slope[..., None] * slope[:, None] * traces.product + radial[..., None] * radial[:, None]
    spread = slope * gaps[:, :1] * traces.mean_spread + radial * gaps[:, 1:2]
    return mean, k**2 * spread + ((T + features.noise) * c / n * (2 * c[::-1]) ** 2).sum(axis=-1)


def _sums(
    features: Features, resolvent: Resolvent, omega: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    slope, gaps = features.slope, features.gaps
    seen = resolvent.traces(omega * slope)
    Q = 1 / (1 + (omega * features.radial).sum(axis=1, keepdims=True))
    radial = features.radial * Q
    return (
        slope * seen.trace + radial,
        slope[..., None] * slope[:, None] * seen.product + radial[..., None] * radial[:, None],
        gaps[:, :1] * seen.mean_distance[:, None] + gaps[:, 1:2] * Q + gaps[:, 2:],
        slope * gaps[:, :1] * seen.mean_spread + radial * gaps[:, 1:2] * Q,
    )


def _geometric(T: Floats, v: Floats) -> Floats:
    """(I - T)^-1 v, for T (cell, 2, 2)."""
    (a, b), (c, d) = np.moveaxis(np.eye(2) - T, 0, -1)
    return (
        np.stack([d * v[:, 0] - b * v[:, 1], a * v[:, 1] - c * v[:, 0]], 1)
        / (a * d - b * c)[:, None]
    )
