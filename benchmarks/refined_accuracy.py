"""The worst gaps between simulation and each theory: the tables of docs/theory.md.

    python benchmarks/refined_accuracy.py [--mnist FOLDER] [--scale FACTOR] [--keep FOLDER]

Each row is the worst over its cells and both classes, of the mean in standard deviations, the
variance in proportion, and the error rate in points. It covers the cells that the refined theory
predicts, and counts them. `noise` is the largest standard error, so a gap near it is no evidence.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import lssvm_sweep as ls

GAMMAS = [0.01, 1, 30, 1e3, 1e5]
RANGES = {"up to 1": slice(0, 1), "30 to 1e5": slice(30, None)}
GAUSSIANS = [{"family": "gaussian", "sigma2": [0.25, 1, 8]}]
SLIDES = {
    "class1": {"mean": [2]},
    "class2": {"mean": [0, 2], "cov": {"toeplitz": 0.4, "scale": "1 + 4/sqrt(p)"}},
}


def keys(model, trials, **grid):
    grid = {"c1": 0.5, "gamma": GAMMAS, "kernel": GAUSSIANS} | grid
    return {"seed": 6, "trials": trials, "n_test": 100, "keep_scores": 0, "grid": grid} | model


def cases(mnist):
    table = {"ratio": [0.5, 2], "c1": [0.25, 0.5]}
    laplace = [{"family": "laplace", "sigma": 1}, {"family": "custom", "f": "1/(1 + x)"}]
    matched = [{"family": "matched", "sigma2": 1, "flip": ["none", "f1", "f2"]}]
    flat = [{"family": "quadratic", "f0": 4, "f1": 0, "f2": 2}]
    equal_traces = {"class2": {"cov": {"toeplitz": 0.4}}}
    spikes = {"cov": {"diagonal": [25, 9]}}
    spiked = {"class1": {"mean": [2, 0, 1], **spikes}, "class2": spikes}
    digits = {"data": {"source": "digits", "classes": [3, 8]}}
    yield "kernel table, n = 64", keys(SLIDES, 4000, n=64, **table)
    yield "kernel table, n = 256", keys(SLIDES, 1500, n=256, **table) | {"n_test": 256}
    yield "laplace and 1/(1+x)", keys(SLIDES, 1000, n=256, p=128, kernel=laplace)
    yield "matched, with flips", keys(SLIDES, 1000, n=256, p=128, kernel=matched)
    yield "f'(tau) = 0", keys(equal_traces, 1000, n=256, p=128, kernel=flat)
    yield "two spikes", keys(spiked, 1000, n=128, p=100)
    yield "p = 8", keys(SLIDES, 1000, n=128, p=8)
    yield "digits 3 and 8", keys(digits, 1000, n=128)
    for snr_db in ("inf", 0) if mnist else ():
        data = {
            "file": str(mnist / "t10k-images-idx3-ubyte.gz"),
            "labels": str(mnist / "t10k-labels-idx1-ubyte.gz"),
            "classes": [1, 7],
            "snr_db": snr_db,
        }
        yield f"MNIST, snr_db = {snr_db}", keys({"data": data}, 600, n=256) | {"n_test": 256}


def worst(gaps, cells):
    mean, var, error = (
        np.fmax.reduce(x, None) for x in abs(gaps).where(cells).transpose("quantity", ...).values
    )
    return f"{mean:6.3f} {100 * var:9.3g}% {100 * error:6.2f}"


def report(name, ds):
    theorem, refined = (ls.compare(ds, theory=theory) for theory in ("asymptotic", "refined"))
    for label, gammas in RANGES.items():
        cells = (ds.refined_reason == "").sel(gamma=gammas).compute()
        columns = (worst(gaps, cells) for gaps in (theorem.gap, refined.gap, refined.gap_se))
        count = f"{int(cells.sum())}/{cells.size}"
        print(f"{name:22} {label:10} {count:>6}", *columns, sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, help="the folder of MNIST's t10k IDX files")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    parser.add_argument("--keep", type=Path, help="a folder for the stores, to resume them")
    options = parser.parse_args()
    titles = (f"{title:24}" for title in ("theorem: mean, var, error", "refined", "noise"))
    print(f"{'model':22} {'gamma':10} {'cells':>6}", *titles, sep=" | ")
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, study) in enumerate(cases(options.mnist)):
            study["trials"] = round(study["trials"] * options.scale)
            store = (options.keep or Path(scratch)) / f"{number}.zarr"
            report(name, ls.run(ls.Study.from_dict(study), store, workers=1, quiet=True))


if __name__ == "__main__":
    main()
