"""Fits of a signed gap along n: its limit, and the rate at which it vanishes.

Each takes `n` (size), ascending, and `gap`, `se` and `trials` (series, size). A size counts where
its gap is finite and its se positive. Each field of a result is (series).
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import elementwise
from scipy.special import chdtrc, stdtr, stdtrit

from lssvm_sweep.arrays import Bools, Floats, Ints

MIN_SIZES = 3
MAX_DEGREE = 6
"""Of the polynomial in 1/sqrt(n)."""

_LEAST_DEGREE = 2
_POWERS = np.arange(MAX_DEGREE + 1) / 2
_MISFIT = 0.001
"""A polynomial fits unless noise alone would exceed its chi-square more rarely than this."""
_DECAY = 0.01
"""The least share of one degree's change in the limit that is taken to remain after the next."""
_RATES = np.linspace(-2, 4, 121)
"""A rate whose interval leaves this range is not identifiable."""
_SPAN = 4
"""The rate is fitted on the sizes within this factor of the largest, and on at least MIN_SIZES."""
_FALSE_ALARM = 1e-4
"""The chance that noise alone passes for a gap, at any one rate."""


class LimitFit(NamedTuple):
    """gap = limit + a/sqrt(n) + b/n + ..., a polynomial in 1/sqrt(n)"""

    limit: Floats
    limit_se: Floats
    limit_bias: Floats
    """The share of `limit` that the terms left out of the fit are expected to cause."""
    chi2: Floats
    dof: Floats
    p_value: Floats
    """Of limit = 0."""
    degree: Floats
    coefficients: Floats
    """(series, MAX_DEGREE): a, b, ..., which are 0 beyond the degree."""


class RateFit(NamedTuple):
    """gap = fit_amplitude n^-rate, for n >= fit_from"""

    rate: Floats
    rate_low: Floats
    rate_high: Floats
    fit_amplitude: Floats
    fit_from: Floats


def fit_limit(n: Floats, gap: Floats, se: Floats, trials: Ints, forecast: Floats) -> LimitFit:
    """Fit three terms by weighted least squares; NaN with fewer than MIN_SIZES sizes.

    `forecast` (series, size) is a noise-free curve with the shape of the gap, or NaN. The bias is
    how far a fourth term moves its limit, or 0 where that cannot be told. More trials do not
    shrink this error, so a test that ignored it would in the end reject any theory.
    """
    short, long = (_polynomial(n, forecast, se, trials, _LEAST_DEGREE + more) for more in (0, 1))
    return _polynomial(n, gap, se, trials, _LEAST_DEGREE, np.nan_to_num(short.limit - long.limit))


def fit_precise_limit(n: Floats, gap: Floats, se: Floats, trials: Ints) -> LimitFit:
    """Fit one degree more than the least that fits, as far as the sizes allow.

    Chi-square can pass a fit whose limit is biased, so the bias is taken to be the change that
    the last degree makes to the limit. That change can vanish by chance, with one coefficient, so
    the bias is at least a share of the change before it.
    """
    limits = [_polynomial(n, gap, se, trials, d).limit for d in range(MAX_DEGREE + 1)]
    fits = []
    for degree in range(_LEAST_DEGREE, MAX_DEGREE + 1):
        before, last = -np.diff(limits[degree - 2 : degree + 1], axis=0)
        bias = np.copysign(np.maximum(np.abs(last), _DECAY * np.abs(before)), last)
        fits.append(_polynomial(n, gap, se, trials, degree, bias))
    chosen, going = fits[0], np.ones(len(gap), bool)
    for last, fit in pairwise(fits):
        going &= np.isfinite(fit.limit)
        chosen = either(going, fit, chosen)
        going &= chdtrc(last.dof, last.chi2) < _MISFIT
    return chosen


def either(condition: Bools, first: LimitFit, second: LimitFit) -> LimitFit:
    """The `first` fit for the series where `condition` holds, and the `second` for the rest."""
    return LimitFit(*(np.where(condition, a.T, b.T).T for a, b in zip(first, second, strict=True)))


