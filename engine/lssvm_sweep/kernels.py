"""The kernel families: k(x, y) = f(|x - y|^2 / p), and f's derivatives at tau.

A new family is one class here, listed in `AnyKernel`.
"""

from abc import abstractmethod
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from lssvm_sweep.arrays import Floats
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Finite, Positive, Spec

Derivatives = tuple[Any, Any, Any]
"""f(tau), f'(tau) and f''(tau), each a number or an array that broadcasts against tau."""


class Kernel(Spec):
    @abstractmethod
    def __call__(self, x: Floats, tau: float) -> Floats:
        """f at every entry of x, the squared distances over p."""

    @abstractmethod
    def derivatives(self, tau: Floats | float) -> Derivatives: ...


class Gaussian(Kernel):
    """f(x) = exp(-x / (2 sigma2))"""

    family: Literal["gaussian"] = "gaussian"
    sigma2: Positive

    def __call__(self, x: Floats, tau: float) -> Floats:
        return np.exp(x * (-0.5 / self.sigma2))

    def derivatives(self, tau: Floats | float) -> Derivatives:
        rate = 0.5 / self.sigma2
        f = np.exp(-rate * tau)
        return f, -rate * f, rate * (rate * f)


class Laplace(Kernel):
    """f(x) = exp(-sqrt(x) / sigma)"""

    family: Literal["laplace"] = "laplace"
    sigma: Positive

    def __call__(self, x: Floats, tau: float) -> Floats:
        return np.exp(np.sqrt(x) / -self.sigma)

    def derivatives(self, tau: Floats | float) -> Derivatives:
        r = np.sqrt(tau) / self.sigma
        f = np.exp(-r)
        return f, -f * r / (2 * tau), f * r * (1 + r) / (4 * tau**2)


class _Parabola(Kernel):
    """A kernel that is its own second-order expansion about tau."""

    def __call__(self, x: Floats, tau: float) -> Floats:
        f0, f1, f2 = self.derivatives(tau)
        return f0 + (x - tau) * (f1 + f2 / 2 * (x - tau))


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
