"""Any kernel's moments over Gaussian classes with commuting covariances.

The laws of one distance, and of two that share a sample, come from their characteristic functions
once per point. Each kernel is then a weighted sum over a grid of distances.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.refined.kernel_moments import KernelMoments
from lssvm_sweep.theory.refined.pair import SharedEigenbasis

_NODES = (48, 64, 96, 128, 192, 256, 384, 512)
_MAX_TERMS = 2**24
"""The most nodes^2 times eigenvalues that a finer grid may take."""


@dataclass(frozen=True)
class _Distance:
    """The law of |x - y|^2 / p, on a grid."""

    x: Floats
    """(node,)"""
    mass: Floats
    """(node,)"""
    transform: Array
    """(node,): E exp(-t (distance - x[0])) at the imaginary t of the grid's Fourier series"""
    R: Array
    """(node, J): t / (1 + 2 t variance), for the coordinates of (x - y) / sqrt(p)"""

    @classmethod
    def of(cls, variances: Floats, count: Floats, energy: Floats, tail: float) -> Self:
        """On a grid that leaves out at most exp(-tail) on each side (Laurent and Massart)."""
        mean = count @ variances + energy.sum()
        spread = np.sqrt(4 * tail * (count @ variances**2 + 2 * energy @ variances))
        high = mean + spread + 2 * tail * variances.max()
        # At small p the density has a kink at 0. A margin below it and a smooth cut of the
        # frequencies keep its ripples from wrapping round to the other end, where f may be large.
        low = max(mean - spread, -high / 8)
        for nodes in _NODES:
            step = (high - low) / nodes
            x = low + step * (np.arange(nodes) + 0.5)
            t = 2j * np.pi * np.fft.fftfreq(nodes, step)
            z = 2 * np.outer(t, variances)
            R = t[:, None] / (1 + z)
            transform = np.exp(t * x[0] - _log1p(z) @ count / 2 - R @ energy)
            resolved = abs(transform[nodes // 2]) < np.exp(-tail)
            if resolved or 2 * nodes**2 * len(count) > _MAX_TERMS:
                break
        transform *= np.exp(-36 * (2 * np.fft.fftfreq(nodes)) ** 24)
        return cls(x, np.fft.ifft(transform).real, transform, R)


def _log1p(z: Array) -> Array:
    """NumPy's complex log1p loses the real part of a small z."""
    real, imaginary = z.real, z.imag
    modulus = np.log1p(real * (2 + real) + imaginary**2) / 2
    return modulus + 1j * np.arctan2(imaginary, 1 + real)


def quadrature_moments(
    spectrum: SharedEigenbasis, p: int, kernels: Sequence[Kernel], tau: float, tail: float
) -> KernelMoments:
    """`tail` sets the grids, so two values of it show whether they are good enough."""
    C, count, energy = spectrum.variances / p, spectrum.count, spectrum.energy / p

    @cache
    def distance(a: int, b: int) -> _Distance:
        return _Distance.of(C[a] + C[b], count, (a - b) ** 2 * energy, tail)

    @cache
    def values(a: int, b: int) -> tuple[Floats, Floats]:
        """Each kernel's mean, and its values on the grid less that mean."""
        x = np.append(0, distance(a, b).x)
        f = np.array([kernel(np.abs(x), tau) for kernel in kernels])
        f = np.where(x < 0, 2 * f[:, :1] - f, f)[:, 1:]  # continued smoothly below 0
        mean = (f * distance(a, b).mass).sum(axis=-1)
        return mean, f - mean[:, None]

    def covariance(a: int, b: int, c: int) -> Floats:
        first, second = distance(a, b), distance(a, c)
        e, f = a - b, a - c
        # The joint transform less the product of the two; the other half is its conjugate.
        half = len(second.x) // 2 + 1
        excess, S = np.outer(first.transform, second.transform[:half]), second.R[:half]
        for row, R in zip(excess, first.R, strict=True):
            z = 4 * C[a] ** 2 * R * S
            shifts = (4 * e * f * C[a] * R * S - z * (e**2 * R + f**2 * S)) / (1 - z)
            row *= np.expm1(shifts @ energy - _log1p(-z) @ count / 2)
        mass = np.fft.irfft2(excess, (len(first.x), len(second.x)))
        return ((values(a, b)[1][:, None] @ mass)[:, 0] * values(a, c)[1]).sum(axis=-1)

    return KernelMoments.of(
        lambda a, b: values(a, b)[0],
        lambda a, b: (values(a, b)[1] ** 2 * distance(a, b).mass).sum(axis=-1),
        covariance,
    )
