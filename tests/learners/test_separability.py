import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from learners.problems import mixture, powers_of_ten, seeds
from lssvm_sweep.learners.separability import is_separable
from lssvm_sweep.learners.training import TrainingSet


@settings(max_examples=100)
@given(seeds, st.integers(1, 14), st.booleans(), powers_of_ten(-6, 6))
def test_it_agrees_with_a_linear_program_in_any_units(seed, p, whole_numbers, unit):
    train = mixture(seed, p=p, distance=1)
    x, y = np.round(train.x) if whole_numbers else train.x, train.y
    rows = y[:, None] * np.column_stack([x, np.ones(len(y))])
    feasible = linprog(np.zeros(p + 1), -rows, -np.ones(len(y)), bounds=(None, None)).success
    assert is_separable(TrainingSet(unit * x, y)) == feasible


@pytest.mark.parametrize(("margin", "separable"), [(1e-6, True), (0, False), (-1e-6, False)])
def test_classes_that_touch_are_not_separable(margin, separable):
    x = np.array([[0, -1], [0, 1], [-30, 5], [margin, 0], [2, 7], [1, -9]])
    assert is_separable(TrainingSet(x, np.repeat([-1.0, 1.0], 3))) == separable


def test_one_sample_under_both_labels_is_not_separable_in_any_dimension():
    train = mixture(0, p=100)
    assert is_separable(train)
    assert not is_separable(TrainingSet(np.vstack([train.x[:-1], train.x[0]]), train.y))
