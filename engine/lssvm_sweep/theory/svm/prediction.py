"""The three kinds of SVM, each put in the form of the equations, and where each holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from lssvm_sweep.arrays import Bools, Floats
from lssvm_sweep.data.gaussian import GaussianMixture
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.asymptotic import SIGNS
from lssvm_sweep.theory.refined.pair import MAX_ORDER, Pair, SharedEigenbasis, order, pair_of
from lssvm_sweep.theory.refined.reasons import NOT_FINITE, TOO_LARGE
from lssvm_sweep.theory.refined.resolvent import Resolvent
from lssvm_sweep.theory.refined.shells import gamma_rule
from lssvm_sweep.theory.svm import reasons
from lssvm_sweep.theory.svm.equations import Groups, State, intercept_noise, solve

_SHELLS = 5
"""The shells in a class, and the distances between two shells over which f is averaged."""
_MAX_LOG_RATIO = 11
"""A class with no free multiplier has no weight in Q, and the solver's differences need digits."""
_SAME = 1e-6
"""Variances that differ by less, in proportion, are equal."""

# Where simulation showed the prediction to break down; docs/svm-theory.md has the gaps there.
_MAX_SPREAD = 2
_MIN_SPIKE = 1.25
_MAX_MIXING = 0.01
_MAX_REMAINDER = 0.5
_SIZE_PER_SPIKE, _SIZE_PER_NOISE_COMPONENT = 10, 50
_MAX_SIZE = 2000
"""In the two limits above, min(n, p) counts for no more than this."""


class NoPredictionError(Exception):
    """The theory does not hold here. The message is the reason."""


@dataclass(frozen=True)
class Decisions:
    """The decision function g over test points and training sets. Each field is (cls,)."""

    error: Floats
    mean: Floats
    var: Floats
    support: Floats
    """The share of the training samples that are support vectors."""

    @classmethod
    def of(cls, state: State, m: Floats, sigma2: Floats) -> Self:
        """From the mean and variance (k,) of a test point's margin at the average intercept."""
        s, members = state.groups.s, state.groups.members
        shares, (shift, noise) = members / members.sum(0), intercept_noise(state)
        m, V = m + s * shift, sigma2 + noise
        if not np.isfinite([m, V]).all():
            raise NoPredictionError(reasons.UNSOLVED)
        mean = (s * m) @ shares
        return cls(
            error=ndtr(-m / np.sqrt(V)) @ shares,
            mean=mean,
            var=(V + (s * m - mean[state.groups.cls]) ** 2) @ shares,
            support=ndtr(state.u - s * shift / state.sigma) @ shares,
        )


