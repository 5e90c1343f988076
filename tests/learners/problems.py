"""Small training sets for the classifiers' tests."""

import json
from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from pydantic import TypeAdapter

from lssvm_sweep.learners.classifiers import AnyClassifier
from lssvm_sweep.learners.training import TrainingSet

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/svdm.json").read_text())
"""Eight problems, with optima from a branch-and-bound search and a convex solver."""

classifier = TypeAdapter(AnyClassifier).validate_python


def mixture(seed, n1=12, n2=18, p=6, distance=1.5):
    """Two Gaussian classes whose features differ in spread."""
    rng = np.random.default_rng(seed)
    y = np.repeat([-1.0, 1.0], [n1, n2])
    mean = rng.standard_normal(p)
    noise = rng.standard_normal((n1 + n2, p)) * np.geomspace(2, 0.5, p)
    return TrainingSet(noise + np.outer(y, distance * mean / np.linalg.norm(mean)), y, seed)


def from_reference(case):
    return TrainingSet(np.array(case["X"]), np.array(case["y"], float))


def hinge(train, scores):
    return np.maximum(1 - train.y * scores, 0).sum()


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


seeds = st.integers(0, 10**6)
mixtures = st.builds(
    mixture, seeds, st.integers(3, 12), st.integers(3, 12), st.integers(3, 25), st.floats(0.5, 3)
)
"""Wide and tall, separable and not, and of rank 3 or more."""
