import numpy as np
import pytest
from sklearn.decomposition import PCA, FactorAnalysis

from learners.problems import mixture
from lssvm_sweep.learners.reductions import Factor, Ica, Pca, Random, reduced_by
from lssvm_sweep.learners.training import TrainingSet

TRAIN, TEST = mixture(0, p=8), mixture(1, p=8).x


def test_pca_is_scikit_learns_up_to_signs():
    reduced, pca = reduced_by(TRAIN, Pca(rank=3)), PCA(3).fit(TRAIN.x)
    np.testing.assert_allclose(np.abs(reduced.projection(TEST)), np.abs(pca.transform(TEST)))
    lost = TRAIN.x - pca.inverse_transform(pca.transform(TRAIN.x))
    assert reduced.reconstruction == pytest.approx((lost**2).sum())


def test_uncentred_pca_is_the_truncated_svd():
    shifted = TrainingSet(TRAIN.x + 3, TRAIN.y)
    singular = np.linalg.svd(shifted.x, compute_uv=False)
    reduced = reduced_by(shifted, Pca(rank=3, centre=False))
    assert reduced.reconstruction == pytest.approx((singular[3:] ** 2).sum())


def test_factor_analysis_is_scikit_learns():
    expected = FactorAnalysis(2, random_state=5).fit(TRAIN.x).transform(TEST)
    np.testing.assert_allclose(Factor(rank=2).fit(TRAIN, 5)(TEST), expected, atol=1e-10)


def test_ica_recovers_independent_sources():
    rng = np.random.default_rng(0)
    sources = rng.uniform(-1, 1, (2000, 2))
    train = TrainingSet(sources @ rng.standard_normal((2, 6)) + 4, np.resize([-1.0, 1.0], 2000))
    reduced = reduced_by(train, Ica(rank=2))
    correlation = np.abs(np.corrcoef(reduced.train.x.T, sources.T)[:2, 2:])
    assert (correlation.max(axis=0) > 0.99).all()
    np.testing.assert_allclose(np.cov(reduced.train.x.T, ddof=0), np.eye(2), atol=1e-10)
    assert reduced.projection.converged


def test_a_random_projection_keeps_lengths_on_average():
    lengths = [(Random(rank=4).fit(TRAIN, seed).matrix[0] ** 2).sum() for seed in range(400)]
    assert np.mean(lengths) == pytest.approx(1, abs=4 * np.std(lengths) / 20)


@pytest.mark.parametrize("method", [Pca, Random, Ica, Factor])
def test_a_reduction_sees_no_label_and_reconstructs_no_better_than_pca(method):
    relabelled = TrainingSet(TRAIN.x, np.roll(TRAIN.y, 7), TRAIN.seed)
    first, second = (reduced_by(train, method(rank=2)) for train in (TRAIN, relabelled))
    np.testing.assert_array_equal(first.projection(TEST), second.projection(TEST))
    np.testing.assert_allclose(first.projection(TEST[:1]), first.projection(TEST)[:1])
    assert first.reconstruction >= reduced_by(TRAIN, Pca(rank=2)).reconstruction * (1 - 1e-12)
