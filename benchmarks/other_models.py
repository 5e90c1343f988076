"""The CPU time of a trial with other entries or an inner-product kernel, over its Gaussian twin's.

python benchmarks/other_models.py
"""

from functools import partial

from engine_cases import ONE_CELL, case
from engine_timing import least_seconds, machine, verdict
from lssvm_sweep.trials.execute import run_block

TARGET = 1.5
ENTRIES = ["rademacher", "uniform", "laplace", "exponential", {"student": 8}]
KERNELS = [{"family": "linear"}, {"family": "inner", "f": "tanh(x)"}]


def main():
    changes = {str(z): {"class1.entries": z, "class2.entries": z} for z in ENTRIES}
    changes |= {str(kernel): {"grid.kernel": kernel} for kernel in KERNELS}
    cases = [case(256, 4, ONE_CELL | change) for change in [{}, *changes.values()]]
    twin, *times = least_seconds([partial(run_block, *each) for each in cases], rounds=9)
    print(f"{machine()}\nn = 256, one cell. The twin takes {1000 * twin / 4:.1f} ms a trial.")
    for name, seconds in zip(changes, times, strict=True):
        outcome = "no target" if "student" in name else verdict(seconds <= TARGET * twin)
        print(f"{name:40}{seconds / twin:6.2f}  {outcome}")


if __name__ == "__main__":
    main()
