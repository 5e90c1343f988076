"""Does each gap vanish as n grows, and how fast?"""

import warnings

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from lssvm_sweep.analysis.comparison import compare, forecast_gaps
from lssvm_sweep.analysis.fits import MIN_SIZES, either, fit_limit, fit_precise_limit, fit_rate
from lssvm_sweep.analysis.labelling import labelled
from lssvm_sweep.analysis.scaling import departures
from lssvm_sweep.analysis.selections import prepared, variable
from lssvm_sweep.analysis.theories import TheoryLike, with_theory
from lssvm_sweep.analysis.twins import originals
from lssvm_sweep.arrays import Array, Floats, Ints
from lssvm_sweep.errors import InputError

FALSE_DISCOVERY_RATE = 0.05

_COEFFICIENTS = ("fit_a", "fit_b", *(f"theory_fit_{letter}" for letter in "cdef"))
"""Of 1/sqrt(n), 1/n and so on."""
_SENSITIVITY = 2
"""A gap is taken to move by this many times the share by which rounding moves p, n1 or n2."""


def convergence(
    ds: xr.Dataset, theory: TheoryLike = "asymptotic", *, controls: bool = False
) -> xr.Dataset:
    """Find the limit and the rate of each of `compare`'s gaps along n.

    Parameters
    ----------
    ds
        A store's Dataset, or a selection of it, with at least three sizes at a fixed `ratio`.
    theory
        "asymptotic" for the theorem, "refined", or your own, as in `compare`. With the theorem,
        a warning says if the study lets gamma, p/n or a kernel change with n.
    controls
        Whether to sharpen the gaps with control variates, in the cells that have them. Their fits
        then choose their own degree, and take their bias from the data.

    Returns
    -------
    xarray.Dataset
        Each variable is (point without n..., kernel, gamma, cls, quantity).

        - `limit`, `limit_se`, `chi2`, `dof`, `fit_a`, `fit_b`: the fit gap = limit + fit_a/sqrt(n)
          + fit_b/n. They are NaN where fewer than three sizes have a gap.
        - `limit_bias`: the error that the fit's missing terms cause in `limit`.
        - `p_value` tests limit = 0, given `limit_se` and `limit_bias`, and is adjusted for all the
          limits of this result (Benjamini-Hochberg). `consistent` is p_value > 0.05, so it is also
          False where there is no limit to test.
        - `rate`, `rate_low`, `rate_high`, `fit_amplitude`, `fit_from`: gap = fit_amplitude n^-rate
          for n >= fit_from, with a 95% interval. They are NaN where the rate is not identifiable.
        - With `controls`: `kernel_controlled`, `theory_fit_degree`, and the further coefficients
          `theory_fit_c` to `theory_fit_f`, of n^(-3/2) to n^-3.

    Examples
    --------
    >>> import lssvm_sweep as ls
    >>> study = ls.Study.load("convergence", {"grid.n": [32, 64, 128, 256], "trials": 100})
    >>> limits = ls.convergence(ls.run(study, "small.zarr", quiet=True), controls=True)
    >>> bool(limits["consistent"].all())
    True
    """
    ds, theory = with_theory(prepared(ds), theory)
    variable(ds, "status")
    check_sizes(ds)
    for reason, cells in departures(ds) if theory == "asymptotic" else ():
        if cells.any():
            warnings.warn(f"{reason} So its gaps need not vanish here.", stacklevel=2)
    fits = convergence_of(compare(ds, theory, controls=controls), ds)
    if notice := rounding_notice(fits, ds):
        warnings.warn(notice, stacklevel=2)
    return fits


