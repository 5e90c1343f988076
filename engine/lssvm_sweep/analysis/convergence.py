"""Does each gap vanish as n grows, and how fast?"""

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from lssvm_sweep.analysis.comparison import compare, forecast_gaps
from lssvm_sweep.analysis.fits import MIN_SIZES, fit_limit, fit_rate
from lssvm_sweep.analysis.selections import labelled, prepared, variable
from lssvm_sweep.analysis.theories import Theory
from lssvm_sweep.analysis.twins import originals
from lssvm_sweep.arrays import Floats, Ints
from lssvm_sweep.errors import InputError

FALSE_DISCOVERY_RATE = 0.05


def convergence(ds: xr.Dataset, theory: Theory = "asymptotic") -> xr.Dataset:
    """The limit and the rate of each of `compare`'s gaps along n.

    Each variable is (point without n..., kernel, gamma, cls, quantity):

    - `limit`, `limit_se`, `chi2`, `dof`, `fit_a`, `fit_b`: gap = limit + fit_a/sqrt(n) + fit_b/n.
      They are NaN where fewer than three sizes have a gap.
    - `limit_bias`: the error that the fit's missing terms cause in `limit`, by the refined theory.
    - `p_value` tests limit = 0, given `limit_se` and `limit_bias`, and is adjusted for all the
      limits of this result (Benjamini-Hochberg).
      `consistent` is p_value > 0.05, so it is also False where there is no limit to test.
    - `rate`, `rate_low`, `rate_high`, `fit_amplitude`, `fit_from`: gap = fit_amplitude n^-rate
      for n >= fit_from, with a 95% interval. They are NaN where the rate is not identifiable.
    """
    ds = prepared(ds)
    variable(ds, "status")
    check_sizes(ds)
    return convergence_of(compare(ds, theory), ds)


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
    series = [
        values.broadcast_like(like).transpose(*like.dims).values.reshape(-1, len(n))
        for values in (gap, se, trials, along_n["_forecast"])
    ]
    fields = fit_limit(n, *series)._asdict() | fit_rate(n, *series[:-1])._asdict()
    original = originals(trials.transpose(*like.dims).sum("n"), comparison)
    fields["p_value"] = _adjusted(fields["p_value"], original)
    fields["consistent"] = fields["p_value"] > FALSE_DISCOVERY_RATE
    result = {
        name: xr.Variable(like.dims[:-1], values.reshape(like.shape[:-1]))
        for name, values in fields.items()
    }
    return labelled(result, comparison, **comparison.attrs)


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
    series = fit["limit"] + fit["fit_a"] / n**0.5 + fit["fit_b"] / n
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
