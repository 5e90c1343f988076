"""The kernel families: k(x, y) = f(|x - y|^2 / p), and f's derivatives at tau.

A new family is one class here, listed in `AnyKernel`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from lssvm_sweep.arrays import Floats
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Finite, Positive, Spec

Derivatives = tuple[Any, Any, Any]
"""f(tau), f'(tau) and f''(tau), each a number or an array that broadcasts against tau."""

_NARROW = 16.0
"""An exponential kernel is narrow once -log f(tau) passes this."""
_DEEPEST = 354.0
"""exp(-2 * 354) is near the least float64. Scaling stops there, so that v cannot overflow."""


class Variation(NamedTuple):
    """f(x) = level + scale * v(x), where v is near 1 or below and has none of f's constant part.

    The LS-SVM is blind to the level, so v keeps the digits that matter, even in float32.
    """

    scale: Floats
    """(trial, 1), in float64."""
    at_zero: float
    """f(0) - level"""
    write: Callable[[Floats, Floats], None]
    """write(x - tau, out) puts v(x) in `out`. Both are (trial, pair)."""


class Kernel(Spec):
    @abstractmethod
    def __call__(self, x: Floats, tau: float) -> Floats:
        """f at every entry of x, the squared distances over p."""

    @abstractmethod
    def derivatives(self, tau: Floats | float) -> Derivatives: ...

    def variation(self, tau: float, least: Floats) -> Variation:
        """`least` (trial, 1) is the least x - tau between training samples, in the working type.

        This holds for any f. A family overrides it only to be faster or to keep more digits.
        """
        at_zero, level = self(np.array([0.0, tau]), tau)
        level = level if np.isfinite(level) else 0.0
        origin = np.float64(least.dtype.type(tau))
        size = np.abs(self(least + origin, tau)) + abs(level)
        scale = np.where((size > 0) & (size < np.inf), size, 1.0)

        def write(u: Floats, out: Floats) -> None:
            np.divide(self(u + origin, tau) - level, scale, out=out)

        return Variation(scale, at_zero - level, write)


class _Exponential(Kernel):
    """f(x) = exp(-rate * r(x)), where r(x) is x to the `power` 1 or 1/2."""

    power: ClassVar[float]

    @property
    @abstractmethod
    def rate(self) -> float: ...

    def __call__(self, x: Floats, tau: float) -> Floats:
        return np.exp(-self.rate * x**self.power)

    def variation(self, tau: float, least: Floats) -> Variation:
        limits, depth = np.finfo(least.dtype), self.rate * tau**self.power
        # Each type's faster exponential, and -rate in its base.
        exp, log_base = (np.exp2, math.log(2)) if limits.bits == 64 else (np.exp, 1.0)
        slope = -min(self.rate / log_base, float(limits.max))

        if depth > _NARROW:
            # The nearest pairs outweigh all others, so v is f over its value for the nearest.
            origin = -self._rise(np.full(1, -tau, least.dtype), tau)
            nearest = np.minimum(self._rise(least, tau), _DEEPEST / self.rate - origin)

            def write_narrow(u: Floats, out: Floats) -> None:
                np.subtract(self._rise(u, tau, out), nearest, out=out)
                exp(np.multiply(out, slope, out=out), out=out)

            scale = np.exp(-self.rate * (nearest.astype(float) + origin))
            return Variation(scale, 1.0, write_narrow)

        # expm1 is the slowest, and gains only where f is flat enough to round towards 1.
        flat = depth < limits.eps ** (1 / 6)

        def write(u: Floats, out: Floats) -> None:
            np.multiply(self._rise(u, tau, out), -self.rate if flat else slope, out=out)
            if flat:
                np.expm1(out, out=out)
            else:
                np.subtract(exp(out, out=out), 1, out=out)

        return Variation(np.full(least.shape, np.exp(-depth)), -np.expm1(-depth), write)

    def _rise(self, u: Floats, tau: float, out: Floats | None = None) -> Floats:
        """r(x) - r(tau), from u = x - tau. It may be put in `out`."""
        if self.power == 1:
            return u
        return np.subtract(np.sqrt(np.add(u, tau, out=out), out=out), math.sqrt(tau), out=out)


