"""The worst gaps between the simulated LS-SVM and each theory: the tables of docs/theory.md.

    python benchmarks/refined_accuracy.py [--mnist FOLDER] [--scale FACTOR] [--keep FOLDER]

Each row is the worst over its cells and both classes, of the mean in standard deviations, the
variance in proportion, and the error rate in points. It covers the cells that the refined theory
predicts, and counts them. `normal` is the error's gap if h had the refined mean and variance and
no skewness. `noise` is the largest standard error, so a gap near it is no evidence.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.special import ndtr

import lssvm_sweep as ls

NEARLY_ZERO = 1e-6
GAMMAS = [NEARLY_ZERO, 1, 30, 1e3, 1e5]
RANGES = {"up to 1": slice(0, 1), "30 to 1e5": slice(30, None)}
GAUSSIANS = [{"family": "gaussian", "sigma2": [0.25, 1, 8]}]
MATCHED = [{"family": "matched", "sigma2": 1, "flip": ["none", "f1", "f2"]}]
SLIDES = {
    "class1": {"mean": [2]},
    "class2": {"mean": [0, 2], "cov": {"toeplitz": 0.4, "scale": "1 + 4/sqrt(p)"}},
}
FRESH = {
    "fresh 1": {
        "grid": {"n": 150, "p": 90, "c1": 0.3},
        "class1": {"mean": [1, 1, 1], "cov": {"toeplitz": -0.3}},
        "class2": {"cov": {"toeplitz": 0.2, "scale": 1.15}},
    },
    "fresh 2": {
        "grid": {"n": 96, "p": 300, "c1": 0.6},
        "class1": {"mean": {"all": "1.2/sqrt(p)"}, "cov": {"diagonal": [3, 2.5, 2, 1.5]}},
        "class2": {"mean": {"all": "-1.2/sqrt(p)"}, "cov": {"scale": 0.9}},
    },
}
FRESH_KERNELS = [{"family": "gaussian", "sigma2": [0.4, 2]}, {"family": "laplace", "sigma": 0.7}]
"""These and the models above were fixed after the theories were. Do not tune a theory on them."""


def keys(model, trials, **grid):
    grid = {"c1": 0.5, "gamma": GAMMAS, "kernel": GAUSSIANS} | grid | model.get("grid", {})
    return model | {"seed": 6, "trials": trials, "n_test": 100, "keep_scores": 0, "grid": grid}


def cases(mnist):
    table = {"ratio": [0.5, 2], "c1": [0.25, 0.5], "kernel": GAUSSIANS + MATCHED}
    laplace = [{"family": "laplace", "sigma": 1}, {"family": "custom", "f": "1/(1 + x)"}]
    flat = [{"family": "quadratic", "f0": 4, "f1": 0, "f2": 2}]
    equal_traces = {"class2": {"cov": {"toeplitz": 0.4}}}
    spikes = {"cov": {"diagonal": [25, 9]}}
    spiked = {"class1": {"mean": [2, 0, 1], **spikes}, "class2": spikes}
    digits = {"data": {"source": "digits", "classes": [3, 8]}}
    yield "kernel table, n = 64", keys(SLIDES, 3000, n=64, **table)
    yield "kernel table, n = 256", keys(SLIDES, 600, n=256, **table) | {"n_test": 256}
    yield "laplace and 1/(1+x)", keys(SLIDES, 600, n=256, p=128, kernel=laplace)
    yield "f'(tau) = 0", keys(equal_traces, 600, n=256, p=128, kernel=flat)
    yield "two spikes", keys(spiked, 1000, n=128, p=100)
    yield "p = 8", keys(SLIDES, 1000, n=128, p=8)
    for name, model in FRESH.items():
        yield name, keys(model, 1500, kernel=FRESH_KERNELS)
    yield "digits 3 and 8", keys(digits, 1000, n=128)
    for snr_db in ("inf", 0) if mnist else ():
        data = {
            "file": str(mnist / "t10k-images-idx3-ubyte.gz"),
            "labels": str(mnist / "t10k-labels-idx1-ubyte.gz"),
            "classes": [1, 7],
            "snr_db": snr_db,
        }
        yield f"MNIST, snr_db = {snr_db}", keys({"data": data}, 400, n=256) | {"n_test": 256}


def controlled_error(ds):
    """Each class's error and its standard error, regressed on the moments of h at gamma near 0.

    Those are known exactly for Gaussian classes, and take most of the noise out of any gamma.
    """
    limit = ds.sel(gamma=NEARLY_ZERO, drop=True)
    z1 = (limit.h_mean - limit.refined_h_mean) / limit.refined_var**0.5
    z2 = limit.h_var * (1 - 1 / ds.n_test) / limit.refined_var + z1**2 - 1
    controls = xr.concat([z1, z2], "cls").fillna(0).drop_vars("cls").rename(cls="control")

    def intercept(error, z):
        design = np.column_stack([np.ones(len(z)), z])
        weights = np.linalg.pinv(design)
        return weights[0] @ error, np.linalg.norm(weights[0] * (error - design @ (weights @ error)))

    dims = {"input_core_dims": [["trial"], ["trial", "control"]], "output_core_dims": [[], []]}
    return xr.apply_ufunc(intercept, ds.error, controls, vectorize=True, **dims)


def worst(gaps):
    return np.fmax.reduce(abs(gaps).values, None)


def report(name, ds):
    theorem, refined = (ls.compare(ds, theory=theory) for theory in ("asymptotic", "refined"))
    plain = refined.sel(quantity="error", drop=True)
    is_real = "data" in ds.attrs["model"]
    error, se = (plain.simulated, plain.se) if is_real else controlled_error(ds)
    normal = ndtr((3 - 2 * ds.cls) * ds.refined_h_mean / ds.refined_var**0.5)
    for label, gammas in RANGES.items():
        cells = (ds.refined_reason == "").sel(gamma=gammas)

        def column(moments, points, cells=cells):
            mean, var = (worst(moments.sel(quantity=q).where(cells)) for q in ("h_mean", "var"))
            return f"{mean:6.3f} {100 * var:9.3g}% {100 * worst(points.where(cells)):6.2f}"

        columns = (
            column(theorem.gap, error - ds.theory_error),
            column(refined.gap, error - ds.refined_error),
            column(refined.gap_se, se),
            f"{100 * worst((error - normal).where(cells)):6.2f}",
        )
        count = f"{int(cells.sum())}/{cells.size}"
        print(f"{name:22} {label:10} {count:>6}", *columns, sep=" | ", flush=True)


def stores(studies, options):
    """Run or resume each named study, and yield its name and its results, in memory."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, study in studies:
            study["trials"] = round(study["trials"] * options.scale)
            store = (options.keep or Path(scratch)) / f"{''.join(filter(str.isalnum, name))}.zarr"
            yield name, ls.run(ls.Study.from_dict(study), store, workers=1, quiet=True).load()


def parser_for(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    parser.add_argument("--keep", type=Path, help="a folder for the stores, to resume them")
    return parser


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--mnist", type=Path, help="the folder of MNIST's t10k IDX files")
    options = parser.parse_args()
    titles = (f"{title:24}" for title in ("theorem: mean, var, error", "refined", "noise"))
    print(f"{'model':22} {'gamma':10} {'cells':>6}", *titles, "normal", sep=" | ")
    for name, ds in stores(cases(options.mnist), options):
        report(name, ds)


if __name__ == "__main__":
    main()
