"""Fits of a signed gap along n: its limit, and the rate at which it vanishes.

Each takes `n` (size), ascending, and `gap`, `se` and `trials` (series, size). A size counts where
its gap is finite and its se positive. Each field of a result is (series).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import elementwise
from scipy.special import stdtr, stdtrit

from lssvm_sweep.arrays import Floats, Ints

MIN_SIZES = 3

_POWERS = np.array([0, 0.5, 1])
_RATES = np.linspace(-2, 4, 121)
"""A rate whose interval leaves this range is not identifiable."""
_SPAN = 4
"""The rate is fitted on the sizes within this factor of the largest, and on at least MIN_SIZES."""
_FALSE_ALARM = 1e-4
"""The chance that noise alone passes for a gap, at any one rate."""


class LimitFit(NamedTuple):
    """gap = limit + fit_a/sqrt(n) + fit_b/n"""

    limit: Floats
    limit_se: Floats
    limit_bias: Floats
    """The share of `limit` that the terms left out of the fit are expected to cause."""
    chi2: Floats
    dof: Floats
    p_value: Floats
    """Of limit = 0."""
    fit_a: Floats
    fit_b: Floats


class RateFit(NamedTuple):
    """gap = fit_amplitude n^-rate, for n >= fit_from"""

    rate: Floats
    rate_low: Floats
    rate_high: Floats
    fit_amplitude: Floats
    fit_from: Floats


def fit_limit(n: Floats, gap: Floats, se: Floats, trials: Ints, forecast: Floats) -> LimitFit:
    """Weighted least squares; NaN with fewer than MIN_SIZES sizes.

    `forecast` (series, size) is a noise-free curve with the shape of the gap, or NaN.
    """
    root_weight, z = _standardised(gap, se)
    design, solver = _least_squares(n, root_weight, _POWERS)
    coefficients = np.matvec(solver, z)
    chi2 = ((z - np.matvec(design, coefficients)) ** 2).sum(-1)
    limit, a, b = (coefficients * n[0] ** _POWERS).T
    limit_se = np.hypot.reduce(solver[:, 0], axis=-1)
    dof = np.where(np.isnan(limit), np.nan, (root_weight > 0).sum(-1) - len(_POWERS))
    bias = np.where(np.isnan(limit), np.nan, _truncation(n, forecast, se))

    # The weights are themselves estimates. With few trials that widens the limit's law
    # (Meier's correction) and gives it Student's tails (Satterthwaite's degrees of freedom).
    shares, freedom = (solver[:, 0] / limit_se[:, None]) ** 2, np.maximum(trials - 1, 1)
    leverage = np.vecdot(design, solver.mT)
    widening = 1 + 4 * (shares * (1 - leverage) / freedom).sum(-1)
    t = limit / np.hypot(limit_se * np.sqrt(widening), bias)
    p_value = 2 * stdtr(1 / (shares**2 / freedom).sum(-1), -np.abs(t))
    return LimitFit(limit, limit_se, bias, chi2, dof, p_value, a, b)


def _truncation(n: Floats, forecast: Floats, se: Floats) -> Floats:
    """How far a term in n^(-3/2) moves the limit of the forecast; 0 where that cannot be told.

    More trials do not shrink this error, so a test that ignored it would in the end reject
    any theory. The gaps themselves are too noisy to show it before it matters.
    """
    root_weight, z = _standardised(forecast, se)
    short, long = (
        np.vecdot(_least_squares(n, root_weight, powers)[1][:, 0], z)
        for powers in (_POWERS, np.append(_POWERS, 1.5))
    )
    return np.nan_to_num(short - long)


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