@dataclass(frozen=True, eq=False)
class SvmTheory:
    """The predictions at one point, which share the work on its covariances.

    Each raises NoPredictionError where the theory does not hold.
    """

    model: GaussianMixture
    sizes: Floats
    """(cls,): n_a"""

    @np.errstate(all="ignore")
    def linear(self, C: float) -> Decisions:
        state = _solved(_linear_groups(self._resolvent, self.sizes), C)
        return Decisions.of(state, state.m, state.sigma**2)

    @np.errstate(all="ignore")
    def with_kernel(self, C: float, kernel: Kernel) -> Decisions:
        groups = self._shells(kernel)
        if not (self._pair.dimensions(2) >= np.sqrt(2 * self.sizes.sum())).all():
            raise NoPredictionError(reasons.FEW_DIMENSIONS)
        state = _solved(groups, C)
        free = groups.counts @ state.alpha.P
        if free < 1 and state.sigma.max() > _MAX_SPREAD * state.sigma.min():
            raise NoPredictionError(reasons.SATURATED)
        return Decisions.of(state, state.m, state.sigma**2)

    @np.errstate(all="ignore")
    def behind_pca(self, C: float, rank: int, centre: bool) -> Decisions:
        """The linear SVM on principal components, which are larger in training than in testing."""
        n, p = self.sizes.sum(), self.model.p
        c, rho, size = self.sizes / n, p / n, int(min(n, p, _MAX_SIZE))
        most_noise = max(size // _SIZE_PER_NOISE_COMPONENT, 1)
        unit, variances, d = self._spikes(max(size // _SIZE_PER_SPIKE, 1), most_noise)
        if not centre and np.square(c @ self.model.means).sum() > _SAME * unit:
            raise NoPredictionError(reasons.OFF_CENTRE)
        eigenvalues, U = np.linalg.eigh(np.diag(variances) + c.prod() * np.outer(d, d))
        if rank - (eigenvalues > 1 + np.sqrt(rho)).sum() > most_noise:
            raise NoPredictionError(reasons.NOISE_KEPT.format(limit=most_noise))
        _check_cut(eigenvalues, np.abs(d @ U) > _SAME * np.linalg.norm(d), rank, n, rho)

        t, U = np.maximum(eigenvalues[-rank:] - 1, np.sqrt(rho)), U[:, -rank:]
        found = U * np.sqrt(np.maximum(1 - rho / t**2, 0) / (1 + rho / t))
        d_test, C_test = d @ found, np.eye(rank) + found.T * (variances - 1) @ found
        d_train = (1 + rho / t) * d_test
        S = np.diag((1 + t) * (1 + rho / t)) - c.prod() * np.outer(d_train, d_train)

        spread, basis = np.linalg.eigh(S)
        spectrum = SharedEigenbasis(np.stack([spread] * 2), np.ones(rank), (d_train @ basis) ** 2)
        state = _solved(_linear_groups(Resolvent(Pair(spectrum), rank), self.sizes), C * unit)
        Q = np.linalg.inv(np.eye(rank) + state.weights.sum() * S)
        normal = state.z * (Q @ d_train)
        m = state.m + (1 - c) * (normal @ (d_test - d_train))
        sigma2 = normal @ C_test @ normal + self.sizes @ state.alpha.B * np.vdot(C_test, Q @ S @ Q)
        return Decisions.of(state, m, np.full(2, sigma2))

    @cached_property
    def _pair(self) -> Pair:
        if (size := order(self.model)) > MAX_ORDER:
            raise NoPredictionError(TOO_LARGE.format(order=size, limit=MAX_ORDER))
        return pair_of(self.model)

    @cached_property
    def _resolvent(self) -> Resolvent:
        return Resolvent(self._pair, self.model.p, _MAX_LOG_RATIO)

    def _shells(self, kernel: Kernel) -> Groups:
        """Each class cut into shells of squared distance from the midpoint of the two means."""
        traces, p = self.model.traces, self.model.p
        w, d2, a = traces.mean_spread, traces.mean_distance, np.arange(2).repeat(_SHELLS)
        M, Y = traces.trace + d2 / 4, 2 * np.diag(traces.product) + w
        r, shares = map(np.ravel, gamma_rule(np.nan_to_num(Y / M / M, posinf=0), _SHELLS))

        norm, inner = r * M[a], traces.product + np.add.outer(w, w) / 4 + d2 * d2 / 16
        x, y = np.add.outer(norm, norm) / p, 2 / p * np.sqrt(np.outer(r, r) * inner[a][:, a])
        Z, weights = hermegauss(_SHELLS)
        weights /= weights.sum()
        tau = traces.tau(self.sizes[0] / self.sizes.sum())
        K, peak = kernel(np.maximum(x[..., None] + y[..., None] * Z, 0), tau), kernel(0 * Z, tau)[0]
        if not np.isfinite(np.append(K, peak)).all():
            raise NoPredictionError(NOT_FINITE)

        F = K @ weights
        deviation = K - F[..., None]
        slope = deviation @ (weights * Z)
        kappa = -2 * np.diag(slope / y) / p
        L = peak - np.diag(F) - kappa * norm
        # L is 0 but for rounding where f is a straight line.
        if not ((kappa > 0) & (-_SAME * kappa * norm < L)).all():
            raise NoPredictionError(reasons.NOT_DEFINITE)
        counts, N = self.sizes[a] * shares, (deviation - slope[..., None] * Z) ** 2 @ weights
        if not counts @ N @ counts < _MAX_REMAINDER * (counts @ slope**2 @ counts):
            raise NoPredictionError(reasons.NARROW)
        along = 1 / 2 + (r - 1) * (M * w / Y)[a] / (d2 or 1)
        return Groups(
            resolvent=self._resolvent,
            cls=a,
            counts=counts,
            stretch=kappa * r,
            h=SIGNS[a] * np.sqrt(kappa) * along,
            e=1 - (w / Y)[a],
            L=np.maximum(L, 0),
            F=F - F.mean(),
            N=N,
        )

    def _spikes(self, limit: int, spare: int) -> tuple[float, Floats, Floats]:
        """The commonest variance and, in that unit, the variances and d in a basis of few axes.

        The axes are the spikes, the rest of d, and `spare` more.
        """
        (first, second), spectrum = self._pair.spectrum.variances, self._pair.spectrum
        refusal = NoPredictionError(reasons.NOT_SPIKED.format(limit=limit))
        if self._pair.matrices or not np.allclose(first, second, _SAME, _SAME * first.min()):
            raise refusal
        ascending = np.argsort(first)
        median = np.searchsorted(spectrum.count[ascending].cumsum(), self.model.p / 2)
        unit = first[ascending[median]]
        spiked = np.abs(first - unit) > _SAME * unit
        counts = spectrum.count[spiked]
        if unit <= 0 or counts.sum() > limit or (counts % 1).any():
            raise refusal
        variances = np.append(first[spiked].repeat(counts.astype(int)) / unit, np.ones(1 + spare))
        energy = np.zeros(len(variances))
        firsts = np.append(0, counts.cumsum()).astype(int)
        energy[firsts] = np.append(spectrum.energy[spiked], spectrum.energy[~spiked].sum())
        return float(unit), variances, np.sqrt(np.maximum(energy, 0) / unit)


def _check_cut(eigenvalues: Floats, has_signal: Bools, rank: int, n: float, rho: float) -> None:
    """Refuse unless PCA reliably keeps, or reliably drops, each direction that holds signal."""
    kept, dropped = eigenvalues[-rank:, None], eigenvalues[:-rank]
    if (has_signal[-rank:, None] & (kept < 1 + _MIN_SPIKE * np.sqrt(rho))).any():
        raise NoPredictionError(reasons.WEAK_SPIKE)
    # The squared angle by which two sample eigenvectors turn into each other.
    mixing = kept * dropped / (n * (kept - dropped) ** 2)
    matters = (has_signal[-rank:, None] | has_signal[:-rank]) & (dropped > 1 + _SAME)
    if (mixing[matters] > _MAX_MIXING).any():
        raise NoPredictionError(reasons.CLOSE_SPIKES)


def _linear_groups(resolvent: Resolvent, sizes: Floats) -> Groups:
    """Each class is one group, and the kernel is its own linear term."""
    ones, zeros = np.ones(2), np.zeros((2, 2))
    return Groups(resolvent, np.arange(2), sizes, ones, SIGNS / 2, ones, zeros[0], zeros, zeros)


def _solved(groups: Groups, C: float) -> State:
    if np.isinf(C):
        raise NoPredictionError(reasons.HARD_MARGIN)
    if (state := solve(groups, C)) is None:
        raise NoPredictionError(reasons.UNSOLVED)
    return state
