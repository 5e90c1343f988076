"""The kernel's moments over Gaussian classes with any covariances, where they have a closed form.

For x, y and z from classes a, b and c, the differences u = x - y and v = x - z are jointly normal:
their means are (a - b) d and (a - c) d, their covariances C_a + C_b and C_a + C_c, and their
cross-covariance is C_a.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.refined.kernel_moments import KernelMoments
from lssvm_sweep.theory.refined.pair import Pair, Subspaces

_KERNELS_AT_ONCE = 128


def mean_distances(traces: Traces) -> Floats:
    """(a, b): E |x - y|^2 / p"""
    apart = traces.mean_distance * (1 - np.eye(2))
    return (np.add.outer(traces.trace, traces.trace) + apart) / traces.p


def gaussian_moments(pair: Pair, traces: Traces, sigma2: Floats) -> KernelMoments:
    """k(x, y) and k(x, y) k(x, z) are both exp(-t |w|^2) for some normal vector w."""
    t = 0.5 / (sigma2 * traces.p)
    distances = traces.p * mean_distances(traces)

    @cache
    def spectrum(w1: int, w2: int, shift: float) -> Floats:
        """Of w with covariance w1 C_1 + w2 C_2 and mean `shift` d."""
        return _spectrum(pair, lambda s: (w1 * s.C[0] + w2 * s.C[1], shift * s.d))

    def single(a: int, b: int, t: Floats) -> Floats:
        return _log_excess(spectrum(2 - a - b, a + b, abs(a - b)), t)

    def double(a: int, b: int, c: int) -> Floats:
        if b != c:
            return _log_excess(_spectrum(pair, lambda s: _both_differences(s, a, b, c)), t)
        # The sum of u and v is independent of their difference, which halves the order.
        total = spectrum(3 - 2 * a - b, 2 * a + b, 2**0.5 * abs(a - b))
        return _log_excess(total, t) + _log_excess(spectrum(1 - b, b, 0), t)

    def log_mean(a: int, b: int) -> Floats:
        return single(a, b, t) - t * distances[a, b]

    def mean(a: int, b: int) -> Floats:
        wide = t * distances.max() < 1
        return np.where(wide, np.expm1(log_mean(a, b)), np.exp(log_mean(a, b)))

    def covariance(a: int, b: int, c: int, joint: Floats) -> Floats:
        coupling = joint - single(a, b, t) - single(a, c, t)
        return -np.exp(log_mean(a, b) + log_mean(a, c) + coupling) * np.expm1(-coupling)

    return KernelMoments.of(
        mean,
        lambda a, b: covariance(a, b, b, single(a, b, 2 * t)),
        lambda a, b, c: covariance(a, b, c, double(a, b, c)),
    )


def _both_differences(s: Subspaces, a: int, b: int, c: int) -> tuple[Floats, Floats]:
    C = s.C
    covariance = np.block([[C[a] + C[b], C[a]], [C[a], C[a] + C[c]]])
    return covariance, np.hstack([(a - b) * s.d, (a - c) * s.d])


def _spectrum(pair: Pair, law: Callable[[Subspaces], tuple[Floats, Floats]]) -> Floats:
    """(3, J): the eigenvalues of w's covariance, their counts, and the mean's energy on them."""
    parts = []
    for s in pair.subspaces():
        covariance, mean = law(s)
        eigenvalues, basis = np.linalg.eigh(covariance)
        energy = s.energy[:, None] * np.vecmat(mean, basis) ** 2
        columns = np.broadcast_arrays(np.maximum(eigenvalues, 0), s.count[:, None], energy)
        parts.append(np.reshape(columns, (3, -1)))
    return np.hstack(parts)


def _log_excess(spectrum: Floats, t: Floats) -> Floats:
    """log E exp(-t |w|^2) + t E |w|^2. A wide kernel's covariances lie in this second order."""
    if len(t) > _KERNELS_AT_ONCE:
        return np.concatenate([_log_excess(spectrum, half) for half in np.array_split(t, 2)])
    eigenvalues, count, energy = spectrum
    z = 2 * t[:, None] * eigenvalues
    series = z**2 * np.polynomial.polynomial.polyval(-z, 1 / np.arange(2, 10))
    bend = np.where(z < 0.01, series, z - np.log1p(z))
    return (count * bend / 2 + energy * t[:, None] * z / (1 + z)).sum(axis=-1)


def parabola_moments(
    pair: Pair, traces: Traces, kernels: Sequence[Kernel], tau: float
) -> KernelMoments:
    """From the joint cumulants of |u|^2 and |v|^2, for kernels that are quadratic in them."""
    _, f1, f2 = np.array([kernel.derivatives(tau) for kernel in kernels]).T
    offset = mean_distances(traces) - tau

    @cache
    def cumulants(a: int, b: int, c: int | None) -> Floats:
        total = sum(_cumulants(s, a, b, c) for s in pair.subspaces())
        return total / float(traces.p) ** np.array([2, 3, 3, 4])

    def mean(a: int, b: int) -> Floats:
        return f1 * offset[a, b] + f2 / 2 * (offset[a, b] ** 2 + cumulants(a, b, None)[0])

    def covariance(a: int, b: int, c: int | None = None) -> Floats:
        k11, k21, k12, k22 = cumulants(a, b, c)
        slope_u, slope_v = (f1 + f2 * offset[a, other] for other in (b, b if c is None else c))
        return (
            slope_u * slope_v * k11
            + f2 / 2 * (slope_v * k21 + slope_u * k12)
            + f2**2 / 4 * (k22 + 2 * k11**2)
        )

    return KernelMoments.of(mean, covariance, covariance)


def _cumulants(s: Subspaces, a: int, b: int, c: int | None) -> Floats:
    """Of |u|^2 and |v|^2, of orders (1, 1), (2, 1), (1, 2) and (2, 2). If c is None, v is u."""
    A, e = s.C[a] + s.C[b], (a - b) * s.d
    B, f, X = (A, e, A) if c is None else (s.C[a] + s.C[c], (a - c) * s.d, s.C[a])
    AX, XB, XX = A @ X, X @ B, X @ X
    Xe, Xf = np.matvec(X, e), np.matvec(X, f)

    def trace(left: Floats, right: Floats) -> Floats:
        return s.count @ (left * right.mT).sum(axis=(1, 2))

    def form(left: Floats, middle: Floats, right: Floats) -> Floats:
        return s.energy @ np.vecdot(left, np.matvec(middle, right))

    return np.array(
        [
            2 * trace(X, X) + 4 * form(e, X, f),
            8 * (trace(AX, X) + form(e, XX, e) + 2 * form(e, AX, f)),
            8 * (trace(XB, X) + form(f, XX, f) + 2 * form(e, XB, f)),
            16 * (2 * trace(AX, XB.mT) + trace(XX, XX))
            + 64 * (form(np.matvec(A, e), XB, f) + form(Xe, X, Xf))
            + 32 * (form(Xe, B, Xe) + form(Xf, A, Xf)),
        ]
    )