def convergence_of(comparison: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    """`convergence` of `ds`, given its result of `compare`, without reading the trials again."""
    check_sizes(comparison)
    forecast = forecast_gaps(ds, comparison.attrs["theory"]).variable
    along_n = comparison.assign(_forecast=forecast).drop_duplicates("n").sortby("n")
    gap, se, trials = (along_n[name] for name in ("gap", "gap_se", "trials"))
    # With no mistakes at all an error's se is 0; it is no better known than with one mistake.
    one_mistake = 1 / (along_n["n_test"] * trials.where(trials > 0))
    se = se.where((se != 0) | (gap["quantity"] != "error"), one_mistake)
    n, like = along_n["n"].values.astype(float), gap.transpose(..., "n")

    def rows(*arrays: xr.DataArray) -> list[Array]:
        """Each as (series, size)."""
        broadcast = (values.variable.set_dims(like.sizes) for values in arrays)
        return [values.values.reshape(-1, len(n)) for values in broadcast]

    limits, extra = fit_limit(n, *rows(gap, se, trials, along_n["_forecast"])), {}
    if "kernel_controlled" in along_n:
        controlled = along_n["kernel_controlled"] & gap.notnull()
        se = se.where(~controlled, (se**2 + _roughness(along_n) ** 2) ** 0.5)
        trials = along_n["dof"] + 1
        is_precise = rows(controlled)[0].sum(axis=-1) > 0
        limits = either(is_precise, fit_precise_limit(n, *rows(gap, se, trials)), limits)
        extra = {"kernel_controlled": is_precise, "theory_fit_degree": limits.degree}

    fields = limits._asdict() | fit_rate(n, *rows(gap, se, trials))._asdict() | extra
    del fields["degree"]
    names = _COEFFICIENTS if extra else _COEFFICIENTS[:2]
    fields |= dict(zip(names, fields.pop("coefficients").T, strict=False))
    original = originals(along_n["trials"].transpose(*like.dims).sum("n"), comparison)
    fields["p_value"] = _adjusted(fields["p_value"], original)
    fields["consistent"] = fields["p_value"] > FALSE_DISCOVERY_RATE
    result = {
        name: xr.Variable(like.dims[:-1], values.reshape(like.shape[:-1]))
        for name, values in fields.items()
    }
    return labelled(result, comparison, **comparison.attrs)


def _rounding(ds: xr.Dataset) -> xr.DataArray:
    """The shares by which rounding takes p, n1 and n2 off the proportions of the largest n."""
    n, total = ds["n"], xr.DataArray(0.0)
    for size in (ds["p"], ds["n1"], n - ds["n1"]):
        largest = size.isel(n=int(n.values.argmax()), drop=True)
        # A ratio that is meant to change with n differs by more than any rounding does.
        change = abs(size * n.max() / (largest * n) - 1)
        total = total + np.minimum(change, 0.5 / size + 0.5 / largest)
    return total


def _roughness(gaps: xr.Dataset) -> xr.DataArray:
    """How far rounding may move each gap off a smooth curve. It counts as noise."""
    root = gaps["n"] ** 0.5
    envelope = (abs(gaps["gap"]).fillna(0) * root).max("n") / root
    return _SENSITIVITY * _rounding(gaps) * envelope


def rounding_notice(fits: xr.Dataset, ds: xr.Dataset) -> str:
    """What to tell the user if rounded sizes blunt the controlled `fits` of `ds`, or else ""."""
    if "kernel_controlled" not in fits:
        return ""
    rough = (_rounding(ds) > 0) & fits["kernel_controlled"]
    sizes = ds["n"].values[rough.any([dim for dim in rough.dims if dim != "n"]).values]
    if not sizes.size:
        return ""
    return (
        f"At n = {', '.join(map(str, sizes))} the realised p/n or c1 differs from that of the "
        "largest size. This roughens the gaps, and the limits' standard errors allow for it. For "
        "sharper limits, use sizes at which n * ratio and n * c1 are whole numbers."
    )


def _adjusted(p_value: Floats, original: Ints) -> Floats:
    """For false discoveries. Twins are one test, which is that of their `original`."""
    tested = np.isfinite(p_value) & (original == np.arange(len(original)))
    adjusted = np.full(len(p_value), np.nan)
    adjusted[tested] = false_discovery_control(p_value[tested])
    return np.where(np.isnan(p_value), np.nan, adjusted[original])


def fitted_gaps(fit: xr.Dataset, n: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The two curves of a result of `convergence` at any sizes: the limit's, and the rate's.

    The power law is NaN below the sizes that it was fitted on.
    """
    terms = (fit[name] / n ** (k / 2) for k, name in enumerate(_COEFFICIENTS, 1) if name in fit)
    series = sum(terms, fit["limit"])
    return series, (fit["fit_amplitude"] * n ** -fit["rate"]).where(n >= fit["fit_from"])


def limit_uncertainty(fit: xr.Dataset) -> xr.DataArray:
    """What the test of a limit allows for: the noise, and the terms that the fit leaves out."""
    return (fit["limit_se"] ** 2 + fit["limit_bias"] ** 2) ** 0.5


def check_sizes(ds: xr.Dataset) -> None:
    """Refuse a store, or a result of `compare`, that cannot show convergence."""
    sizes = np.unique(variable(ds, "n").values).tolist()
    if len(sizes) < MIN_SIZES:
        raise InputError(
            f"convergence needs at least {MIN_SIZES} sizes, and there is only n = {sizes}; "
            "add values to grid.n (five, each twice the last, work well)"
        )
    if "n" not in variable(ds, "p").dims:
        raise InputError(
            "convergence needs p to grow with n, and here p is fixed; "
            "the theory is a limit at constant p/n, so sweep grid.ratio on a Gaussian model"
        )
