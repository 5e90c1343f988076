"""The points that the engine's benchmarks run, and the way they are timed."""

import platform
import time
from pathlib import Path

import numpy as np
import scipy
from threadpoolctl import threadpool_info

import lssvm_sweep as ls
from lssvm_sweep.runner.gaps import block_of

EIGHT_KERNELS = [{"family": "gaussian", "sigma2": {"log2": [-2, 5], "num": 8}}]
INDEFINITE = [{"family": "matched", "sigma2": 1, "flip": ["f1", "f2"]}]
ONE_CELL = {"grid.kernel": [{"family": "gaussian", "sigma2": 1}], "grid.gamma": 1}
MANY_GAMMAS = {"grid.gamma": {"log10": [-2, 5], "num": 32}}


def case(n, trials, changes=None, study="kernel-table"):
    """A model and a block: 8 kernels x 8 gammas, 128 test points per class, and `changes`."""
    keys = {
        "grid.n": n,
        "grid.kernel": EIGHT_KERNELS,
        "grid.gamma": {"log10": [-2, 2], "num": 8},
        "trials": trials,
        "n_test": 128,
        "keep_scores": 0,
    }
    loaded = ls.Study.load(study, keys | (changes or {}))
    point = loaded.points[-1]
    return loaded.population.at(point), block_of(loaded, point, range(trials))


def mnist_keys(folder):
    return {
        "data.file": str(Path(folder, "t10k-images-idx3-ubyte.gz").absolute()),
        "data.labels": str(Path(folder, "t10k-labels-idx1-ubyte.gz").absolute()),
    }


def least_seconds(works, rounds):
    """The least CPU time of each of `works`. They take turns, so that all meet the same machine."""
    times = np.empty((rounds, len(works)))
    for row in times:
        for i, work in enumerate(works):
            start = time.process_time()
            work()
            row[i] = time.process_time() - start
    return times.min(axis=0)


def machine():
    kernels = {
        f"{i['internal_api']} {i['architecture']}" for i in threadpool_info() if "architecture" in i
    }
    versions = (
        f"Python {platform.python_version()}, NumPy {np.__version__}, SciPy {scipy.__version__}"
    )
    return (
        f"{platform.machine()}, BLAS kernel: {', '.join(sorted(kernels)) or 'unknown'}; {versions}"
    )


def verdict(met):
    return "ok" if met else "MISSED"
