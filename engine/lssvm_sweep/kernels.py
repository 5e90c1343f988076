"""The kernel families, f(|x - y|^2 / p) or f(x'y / p), and f's derivatives.

A new family is one class here, listed in `AnyKernel`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from lssvm_sweep.arrays import Floats
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Finite, Positive, Spec

Derivatives = tuple[Any, Any, Any]
"""f, f' and f'', each a number or an array that broadcasts against tau."""
Geometry = Literal["distance", "inner"]
"""f's argument x: the squared distance over p, near tau, or the inner product over p, near 0."""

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
    """f(0) - level, which is all of a distance kernel's diagonal. It is 0 for inner products."""
    write: Callable[[Floats, Floats], None]
    """write(u, out) puts v(x) in `out`. Both are (trial, pair); u is x, less tau if a distance."""


class Kernel(Spec):
    geometry: ClassVar[Geometry] = "distance"

    @abstractmethod
    def __call__(self, x: Floats, tau: Floats | float) -> Floats:
        """f at every entry of x."""

    @abstractmethod
    def derivatives(self, tau: Floats | float) -> Derivatives:
        """At the value around which x concentrates."""

    def distance_derivatives(self, tau: Floats | float) -> Derivatives:
        """With respect to the distance, for samples of fixed lengths. The theorem takes these."""
        f0, f1, f2 = self.derivatives(tau)
        return (f0, -f1 / 2, f2 / 4) if self.geometry == "inner" else (f0, f1, f2)

    def equivalent(self) -> "Kernel":
        """A kernel that gives the same LS-SVM and SVM: one of distances, wherever there is one."""
        return self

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

    def __call__(self, x: Floats, tau: Floats | float) -> Floats:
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

    def __call__(self, x: Floats, tau: Floats | float) -> Floats:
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


class _Written(Kernel):
    """f is the user's expression of x. It may use tau and, in a study, n, p and the parameters."""

    f: str

    @field_validator("f")
    @classmethod
    def _canonical(cls, text: str, info: ValidationInfo) -> str:
        _parse(text).require_names(["x", "tau", *(info.context or ())])
        if "x" not in _parse(text).names:
            meaning = "inner product" if cls.geometry == "inner" else "squared distance"
            raise ValueError(f"{text!r} does not depend on x, the {meaning} over p")
        return _parse(text).text

    @property
    def names(self) -> frozenset[str]:
        return _parse(self.f).names - {"x", "tau"}

    def at(self, values: Mapping[str, float]) -> Self:
        numbers = {name: values[name] for name in self.names}
        return self.model_copy(update={"f": _parse(self.f).substituted(numbers)})

    def __call__(self, x: Floats, tau: Floats | float) -> Floats:
        return _parse(self.f)({"x": x, "tau": tau})

    def derivatives(self, tau: Floats | float) -> Derivatives:
        x = np.zeros_like(tau) if self.geometry == "inner" else np.asarray(tau)
        return _parse(self.f).derivatives("x", {"x": x, "tau": np.asarray(tau)})


class Custom(_Written):
    """f is the user's expression of the squared distance over p."""

    family: Literal["custom"] = "custom"


class Inner(_Written):
    """f is the user's expression of the inner product over p."""

    family: Literal["inner"] = "inner"
    geometry = "inner"

    def variation(self, tau: float, least: Floats) -> Variation:
        level, on_diagonal = np.nan_to_num(self(np.array([0, tau / 2]), tau), posinf=0, neginf=0)
        scale = max(abs(level), abs(on_diagonal)) or 1.0

        def write(u: Floats, out: Floats) -> None:
            np.divide(self(u.astype(float, copy=False), tau) - level, scale, out=out)

        return Variation(np.full(least.shape, scale), 0.0, write)


class Linear(Kernel):
    """k(x, y) = x'y / p"""

    family: Literal["linear"] = "linear"
    geometry = "inner"

    def __call__(self, x: Floats, tau: Floats | float) -> Floats:
        return x

    def derivatives(self, tau: Floats | float) -> Derivatives:
        return 0.0, 1.0, 0.0

    def variation(self, tau: float, least: Floats) -> Variation:
        return Variation(np.ones(least.shape), 0.0, lambda u, out: np.copyto(out, u))

    def equivalent(self) -> Kernel:
        # x'y = (|x|^2 + |y|^2 - |x - y|^2) / 2, and a machine with a bias is blind to any term that
        # depends on one sample alone. Distances keep their digits wherever the samples lie.
        return Quadratic(f0=0, f1=-0.5, f2=0)


@lru_cache(maxsize=1024)
def _parse(text: str) -> Expression:
    return Expression.parse(text, allowed=None)


AnyKernel = Annotated[
    Gaussian | Laplace | Quadratic | Matched | Custom | Linear | Inner,
    Field(discriminator="family"),
]
