"""The suite that every covariance form must pass."""

import numpy as np
import pytest

from lssvm_sweep.data.covariances import Dense, Diagonal, Matrix, Toeplitz, trace_of_product
from lssvm_sweep.errors import InputError

P = 37
FACTOR = np.random.default_rng(0).standard_normal((P, 5))
COVARIANCES = {
    "identity": Diagonal.of(P, 1, []),
    "diagonal": Diagonal.of(P, 1.5, [25, 0, *range(1, 21)]),
    **{f"toeplitz({rho})": Toeplitz.of(P, 1.3, rho) for rho in (0.4, -0.9, 0, 1, -1)},
    "dense of rank 5": Dense.of(P, 2, Matrix.of(FACTOR @ FACTOR.T)),
}
every_covariance = pytest.mark.parametrize("covariance", COVARIANCES.values(), ids=COVARIANCES)


def coloured_identity(covariance, width):
    z = np.eye(1 + P, P, k=-1)[None]
    for start in range(0, P, width):
        covariance.colour(z[:, start : start + 1 + width], start)
    return z[0, 1:]


@every_covariance
def test_colouring_applies_a_root_whole_or_in_pieces(covariance):
    for width in (P, 20, 1) if covariance.streams else (P,):
        root = coloured_identity(covariance, width)
        np.testing.assert_allclose(root @ root.T, covariance.dense(), atol=1e-12)


@every_covariance
def test_variances_and_quadratic_forms_are_those_of_the_matrix(covariance):
    matrix = covariance.dense()
    np.testing.assert_allclose(covariance.variances(), np.diag(matrix))
    for v in (FACTOR[:, 0], np.eye(P)[2], np.zeros(P)):
        assert covariance.quadratic_form(v) == pytest.approx(v @ matrix @ v)


@every_covariance
def test_trace_of_product_is_that_of_the_matrices(covariance):
    for other in COVARIANCES.values():
        expected = np.trace(covariance.dense() @ other.dense())
        assert trace_of_product(covariance, other) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Diagonal.of(2, 1, [1, 2, 3]), "do not fit"),
        (lambda: Diagonal.of(2, 1, [-1]), "negative"),
        (lambda: Toeplitz.of(2, 1, 1.1), "not positive semi-definite"),
        (lambda: Toeplitz.of(2, 1, [0.1, 0.2]), "one correlation"),
        (lambda: Matrix.of(np.ones((2, 3))), "square"),
        (lambda: Matrix.of(np.tri(2)), "not symmetric"),
        (lambda: Matrix.of(np.array([[1.0, 2], [2, 1]])), "eigenvalue -1"),
        (lambda: Dense.of(3, 1, Matrix.of(np.eye(2))), "2 x 2, but p = 3"),
    ],
)
def test_impossible_covariances_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
