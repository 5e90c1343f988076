"""A Dataset laid out as a store, whose h is Gaussian with moments that the tests know."""

import numpy as np
import xarray as xr
from scipy.special import ndtr

POINT = ("n", "ratio", "c1")
CELL = (*POINT, "kernel", "gamma")
BETWEEN = 0.2
"""The share of h's variance that comes from the training set, and so is common to a trial."""


def decision_values(n=(32, 64, 128), trials=24, n_test=16, scale=1.0, seed=0):
    """h (cell..., trial, cls, sample), and its true mean and variance. Cells share their draws."""
    axes = {
        "n": list(n),
        "ratio": [2.0],
        "c1": [0.25, 0.5],
        "kernel": ["gaussian(sigma2=1)", "gaussian(sigma2=4)"],
        "gamma": [1.0, 10.0],
        "trial": np.arange(trials),
        "cls": [1, 2],
    }
    at = xr.Dataset(coords=axes)
    generator = np.random.default_rng(seed)

    def noise(**extra):
        sizes = {dim: at.sizes[dim] for dim in (*POINT, "trial")} | extra
        return xr.DataArray(generator.standard_normal(tuple(sizes.values())), dims=tuple(sizes))

    unit = scale * at.gamma / at.n * xr.ones_like(at.ratio)
    separation = xr.DataArray([1.0, 0.9], dims="kernel")
    mean = unit * separation * xr.where(at.cls == 1, -2 * (1 - at.c1), 2 * at.c1)
    sd = (unit * xr.where(at.cls == 1, 1.0, 1.25)).broadcast_like(mean)
    z = BETWEEN**0.5 * noise() + (1 - BETWEEN) ** 0.5 * noise(cls=2, sample=n_test)
    h = (mean + sd * z).assign_coords(axes).transpose(*CELL, "trial", "cls", "sample")
    return h, mean.transpose(*CELL, "cls"), sd.transpose(*CELL, "cls") ** 2


def mistakes(h, cut):
    """The share of each trial's test points on the wrong side of `cut`."""
    return ((h > cut) == (h.cls == 1)).mean("sample")


def dataset(keep_scores=8, **options):
    """The refined theory is the truth; the theorem's mean is off by 0.1 sd, its variance by 25%."""
    h, mean, var = decision_values(**options)
    ds = xr.Dataset({"h_mean": h.mean("sample"), "h_var": h.var("sample", ddof=1)})
    ds = ds.assign_coords(
        p=(ds.n * ds.ratio).astype(int),
        n1=(ds.n * ds.c1).astype(int),
        offset=xr.ones_like(ds.n) * (1 - 2 * ds.c1),
        n_test=xr.full_like(ds.n, h.sizes["sample"]),
        tau=2.0 + 0 * ds.n * ds.ratio * ds.c1,
        sigma2=("kernel", [1.0, 4.0]),
        classifier=["svm(C=1)", "svm(C=10)"],
        classifier_C=("classifier", [1.0, 10.0]),
    )
    ds["error"], ds["error_at_zero"] = mistakes(h, 0), mistakes(h, -ds.offset)
    ds["status"] = xr.ones_like(ds.error.isel(cls=0, drop=True), dtype="int8")
    scores = ((h - ds.h_mean) / ds.h_var**0.5).isel(trial=slice(keep_scores))
    ds["scores"] = scores.rename(trial="kept_trial").astype("float32")
    for name, m, v in (("refined", mean, var), ("theory", mean + 0.1 * var**0.5, 1.25 * var)):
        ds[f"{name}_h_mean"], ds[f"{name}_var"] = m, v
        ds[f"{name}_error"] = ndtr(m / v**0.5 * (3 - 2 * ds.cls))

    # The classifiers copy the first kernel, and the second makes a steady 1/8 more mistakes.
    first = ds.error.isel(kernel=0, gamma=0, drop=True)
    errors = first + xr.DataArray([0, 0.125], dims="classifier")
    ds["classifier_error"] = errors.transpose(*POINT, "classifier", "trial", "cls")
    ds["classifier_status"] = xr.ones_like(ds.classifier_error.isel(cls=0, drop=True), dtype="int8")
    return ds


def classifiers_only(ds):
    return ds.drop_dims(["kernel", "gamma", "kept_trial"])


def interrupted(ds, seed=0):
    """Some trials not run, some failed, and some caught between two writes."""
    generator = np.random.default_rng(seed)
    ds = ds.copy(deep=True)
    for prefix, names in (
        ("", ("h_mean", "h_var", "error", "error_at_zero")),
        ("classifier_", ("error",)),
    ):
        status = ds[f"{prefix}status"].values
        status[...] = generator.choice([0, 1, 2], status.shape, p=[0.15, 0.7, 0.15])
        unwritten = generator.random(status.shape) < 0.1
        for name in names:
            ds[prefix + name].values[unwritten] = np.nan
    return ds
