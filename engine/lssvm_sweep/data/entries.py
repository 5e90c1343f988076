"""The distributions of z's entries in x = mean + A z. Each has mean 0 and variance 1.

A new distribution is one class here, listed in `DISTRIBUTIONS` under its name in the study.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import roots_hermitenorm, roots_laguerre, roots_legendre

from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError
from lssvm_sweep.own_code import Code


class Entries(ABC):
    """The entries of one class. A dataclass field is a parameter of their distribution."""

    @abstractmethod
    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        """Return entries of this shape, which is (coordinate, sample)."""

    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """Return the skewness and the excess kurtosis, with NaN for one that does not exist."""

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """Return about so many nodes, and weights, that average a smooth function of one entry.

        Without a rule they are NaN, and the refined theory and the controls stand back.
        """
        return np.full(1, np.nan), np.full(1, np.nan)


@dataclass(frozen=True)
class Normal(Entries):
    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        return generator.standard_normal(shape)

    def moments(self) -> tuple[float, float]:
        return 0, 0

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        z, weights = roots_hermitenorm(nodes)
        return z, weights / weights.sum()


@dataclass(frozen=True)
class Rademacher(Entries):
    """-1 or +1, with equal chances."""

    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        count = math.prod(shape)
        bits = np.unpackbits(generator.integers(256, size=-(-count // 8), dtype=np.uint8))
        return 2 * bits[:count].reshape(shape).astype(np.float32) - 1

    def moments(self) -> tuple[float, float]:
        return 0, -2

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        return np.array([-1.0, 1.0]), np.array([0.5, 0.5])


@dataclass(frozen=True)
class Uniform(Entries):
    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        return generator.uniform(-math.sqrt(3), math.sqrt(3), shape)

    def moments(self) -> tuple[float, float]:
        return 0, -1.2

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        z, weights = roots_legendre(nodes)
        return math.sqrt(3) * z, weights / 2


@dataclass(frozen=True)
class TwoSidedExponential(Entries):
    """Laplace's distribution."""

    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        # This is faster than NumPy's `laplace`, which calls log for each entry.
        z = generator.standard_exponential(shape)
        z *= Rademacher().draw(generator, shape)
        z *= math.sqrt(0.5)
        return z

    def moments(self) -> tuple[float, float]:
        return 0, 3

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        z, weights = _exponential_rule(nodes)
        return np.append(-z, z) * math.sqrt(0.5), np.append(weights, weights) / 2


@dataclass(frozen=True)
class Exponential(Entries):
    """Exp(1) - 1"""

    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        return generator.standard_exponential(shape) - 1

    def moments(self) -> tuple[float, float]:
        return 2, 6

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        z, weights = _exponential_rule(nodes)
        return z - 1, weights


def _exponential_rule(nodes: int) -> tuple[Floats, Floats]:
    """Return Laguerre's rule for Exp(1), less the half of its nodes that weigh next to nothing."""
    z, weights = roots_laguerre(2 * nodes)
    return z[z < 60], weights[z < 60]


@dataclass(frozen=True)
class Student(Entries):
    """Student's t with `nu` degrees of freedom, over its standard deviation."""

    nu: float

    def __post_init__(self) -> None:
        if self.nu <= 2:
            raise InputError(f"{self.nu:g} degrees of freedom give no variance; use more than 2")

    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        return generator.standard_t(self.nu, shape) * math.sqrt(1 - 2 / self.nu)

    def moments(self) -> tuple[float, float]:
        return 0, 6 / (self.nu - 4) if self.nu > 4 else math.nan

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        # With z = sqrt(nu - 2) sinh(u), u has the density cosh(u)^-nu, here cut off at e^-60.
        u = np.linspace(-1, 1, 2 * nodes) * math.acosh(math.exp(60 / self.nu))
        weights = np.exp(-self.nu / 2 * np.log1p(np.sinh(u) ** 2))
        return math.sqrt(self.nu - 2) * np.sinh(u), weights / weights.sum()


@dataclass(frozen=True)
class OwnSampler(Entries):
    """The user's draw(rng, size, p). It gives whole samples, whose entries may be dependent."""

    code: Code
    arguments: Mapping[str, float]

    def draw(self, generator: Generator, shape: tuple[int, int]) -> Floats:
        p, size = shape
        z = self.code(generator, size, p, **self.arguments)
        gave = f"{self.code.key}: {self.code.reference} gave"
        if not isinstance(z, np.ndarray) or z.dtype.kind not in "biuf":
            raise InputError(f"{gave} {z!r:.60}; it must give a NumPy array of real numbers")
        if z.shape != (size, p):
            raise InputError(f"{gave} shape {z.shape}; it must give (size, p) = {size, p}")
        if not np.isfinite(z).all():
            raise InputError(f"{gave} NaN or inf at p = {p}; every entry must be finite")
        return z.T

    def moments(self) -> tuple[float, float]:
        return math.nan, math.nan


DISTRIBUTIONS: dict[str, Callable[..., Entries]] = {
    "normal": Normal,
    "rademacher": Rademacher,
    "uniform": Uniform,
    "laplace": TwoSidedExponential,
    "exponential": Exponential,
    "student": Student,
}
