"""Classes whose entries are not normal, and block covariances."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import lssvm_sweep as ls
from lssvm_sweep.data.covariances import Dense, Diagonal, Matrix, Toeplitz
from lssvm_sweep.data.entries import DISTRIBUTIONS
from lssvm_sweep.data.mixture import Mixture
from lssvm_sweep.data.sampler import PIECE_WIDTH
from lssvm_sweep.data.streams import Draw
from studies import tiny

LAWS = {
    "normal": stats.norm(),
    "rademacher": stats.rv_discrete(values=([-1, 1], [0.5, 0.5])),
    "uniform": stats.uniform(-(3**0.5), 12**0.5),
    "laplace": stats.laplace(scale=0.5**0.5),
    "exponential": stats.expon(-1),
    "student": stats.t(7, scale=(5 / 7) ** 0.5),
}
PINNED = {
    "normal": [4518.10338677, -9834.60777792],
    "rademacher": [-14570.0, 5448.0],
    "uniform": [3509.48931624, 7803.01537863],
    "laplace": [-9241.98912591, -45.4042696687],
    "exponential": [6019.58938593, 7223.26525264],
    "student": [-4496.12218405, -489.253191239],
}


def entries(name):
    return DISTRIBUTIONS[name](*[7] * (name == "student"))


def model_of(**changes):
    study = tiny(**changes)
    return study.population.at(study.points[0])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_entries_have_their_distribution_and_its_moments(name):
    law, z = LAWS[name], entries(name).draw(np.random.default_rng(0), (301, 199))
    assert law.stats(moments="mvsk") == pytest.approx((0, 1, *entries(name).moments()))
    at = np.linspace(-2.45, 2.45, 15)
    below, expected = (z.ravel()[:, None] <= at).mean(axis=0), law.cdf(at)
    assert (abs(below - expected) <= 4 * np.sqrt(expected * (1 - expected) / z.size)).all()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_draws_of_each_distribution_are_pinned(name):
    both = Diagonal(300, 1), Diagonal(300, 1)
    model = Mixture(np.zeros((2, 300)), both, (entries("uniform"), entries(name)))
    train, test = model.samples(Draw(7, 3, 2, 3, 2))
    found = train[2:] @ np.arange(300) @ [1, 2, 3], test[2:] @ np.arange(300) @ [1, 2]
    np.testing.assert_allclose(found, PINNED[name], rtol=1e-10)


def test_one_class_keeps_its_draws_when_the_others_entries_change():
    draw = Draw(7, 0, 3, 3, 2)
    first, second = (
        model_of(class1__entries="laplace", class2__entries=name).samples(draw)[0]
        for name in ("laplace", "uniform")
    )
    np.testing.assert_array_equal(first[:3], second[:3])
    assert not np.isin(first[3:], second[3:]).any()


@pytest.mark.parametrize(
    "covariance",
    [
        Diagonal(PIECE_WIDTH + 9, 2, (3, 0.5)),
        Diagonal.of_blocks(PIECE_WIDTH + 9, 2, [1, 4, 9]),
        Toeplitz(PIECE_WIDTH + 9, 2, -0.7),
        Toeplitz(5, 2, 1),
        Toeplitz(1, 2, 0.5),
        Dense(3, 2, Matrix.of(np.eye(3) + 1)),
    ],
)
def test_the_theorem_is_told_of_the_root_that_colours_the_samples(covariance):
    p = covariance.p
    z = np.vstack([np.zeros(p), np.eye(p)])[None]
    covariance.colour(z, 0)
    root, v = z[0, 1:], np.cos(np.arange(p))
    np.testing.assert_allclose(root @ root.T, covariance.dense(), atol=1e-12)
    np.testing.assert_allclose(covariance.times_root(v), v @ root, atol=1e-12)
    np.testing.assert_allclose(covariance.column_norms(), (root**2).sum(axis=0), atol=1e-12)


def test_other_entries_stream_at_large_p():
    model = model_of(grid__p=100_000, class1__entries="rademacher", class2__entries="uniform")
    tracemalloc.start()
    coordinates = sum(train.shape[1] for train, _ in model.pieces([Draw(7, 0, 16, 16, 2)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert coordinates == model.p
    assert peak < 8 * 32 * model.p / 20


@pytest.mark.parametrize(
    ("cov", "variances"),
    [
        ({"blocks": [1, 4], "shares": [0.75, "1/4"]}, [1] * 6 + [4] * 2),
        ({"blocks": [1, "p", 3], "scale": 2}, [2] * 3 + [16] * 2 + [6] * 3),
        ({"blocks": [5, 1], "shares": ["1/p", "1 - 1/p"]}, [5] + [1] * 7),
    ],
)
def test_blocks_take_their_shares_of_the_coordinates(cov, variances):
    assert model_of(grid__p=8, class1__cov=cov).covariances[0].variances().tolist() == variances


def test_normal_entries_written_out_change_neither_the_identity_nor_the_draws():
    assert tiny(class1__entries="normal").identity == tiny().identity
    assert tiny(class1__entries="uniform").identity != tiny().identity
    draw = Draw(7, 0, 3, 3, 2)
    written, default = (model_of(**k).samples(draw)[0] for k in ({"class1__entries": "normal"}, {}))
    np.testing.assert_array_equal(written, default)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("entries", "rademaker", "class1.entries: unknown .* did you mean 'rademacher'"),
        ("entries", ["normal", "uniform"], "class1.entries: unknown distribution"),
        ("entries", "student", r'class1.entries: write entries = \{ student = "nu" \}'),
        ("entries", {"student": [5, 6]}, r"name it in \[parameters\]"),
        ("entries", {"student": 2}, "class1.entries: 2 degrees of freedom give no variance"),
        ("entries", {"uniform": 1}, 'write entries = "uniform"'),
        ("cov", {"blocks": []}, "class1.cov.blocks: the list is empty"),
        ("cov", {"blocks": [1, -1]}, "class1.cov.blocks: the variance -1 is negative"),
        ("cov", {"blocks": [1, 2], "shares": [0.5, 0.6]}, "2 numbers that sum to 1"),
        ("cov", {"blocks": [1, 2], "shares": [0.001, 0.999]}, "leaves its block empty at p = 24"),
        ("cov", {"blocks": [1, 2], "shares": [1.5, -0.5]}, "a share of -0.5"),
        ("cov", {"toeplitz": 0.5, "shares": [1]}, "class1.cov: shares go with blocks"),
    ],
)
def test_a_bad_class_is_refused_by_its_key(key, value, message):
    with pytest.raises(ls.InputError, match=message):
        tiny(**{f"class1__{key}": value})
