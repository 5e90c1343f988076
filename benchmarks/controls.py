"""Measure the CPU time that it takes to reach a given standard error, with controls and without.

python benchmarks/controls.py [--trials N] [--rounds N]

One cell of the kernel table's model is run at n = 256, p = 512 and c1 = 1/4. The time to a standard
error is the time of a trial, times the trials needed. The baselines have no controls, and their
trials have the variance of the engine's plain ones.
"""

import argparse
import sys
import tempfile
from functools import partial

import lssvm_sweep as ls
from engine import repeat
from engine_baselines import expert, published
from engine_cases import ONE_CELL, case
from engine_timing import least_seconds, machine, verdict
from lssvm_sweep import units
from lssvm_sweep.analysis.controls import MIN_TRIALS
from lssvm_sweep.trials.execute import run_block
from lssvm_sweep.trials.process import one_thread

N = 256
POINT = ONE_CELL | {"grid.c1": 0.25, "n_test": 256}
GAMMAS = [1, 30, 1000]
GOALS = {"mean": 1e-4, "variance": 1e-4, "total error": 1e-3}
"""The standard errors to reach: in sd, as a share of the variance, and as a rate."""
LEAST_GAINS = {"mean": 10_000, "variance": 10_000, "total error": 2.5}
"""At gamma = 1."""


def trial_seconds(rounds):
    """Of the engine, with its controls, and of each baseline."""
    model, block = case(N, 8, POINT)
    works = [partial(run_block, model, block), partial(repeat, expert(model, block), 8)]
    with one_thread():
        return least_seconds([*works, published(model, block)], rounds) / [8, 8, 1]


def trial_variances(ds, controls):
    """By quantity: a trial's variance in the unit of its goal, for each gamma and class."""
    by_class = ls.compare(ds, controls=controls)
    mean, var = (by_class.sel(quantity=name) for name in ("h_mean", "var"))
    se = {
        "mean": mean["se"] / var["simulated"] ** 0.5,
        "variance": var["se"] / var["simulated"],
        "total error": ls.error_rate(ds, controls=controls)["se"],
    }
    return {name: each**2 * ds.sizes["trial"] for name, each in se.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    keys = {"grid.n": N, "grid.gamma": GAMMAS, "trials": arguments.trials, "keep_scores": 0}
    with tempfile.TemporaryDirectory() as folder:
        study = ls.Study.load("kernel-table", POINT | keys)
        ds = ls.run(study, f"{folder}/controls.zarr", quiet=True).load().squeeze()
    plain, controlled = (trial_variances(ds, controls) for controls in (False, True))
    seconds = trial_seconds(arguments.rounds)

    print(machine())
    print("ms per trial: engine {:.1f}, expert {:.1f}, published {:.0f}\n".format(*1000 * seconds))
    headings = "gamma", "quantity", "se", "gain", "controls", "plain", "expert", "published"
    print("".join(f"{heading:>12}" for heading in headings))
    all_met = True
    for gamma in GAMMAS:
        for name, goal in GOALS.items():
            without, with_ = (variances[name].sel(gamma=gamma) for variances in (plain, controlled))
            gain = float((without / with_).min())  # Of the worse class, as are the times.
            needed = [max(float(each.max()) / goal**2, MIN_TRIALS) for each in (with_, without)]
            times = map(units.duration, (needed[0] * seconds[0], *(needed[1] * seconds)))
            row = "".join(f"{text:>12}" for text in (gamma, name, goal, f"{gain:,.1f}", *times))
            if gamma == 1:
                all_met &= (met := gain >= LEAST_GAINS[name])
                row += f"  {verdict(met)}"
            print(row)
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
