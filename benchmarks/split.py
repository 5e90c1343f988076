"""What it costs to split one trial over workers, and the largest trial that a machine can hold.

    python benchmarks/split.py cost       n = 8192 and p = 16384, whole and then split
    python benchmarks/split.py largest    n = 50,000 and p = 100

Linux only.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import Client, LocalCluster

import lssvm_sweep as ls
from engine_cases import EIGHT_KERNELS, ONE_CELL
from engine_timing import machine, verdict
from lssvm_sweep import units

MOST_COST = 1.5
ONE_TRIAL = {"trials": 1, "keep_scores": 1}


def peak_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def run(keys, workers, memory_limit):
    """Return the store, and the CPU seconds of the driver, the scheduler and the workers."""
    study = ls.Study.load("kernel-table", ONE_TRIAL | keys)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=workers, memory_limit=memory_limit, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # A first small run pays for the imports.
        small = ls.Study.load("kernel-table", {"grid.n": 64, "trials": 50 * workers})
        ls.run(small, f"{folder}/small.zarr", client=client, quiet=True)
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

        def cpu_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        cpu, wall = cpu_seconds(), time.perf_counter()
        ds = ls.run(study, f"{folder}/s.zarr", client=client).load()
        cpu, wall = cpu_seconds() - cpu, time.perf_counter() - wall
        peak = max(client.run(peak_bytes).values())
    print(
        f"{units.count(workers, 'worker')} of {memory_limit}: {cpu:.1f} CPU s in all, {wall:.1f} s "
        f"of wall time, and at most {units.size(peak)} in a worker"
    )
    if not (ds["status"] == 1).all():
        sys.exit("a cell failed")
    return ds, cpu


def cost():
    keys = {"grid.n": 8192, "grid.kernel": EIGHT_KERNELS, "n_test": 128}
    keys["grid.gamma"] = {"log10": [-2, 2], "num": 8}
    (whole, whole_cpu), (split, split_cpu) = run(keys, 1, "4GB"), run(keys, 2, "800MB")
    gap = abs(split["h_mean"] - whole["h_mean"]) / whole["h_var"] ** 0.5
    print(f"The means differ by at most {gap.max().item():.1e} sd.")
    ratio = split_cpu / whole_cpu
    print(f"split / whole CPU, at most {MOST_COST}: {ratio:.2f}  {verdict(ratio <= MOST_COST)}")
    return int(ratio > MOST_COST)


def largest():
    ds, _ = run(ONE_CELL | {"grid.n": 50_000, "grid.p": 100, "n_test": 2000}, 2, "11GB")
    trial, n_test = ds.squeeze(), ds["n_test"].item()
    sd = trial["refined_var"] ** 0.5
    print("By class, the gaps to the refined theory, with the noise of the test points alone:")
    print("mean, in sd", ((trial["h_mean"] - trial["refined_h_mean"]) / sd).values, n_test**-0.5)
    print("variance", (trial["h_var"] / sd**2 - 1).values, (2 / n_test) ** 0.5)
    noise = (trial["error"] * (1 - trial["error"]) / n_test) ** 0.5
    print("error", trial["error"].values, "against", trial["refined_error"].values, noise.values)
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["cost", "largest"])
    measure = cost if parser.parse_args().measure == "cost" else largest
    print(machine())
    sys.exit(measure())