def _polynomial(
    n: Floats, gap: Floats, se: Floats, trials: Ints, degree: int, bias: Floats | float = 0.0
) -> LimitFit:
    """The fit of one degree. Its test allows for a `bias` that the caller has found."""
    root_weight, z = _standardised(gap, se)
    powers = _POWERS[: degree + 1]
    design, solver = _least_squares(n, root_weight, powers)
    coefficients = np.matvec(solver, z)
    chi2 = ((z - np.matvec(design, coefficients)) ** 2).sum(-1)
    coefficients = np.pad(coefficients * n[0] ** powers, ((0, 0), (0, MAX_DEGREE - degree)))
    limit, limit_se = coefficients[:, 0], np.hypot.reduce(solver[:, 0], axis=-1)

    # The weights are themselves estimates. With few trials that widens the limit's law
    # (Meier's correction) and gives it Student's tails (Satterthwaite's degrees of freedom).
    shares, freedom = (solver[:, 0] / limit_se[:, None]) ** 2, np.maximum(trials - 1, 1)
    leverage = np.vecdot(design, solver.mT)
    widening = 1 + 4 * (shares * (1 - leverage) / freedom).sum(-1)
    t = limit / np.hypot(limit_se * np.sqrt(widening), bias)
    p_value = 2 * stdtr(1 / (shares**2 / freedom).sum(-1), -np.abs(t))

    blank = np.where(np.isnan(limit), np.nan, 0.0)
    dof = blank + (root_weight > 0).sum(-1) - len(powers)
    terms = blank[:, None] + coefficients[:, 1:]
    return LimitFit(limit, limit_se, blank + bias, chi2, dof, p_value, blank + degree, terms)


def _least_squares(n: Floats, root_weight: Floats, powers: Floats) -> tuple[Floats, Floats]:
    """The design (series, size, power) and its pseudo-inverse, NaN where sizes are too few."""
    design = root_weight[..., None] * (n[:, None] / n[0]) ** -powers
    solver = np.linalg.pinv(design)
    solver[(root_weight > 0).sum(-1) < len(powers)] = np.nan
    return design, solver


def fit_rate(n: Floats, gap: Floats, se: Floats, trials: Ints) -> RateFit:
    """The best power law on the largest sizes, with a 95% profile interval; NaN if unidentifiable.

    The gap keeps its sign: a line through log|gap| finds a rate of 1/2 in pure noise.
    """
    root_weight, z = _standardised(gap, se)
    # Smaller sizes carry terms of higher order, which would bias the rate.
    counts = root_weight > 0
    rank = np.cumsum(counts[:, ::-1], axis=-1)[:, ::-1]
    largest = (n * counts).max(-1, keepdims=True)
    used = counts & ((rank <= MIN_SIZES) | (n >= largest / _SPAN))
    root_weight, z = root_weight * used, z * used
    x = n / n[-1]

    def regress(rate: Floats, series: Ints) -> tuple[Floats, Floats]:
        """The amplitude at the largest n, and chi-square."""
        shape = root_weight[series] * x ** -rate[..., None]
        amplitude = np.vecdot(shape, z[series]) / np.vecdot(shape, shape)
        return amplitude, ((z[series] - amplitude[..., None] * shape) ** 2).sum(-1)

    def excess(rate: Floats, series: Ints, level: Floats) -> Floats:
        return regress(rate, series)[1] - level

    series = np.flatnonzero(used.sum(-1) >= MIN_SIZES)
    profile = np.stack([regress(rate, series)[1] for rate in _RATES], axis=-1)
    nearest = profile.argmin(-1).clip(1, len(_RATES) - 2)
    bracket = tuple(_RATES[nearest + step] for step in (-1, 0, 1))
    best = elementwise.find_minimum(excess, bracket, args=(series, 0.0))

    # Where the power law fits worse than noise explains, the interval widens to match.
    misfit = np.maximum(best.f_x / (used[series].sum(-1) - 2), 1)
    freedom = np.where(used, trials - 1, np.inf)[series].min(-1)
    level = best.f_x + misfit * stdtrit(freedom, 0.975) ** 2
    explained = (z[series] ** 2).sum(-1) - best.f_x
    low, high = (
        elementwise.find_root(excess, ends, args=(series, level))
        for ends in ((_RATES[0], best.x), (best.x, _RATES[-1]))
    )
    found = best.success & low.success & high.success
    found &= explained > misfit * stdtrit(freedom, _FALSE_ALARM / 2) ** 2

    amplitude = regress(best.x, series)[0] * n[-1] ** best.x
    fields = np.full((len(RateFit._fields), len(gap)), np.nan)
    fields[:, series[found]] = np.stack(
        [best.x, low.x, high.x, amplitude, n[used[series].argmax(-1)]]
    )[:, found]
    return RateFit(*fields)


def _standardised(gap: Floats, se: Floats) -> tuple[Floats, Floats]:
    """1/se and gap/se, both 0 at a size that does not count."""
    counts = np.isfinite(gap) & np.isfinite(se) & (se > 0)
    root_weight = 1 / np.where(counts, se, np.inf)
    return root_weight, np.where(counts, gap, 0.0) * root_weight
