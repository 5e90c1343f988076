"""What the theorem says of a study's points, under the dataset's names."""

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.traces import Traces
from lssvm_sweep.study.study import Study
from lssvm_sweep.theory.asymptotic import Theorem, theorem


def traces_of(study: Study) -> Traces:
    return Traces.stack([study.population.at(point).traces for point in study.points])


def point_statistics(study: Study, traces: Traces) -> dict[str, Floats]:
    """(point,): tau, and the slides' three measures of how far apart the classes are."""
    return {
        "tau": traces.tau(np.array([point.c1 for point in study.points])),
        "mean_distance": traces.mean_distance,
        "trace_gap": traces.trace_difference**2 / traces.p,
        "covariance_distance": traces.squared_difference / traces.p,
    }


def theorem_of(study: Study, traces: Traces) -> Theorem:
    n, n1 = np.array([(point.n, point.n1) for point in study.points]).T
    return theorem(traces, n, n1, list(study.kernels.values()), np.array(study.gammas))
