"""2,025 small points: what their run costs beyond its tasks, and their store to keep and to read.

With `--release FOLDER`, the code in that checkout runs and reads the same study too.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import xarray as xr

import lssvm_sweep as ls
from lssvm_sweep.runner.plan import plan
from lssvm_sweep.store.location import Location
from lssvm_sweep.study.document import parse_override

ONE_POINT = ["grid.n=32", "trials=10", 'grid.kernel={ family = "gaussian", sigma2 = 1 }']
GRID = ["grid.ratio={ linear = [0.5, 4], num = 45 }", "grid.c1={ linear = [0.1, 0.9], num = 45 }"]
READ = """
import json, sys, time, xarray as xr, lssvm_sweep as ls

def seconds(read):
    times = []
    for _ in range(2):
        start = time.process_time()
        read(xr.open_zarr(sys.argv[1]))
        times.append(time.process_time() - start)
    return min(times)

print(json.dumps([seconds(ls.compare), seconds(lambda ds: ds["error"].mean().compute())]))
"""


def python(environment: dict[str, str], *arguments: object) -> tuple[str, float]:
    """The output of a command, and the CPU seconds of it and of the workers that it starts."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, command = used(), [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return done.stdout, used() - before


def measure(environment: dict[str, str], changes: list[str], folder: Path) -> dict[str, float]:
    def run(store: Path, *more: str) -> float:
        options = [f"--out={store}", *(f"--set={change}" for change in [*changes, *more])]
        return python(environment, "-m", "lssvm_sweep", "run", "kernel-table", *options)[1]

    start_up, whole = run(folder / "one.zarr"), run(store := folder / "wide.zarr", *GRID)
    tasks = xr.open_zarr(store).attrs["runs"][-1]["cpu_seconds"]
    compare, mean = json.loads(python(environment, "-c", READ, store)[0])
    paths = list(store.rglob("*"))
    return {
        "CPU s of the whole command": whole,
        "CPU s of its tasks": tasks,
        "CPU s of a run of one point": start_up,
        "whole / (tasks + one point)": whole / (tasks + start_up),
        "files and folders": len(paths),
        "MB on disk": sum(path.stat().st_blocks for path in paths) * 512 / 1e6,
        "CPU s of ls.compare": compare,
        "CPU s of a plain mean": mean,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    parser.add_argument("--keep-scores", type=int, default=0)
    options = parser.parse_args()
    changes = [*ONE_POINT, f"keep_scores={options.keep_scores}"]
    environments = {"this code": dict(os.environ)}
    if options.release:
        environments["the release"] = os.environ | {"PYTHONPATH": f"{options.release}/engine"}
    with tempfile.TemporaryDirectory() as folder:
        study = ls.Study.load("kernel-table", dict(map(parse_override, changes + GRID)))
        planned = plan(study, Location(f"{folder}/none.zarr"))
        found = {name: measure(e, changes, Path(folder, name)) for name, e in environments.items()}
    ours = found["this code"]
    print(f"{'':30}" + "".join(f"{name:>14}" for name in found))
    for row in ours:
        print(f"{row:30}" + "".join(f"{column[row]:14,.2f}" for column in found.values()))
    print(f"{'plan / CPU of the tasks':30}{planned.cpu_seconds / ours['CPU s of its tasks']:14.2f}")
    print(f"{'plan / bytes on disk':30}{planned.store_bytes / 1e6 / ours['MB on disk']:14.2f}")


if __name__ == "__main__":
    main()