class Gaussian(_Exponential):
    """f(x) = exp(-x / (2 sigma2))"""

    family: Literal["gaussian"] = "gaussian"
    sigma2: Positive
    power = 1

    @property
    def rate(self) -> float:
        return 0.5 / self.sigma2

    def derivatives(self, tau: Floats | float) -> Derivatives:
        f = np.exp(-self.rate * tau)
        return f, -self.rate * f, self.rate * (self.rate * f)


class Laplace(_Exponential):
    """f(x) = exp(-sqrt(x) / sigma)"""

    family: Literal["laplace"] = "laplace"
    sigma: Positive
    power = 0.5

    @property
    def rate(self) -> float:
        return 1 / self.sigma

    def derivatives(self, tau: Floats | float) -> Derivatives:
        r = np.sqrt(tau) / self.sigma
        f = np.exp(-r)
        return f, -f * r / (2 * tau), f * r * (1 + r) / (4 * tau**2)


class _Parabola(Kernel):
    """A kernel that is its own second-order expansion about tau."""

    def __call__(self, x: Floats, tau: float) -> Floats:
        f0, f1, f2 = self.derivatives(tau)
        return f0 + (x - tau) * (f1 + f2 / 2 * (x - tau))

    def variation(self, tau: float, least: Floats) -> Variation:
        _, f1, f2 = map(float, self.derivatives(tau))
        scale = max(abs(f1), abs(f2)) or 1.0

        def write(u: Floats, out: Floats) -> None:
            np.multiply(u, f2 / scale / 2, out=out)
            out += f1 / scale
            out *= u

        return Variation(np.full(least.shape, scale), tau * (f2 / 2 * tau - f1), write)


class Quadratic(_Parabola):
    """f(x) = f0 + f1 (x - tau) + f2 (x - tau)^2 / 2"""

    family: Literal["quadratic"] = "quadratic"
    f0: Finite
    f1: Finite
    f2: Finite

    def derivatives(self, tau: Floats | float) -> Derivatives:
        return self.f0, self.f1, self.f2


class Matched(_Parabola):
    """The quadratic with a Gaussian's f, f' and f'' at tau; `flip` negates one of them."""

    family: Literal["matched"] = "matched"
    sigma2: Positive
    flip: Literal["none", "f0", "f1", "f2"] = "none"

    def derivatives(self, tau: Floats | float) -> Derivatives:
        s0, s1, s2 = (-1 if self.flip == name else 1 for name in ("f0", "f1", "f2"))
        f0, f1, f2 = Gaussian(sigma2=self.sigma2).derivatives(tau)
        return s0 * f0, s1 * f1, s2 * f2


class Custom(Kernel):
    """f is the user's expression of x, and of tau if need be."""

    family: Literal["custom"] = "custom"
    f: str

    @field_validator("f")
    @classmethod
    def _canonical(cls, text: str) -> str:
        if "x" not in _parse(text).names:
            raise ValueError(f"{text!r} does not depend on x, the squared distance over p")
        return _parse(text).text

    def __call__(self, x: Floats, tau: float) -> Floats:
        return _parse(self.f)({"x": x, "tau": tau})

    def derivatives(self, tau: Floats | float) -> Derivatives:
        return _parse(self.f).derivatives("x", {"x": np.asarray(tau), "tau": np.asarray(tau)})


@lru_cache(maxsize=1024)
def _parse(text: str) -> Expression:
    return Expression.parse(text, ("x", "tau"))


AnyKernel = Annotated[
    Gaussian | Laplace | Quadratic | Matched | Custom, Field(discriminator="family")
]
