"""What a block costs the driver and the scheduler, and whether that grows with the run.

The blocks hold one tiny trial each, so that their overhead is all there is to see. Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
from distributed import Client

import lssvm_sweep as ls
from lssvm_sweep.runner.clusters import ClusterOptions
from lssvm_sweep.runner.missing import block_of
from lssvm_sweep.runner.sweep import sweep
from lssvm_sweep.store.location import Location
from lssvm_sweep.store.writer import writing
from lssvm_sweep.trials.execute import run_block

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


def changes(trials: int) -> dict[str, int]:
    return {"trials": trials, "grid.n": 8, "n_test": 4}


def drive(blocks: int, scheduler_file: str, store: Path) -> tuple[float, float, float]:
    """In a process of its own: wall seconds, CPU seconds and peak bytes."""
    study = ls.Study.load("kernel-table", changes(blocks))
    with Client(scheduler_file=scheduler_file) as client:
        client.wait_for_workers(1)
        wall, cpu = time.perf_counter(), time.process_time()
        sweep(
            study,
            Location(store),
            ClusterOptions(client=client),
            lambda event: None,
            block_trials=1,
        )
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    # Not ru_maxrss, which starts from the parent's.
    peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return wall, cpu, int(peak_kb) * 1024


def per_block(blocks: int, folder: Path) -> dict[str, float]:
    file = str(folder / f"{blocks}.json")
    scheduler, worker = (
        psutil.Popen([*DASK, *role, *LOOPBACK, "--scheduler-file", file], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"])
    )
    try:
        with Client(scheduler_file=file), ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            before = sum(scheduler.cpu_times()[:2])
            wall, cpu, peak = fresh.submit(drive, blocks, file, folder / f"{blocks}.zarr").result()
        return {
            "wall ms per block": 1e3 * wall / blocks,
            "driver CPU ms per block": 1e3 * cpu / blocks,
            "scheduler CPU ms per block": 1e3 * (sum(scheduler.cpu_times()[:2]) - before) / blocks,
            "driver peak MB": peak / 1e6,
            "scheduler MB at the end": scheduler.memory_info().rss / 1e6,
        }
    finally:
        for process in (worker, scheduler):
            process.kill()
            process.wait()


def fill(trials: int, store: Path) -> float:
    """Store 10,000 real trials again and again. Returns the trial results written per second."""
    study, size = ls.Study.load("kernel-table", changes(trials)), 10_000
    (point,) = study.points
    results = run_block(study.population.at(point), block_of(study, point, range(size)))
    del results["scores"]
    with writing(study, Location(store), print) as writer:
        writer.want([trials])
        start = time.perf_counter()
        for first in range(0, trials, size):
            writer.write(block_of(study, point, range(first, first + size)), results)
        seconds = time.perf_counter() - start
    ls.run(study, store, workers=1, quiet=True)  # Adds the theory.
    return trials * len(study.kernels) / seconds


def idle_resume(trials: int, store: Path) -> float:
    """Seconds for the whole command."""
    options = [f"--set={key}={value}" for key, value in changes(trials).items()]
    command = [sys.executable, "-m", "lssvm_sweep", "run", "kernel-table", "--out", str(store)]
    start = time.perf_counter()
    subprocess.run([*command, *options], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=2000, help="and ten times as many")
    blocks = parser.parse_args().blocks
    with tempfile.TemporaryDirectory() as name:
        print(
            f"The driver writes {fill(10**6, Path(name) / 'full.zarr'):,.0f} trial results a second"
        )
        seconds = idle_resume(10**6, Path(name) / "full.zarr")
        print(f"A resume with nothing to do, on 10^6 trials of 4 cells: {seconds:.1f} s")
        few, many = (per_block(count, Path(name)) for count in (blocks, 10 * blocks))
    print(f"{'blocks':28}{blocks:>10,}{10 * blocks:>10,}{'ratio':>10}")
    for measure, value in few.items():
        print(f"{measure:28}{value:10.1f}{many[measure]:10.1f}{many[measure] / value:10.2f}")


if __name__ == "__main__":
    main()
