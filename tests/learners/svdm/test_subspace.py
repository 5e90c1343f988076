import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learners.problems import seeds
from lssvm_sweep.learners.svdm.subspace import Subspace

ENERGIES = np.array([9.0, 7, 4, 3, 1.5, 1])
ranks = st.integers(1, len(ENERGIES))


@given(seeds, ranks)
def test_no_subspace_through_v_keeps_more_energy(seed, rank):
    rng = np.random.default_rng(seed)
    v = rng.standard_normal(6)
    subspace = Subspace.around(v, ENERGIES, rank)
    basis = subspace.basis
    np.testing.assert_allclose(basis.T @ basis, np.eye(rank), atol=1e-12)
    np.testing.assert_allclose(basis @ basis.T @ v, v, atol=1e-12)
    kept = ENERGIES @ (basis**2).sum(axis=1)
    assert subspace.excess == pytest.approx(ENERGIES[:rank].sum() - kept, abs=1e-12)
    for size in np.geomspace(1e-3, 10, 20):
        others = basis[:, 1:] + size * rng.standard_normal((6, rank - 1))
        rival = np.linalg.qr(np.column_stack([v, others]))[0]
        assert ENERGIES @ (rival**2).sum(axis=1) <= kept + 1e-12


@given(seeds, ranks)
def test_the_gradient_matches_finite_differences(seed, rank):
    v, step = np.random.default_rng(seed).standard_normal((2, 6)) * [[1], [1e-6]]
    gradient, curvature = Subspace.around(v, ENERGIES, rank).quadratic_model()
    above, below = (Subspace.around(v + sign * step, ENERGIES, rank).excess for sign in (1, -1))
    assert 2 * gradient @ step == pytest.approx(above - below, abs=1e-11)
    assert np.linalg.eigvalsh(curvature).min() > -1e-10
    np.testing.assert_allclose(curvature @ v, 0, atol=1e-10)
