import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learners.problems import mixture, mixtures
from lssvm_sweep.learners.spectrum import spectrum_of
from lssvm_sweep.learners.training import FitError, TrainingSet


@given(mixtures, st.booleans(), st.sampled_from([1, 1e7]))
def test_it_is_the_svd_however_unequal_the_features(train, centre, stretch):
    x = train.x * np.r_[stretch, np.ones(train.x.shape[1] - 1)]
    spectrum = spectrum_of(TrainingSet(x, train.y), centre)
    r = min(len(x) - centre, x.shape[1])
    singular = np.linalg.svd(x - centre * x.mean(axis=0), compute_uv=False)[:r]
    np.testing.assert_allclose(np.sqrt(spectrum.energies), singular, rtol=1e-6)
    np.testing.assert_allclose(spectrum.axes @ spectrum.axes.T, np.eye(r), atol=1e-9)
    rebuilt = spectrum.origin + spectrum.coordinates @ spectrum.axes
    np.testing.assert_allclose(rebuilt, x, atol=1e-10 * stretch)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_adds_no_rank(offset):
    train = mixture(0, p=2)
    x = train.x @ np.random.default_rng(0).standard_normal((2, 50)) + offset
    spectrum = spectrum_of(TrainingSet(x, train.y), True)
    spectrum.require(2)
    with pytest.raises(FitError, match="rank 3 is above the rank of the training set, 2"):
        spectrum.require(3)
