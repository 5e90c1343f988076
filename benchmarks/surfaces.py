"""`ls.surfaces` on 10^6 cells, with the reading of the study, against 10^4 at the same points."""

import time

import lssvm_sweep as ls


def seconds(per_axis: int) -> float:
    grid = {
        "n": {"log10": [2, 4], "num": 10},
        "p": {"log10": [2, 5], "num": 10},
        "gamma": {"log10": [-2, 2], "num": per_axis},
        "kernel": {"family": "gaussian", "sigma2": {"log2": [-2, 5], "num": per_axis}},
    }
    start = time.perf_counter()
    theory = ls.surfaces(ls.Study.load("kernel-table", {"grid": grid}))
    elapsed = time.perf_counter() - start
    assert theory["Var"].count() == 2 * 100 * per_axis**2
    return elapsed


if __name__ == "__main__":
    seconds(2)  # Imports.
    few, many = seconds(10), seconds(100)
    print(f"10^4 cells: {few:.2f} s; 10^6 cells: {many:.2f} s, {many / few:.1f} times as long")
