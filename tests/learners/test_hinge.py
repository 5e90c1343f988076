import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from learners.problems import hinge, mixture, mixtures, seeds
from lssvm_sweep.learners.hinge import HingeProgram, best_intercept, hinge_loss


@given(mixtures)
def test_no_intercept_has_a_lower_loss(train):
    scores = train.x[:, 0]
    lowest = min(hinge(train, scores + b) for b in train.y - scores)
    assert hinge_loss(scores, train.y) == pytest.approx(lowest, abs=1e-12)


def test_of_equally_good_intercepts_the_middle_is_taken():
    assert best_intercept(np.array([-9.0, 2.0, 10.0]), np.array([-1.0, -1.0, 1.0])) == -6


@given(seeds, st.booleans())
def test_the_path_ends_at_a_general_solvers_minimum(seed, ball):
    train, rng = mixture(seed, 4, 6, p=3), np.random.default_rng(seed)
    root, linear = rng.standard_normal((3, 3)), 3 * rng.standard_normal(3)
    quadratic = root @ root.T + 0.1 * np.eye(3)

    def smooth(v):
        return v @ quadratic @ v / 2 + linear @ v

    def constraints(w):
        v, b, xi = w[:3], w[3], w[4:]
        return np.r_[train.y * (train.x @ v + b) - 1 + xi, xi, 1 - ball * v @ v]

    general = minimize(
        lambda w: smooth(w[:3]) + 2 * w[4:].sum(),
        np.r_[np.zeros(4), np.ones(10)],
        method="SLSQP",
        constraints={"type": "ineq", "fun": constraints},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    program = HingeProgram(train.x, train.y, 2.0, ball)
    v = program.normal(next(at for at in program.path(quadratic, linear) if at.duality_gap < 1e-8))
    assert smooth(v) + 2 * hinge_loss(train.x @ v, train.y) == pytest.approx(general.fun, abs=1e-5)
    assert ball * v @ v <= 1 + 1e-15
