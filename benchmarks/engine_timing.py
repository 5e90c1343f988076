"""How the engine's benchmarks take their times and report them."""

import platform
import time

import numpy as np
import scipy
from threadpoolctl import threadpool_info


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
