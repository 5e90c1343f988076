"""The suite that every kernel must pass. A new family is tested by being listed."""

from typing import get_args

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from lssvm_sweep.kernels import (
    AnyKernel,
    Custom,
    Gaussian,
    Inner,
    Laplace,
    Linear,
    Matched,
    Quadratic,
)

TAU = 2.2
ANY_KERNEL = TypeAdapter(AnyKernel)
KERNELS = [
    *(Gaussian(sigma2=sigma2) for sigma2 in (2**-6, 1, 512)),
    *(Laplace(sigma=sigma) for sigma in (0.05, 1, 1e4)),
    Quadratic(f0=4, f1=-1, f2=2),
    *(Matched(sigma2=0.5, flip=flip) for flip in ("none", "f0", "f1", "f2")),
    Custom(f="1/(1 + x)"),
    Custom(f="exp(-40*x)"),
    Custom(f="log(1 + x/tau)^2"),
    Linear(),
    Inner(f="exp(x/tau)"),
    Inner(f="(1 + x)^3"),
]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.label)


def centre(kernel):
    return 0 if kernel.geometry == "inner" else TAU


def test_every_family_is_listed():
    assert {type(kernel) for kernel in KERNELS} == set(get_args(get_args(AnyKernel)[0]))


@every_kernel
def test_derivatives_are_those_of_the_function(kernel):
    step = 1e-3
    below, at, above = kernel(centre(kernel) + step * np.array([-1, 0, 1]), TAU)
    differences = at, (above - below) / (2 * step), (above - 2 * at + below) / step**2
    np.testing.assert_allclose(kernel.derivatives(TAU), differences, rtol=1e-3)


@every_kernel
def test_derivatives_broadcast_over_tau(kernel):
    taus = np.array([1.5, TAU, 3])
    together = np.broadcast_arrays(taus, *kernel.derivatives(taus))[1:]
    np.testing.assert_allclose(np.transpose(together), [kernel.derivatives(t) for t in taus])


@every_kernel
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 2e-5)])
def test_variation_is_the_function_less_a_constant(kernel, dtype, tolerance):
    u = np.array([np.linspace(-0.3, 0.3, 9), np.linspace(-0.1, 0.6, 9)], dtype)
    scale, at_zero, write = kernel.variation(TAU, u[:, :1])
    before, v = u.copy(), np.empty_like(u)
    write(u, v)
    f = kernel(u.astype(float) + centre(kernel), TAU)
    spread = np.ptp(f, axis=1, keepdims=True)
    np.testing.assert_allclose(np.diff(scale * v) / spread, np.diff(f) / spread, atol=tolerance)
    if kernel.geometry == "distance":
        f_zero = kernel(np.zeros(1), TAU)
        np.testing.assert_allclose(at_zero - scale * v, f_zero - f, rtol=tolerance)
    np.testing.assert_array_equal(u, before)


@every_kernel
def test_json_form_gives_the_kernel_back(kernel):
    assert ANY_KERNEL.validate_json(kernel.as_json()) == kernel


@pytest.mark.parametrize(
    ("kernel", "label", "at_four"),
    [
        (Gaussian(sigma2=0.25), "gaussian(sigma2=0.25)", np.exp(-8)),
        (Laplace(sigma=0.5), "laplace(sigma=0.5)", np.exp(-4)),
        (Quadratic(f0=4, f1=-1, f2=3), "quadratic(f0=4,f1=-1,f2=3)", 8),
        (Matched(sigma2=1, flip="f1"), "matched(sigma2=1,flip=f1)", 2.5 * np.exp(-1)),
        (Custom(f="1.0 / (1 + x)"), "custom(f=1/(1+x))", 0.2),
        (Linear(), "linear()", 4),
        (Inner(f="(x + tau)**2"), "inner(f=(x+tau)^2)", 36),
    ],
)
def test_each_family_has_its_label_and_its_formula(kernel, label, at_four):
    assert kernel.label == label
    assert kernel(np.array([4.0]), 2.0) == pytest.approx(at_four)


@pytest.mark.parametrize(
    "table",
    [
        {"family": "gaussian", "sigma2": 0},
        {"family": "laplace", "sigma": "inf"},
        {"family": "quadratic", "f0": 1, "f1": 1},
        {"family": "matched", "sigma2": 1, "flip": "f3"},
        {"family": "custom", "f": "tau"},
        {"family": "custom", "f": "1/(1 + y)"},
        {"family": "inner", "f": "1"},
        {"family": "linear", "f": "x"},
    ],
)
def test_impossible_kernels_are_refused(table):
    with pytest.raises(ValidationError):
        ANY_KERNEL.validate_python(table)
