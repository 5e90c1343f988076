from dataclasses import replace
from math import inf

import numpy as np
import pytest
from sklearn.svm import SVC

from learners.problems import mixture
from lssvm_sweep.kernels import Custom, Gaussian, Quadratic
from lssvm_sweep.learners.kernel_svm import fit_kernel_svm
from lssvm_sweep.learners.linear import Loss, fit_linear
from lssvm_sweep.learners.training import FitError, TrainingSet

TRAIN, TEST = mixture(0), mixture(1).x
P = TRAIN.x.shape[1]


@pytest.mark.parametrize("C", [0.1, 10, inf])
def test_the_gaussian_kernel_is_scikit_learns_rbf(C):
    fit = fit_kernel_svm(TRAIN, Gaussian(sigma2=2), C)
    svc = SVC(C=C, gamma=1 / (2 * 2 * P), tol=1e-8).fit(TRAIN.x, TRAIN.y)
    assert fit.converged
    np.testing.assert_allclose(fit.decide(TEST), svc.decision_function(TEST), atol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "C"),
    [(Quadratic(f0=7, f1=-P / 2, f2=0), 1), (Gaussian(sigma2=1e8), 1e8 * P)],
    ids=["affine", "very wide"],
)
def test_a_kernel_affine_in_the_squared_distance_is_the_linear_svm(kernel, C):
    fit, linear = fit_kernel_svm(TRAIN, kernel, C), fit_linear(TRAIN, Loss(1.0))
    np.testing.assert_allclose(fit.decide(TEST), linear.decide(TEST), atol=1e-3)
    assert fit.objective / C == pytest.approx(linear.objective, rel=1e-5)
    assert fit.slack * np.sqrt(C) == pytest.approx(linear.slack, rel=1e-3)


def test_without_a_model_tau_comes_from_the_samples():
    train, kernel = mixture(0, 200, 200, distance=3), Custom(f="exp(-x / tau)")
    tau = 2 * np.mean(np.geomspace(2, 0.5, P) ** 2)
    estimated, known, doubled = (
        fit_kernel_svm(replace(train, tau=given), kernel, 1).objective
        for given in (None, tau, 2 * tau)
    )
    assert abs(estimated - known) < abs(doubled - known) / 4


def test_a_hard_margin_that_does_not_exist_fails_in_bounded_time():
    clash = TrainingSet(np.vstack([TRAIN.x[:-1], TRAIN.x[0]]), TRAIN.y)
    for train, kernel in (clash, Gaussian(sigma2=1)), (TRAIN, Quadratic(f0=0, f1=1, f2=0)):
        with pytest.raises(FitError, match=r"no hard margin.*use a finite C"):
            fit_kernel_svm(train, kernel, inf)


def test_running_out_of_iterations_is_reported():
    train = mixture(0, p=2, distance=0.1)
    assert not fit_kernel_svm(train, Quadratic(f0=0, f1=-1, f2=0), 1e9).converged


def test_a_kernel_that_is_not_finite_fails():
    with np.errstate(all="ignore"), pytest.raises(FitError, match="kernel is not finite"):
        fit_kernel_svm(TRAIN, Custom(f="1/x"), 1)
