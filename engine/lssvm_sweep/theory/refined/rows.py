"""Any kernel's moments over real data, from the kernel matrix of the rows themselves."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.theory.refined.kernel_moments import CLASSES, KernelMoments
from lssvm_sweep.theory.refined.shape import histogram

MIN_ROWS = 4
MAX_BATCH = 1200
"""The most rows of one class in one kernel matrix. A larger class is dealt into batches."""
_MAX_BATCHES = 16
_NOISY_SAMPLES = 4000
"""Per class: noise is drawn again until there are this many, within `_MAX_BATCHES`."""

_BLOCKS = ((0, 0), (0, 1), (1, 1))
_Blocks = dict[tuple[int, int], Floats]


@dataclass(frozen=True)
class RowMoments:
    whole: KernelMoments
    of_rows: KernelMoments
    """Of the kernel averaged over the noise: the part that is drawn without replacement."""
    margin_var: Floats
    """(kernel, cls). A sample's margin is its mean kernel with class 2 less that with class 1."""
    margin_histogram: Floats
    """(kernel, cls, point)"""


def row_moments(model: Empirical, kernels: Sequence[Kernel], tau: float) -> RowMoments:
    """Unbiased estimates, averaged over the batches."""
    m, zeta, eta, row_zeta, row_eta, *margins = _average(
        map(np.array, zip(*(_estimates(kernel, copies, tau) for kernel in kernels), strict=True))
        for copies in _distances(model)
    )
    return RowMoments(KernelMoments(m, zeta, eta), KernelMoments(m, row_zeta, row_eta), *margins)


def _average(records: Iterable[Iterable[Floats]]) -> list[Floats]:
    """Field by field, holding one record at a time."""
    averages: list[Any] = []
    for count, record in enumerate(records):
        fields = zip_longest(averages, record, fillvalue=0)
        averages = [old + (new - old) / (count + 1) for old, new in fields]
    return averages


def _distances(model: Empirical) -> Iterator[list[_Blocks]]:
    """Each batch's squared distances over p: once, or under two independent draws of the noise."""
    generator = np.random.Generator(np.random.SFC64(0))
    sizes = [len(rows) for rows in model.rows]
    hands = [_power_of_two(size / MAX_BATCH) for size in sizes]
    dealt = [
        generator.permutation(size)[: size - size % count].reshape(count, -1)
        for size, count in zip(sizes, hands, strict=True)
    ]
    draws = _power_of_two(_NOISY_SAMPLES / 2 / min(sizes)) if model.noise_variance else 1
    for i in range(min(max(*hands, draws), _MAX_BATCHES)):
        batch = [rows[hand[i % len(hand)]] for rows, hand in zip(model.rows, dealt, strict=True)]
        centre = np.vstack(batch).mean(axis=0)
        batch = [model.scale * (rows - centre) for rows in batch]
        if sd := math.sqrt(model.noise_variance):
            yield [_between([generator.normal(rows, sd) for rows in batch]) for _ in range(2)]
        else:
            yield [_between(batch)]


def _power_of_two(least: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(least)))


def _between(samples: list[Floats]) -> _Blocks:
    norms, p = [np.vecdot(x, x) for x in samples], samples[0].shape[1]
    return {
        (b, c): np.maximum(norms[b][:, None] + norms[c] - 2 * (samples[b] @ samples[c].T), 0) / p
        for b, c in _BLOCKS
    }


@dataclass(frozen=True)
class _Effects:
    """A two-way layout: k(x_i, x_j) = m_bc + g_bc(i) + g_cb(j) + residual, for i != j."""

    m: Floats
    """(b, c)"""
    g: list[Floats]
    """(c, sample) per class b"""
    centred: _Blocks
    """k - m, and 0 where i = j"""

    @classmethod
    def of(cls, kernel: Kernel, distances: _Blocks, tau: float) -> "_Effects":
        m, sums, centred = np.empty((2, 2)), {}, {}
        for (b, c), x in distances.items():
            k = centred[b, c] = np.array(kernel(x, tau))
            itself = np.diag_indices(len(k) if b == c else 0)
            k[itself] = 0
            m[b, c] = m[c, b] = k.sum() / (k.size - len(itself[0]))
            k -= m[b, c]
            k[itself] = 0
            sums[c, b], sums[b, c] = k.sum(axis=0), k.sum(axis=1)
        spare = _spare([len(sums[b, b]) for b in CLASSES])
        g = [np.stack([sums[b, c] / spare[b, c] for c in CLASSES]) for b in CLASSES]
        return cls(m, g, centred)


def _spare(sizes: Sequence[int]) -> Floats:
    """(b, c): the sum of k - m over class c, for a row of class b, is this many times its g."""
    return np.array(sizes) - 2 * np.eye(2)


def _covariances(first: _Effects, second: _Effects) -> tuple[Floats, Floats]:
    """zeta and eta by analysis of variance, between two kernel matrices of the same rows."""
    sizes = np.array([g.shape[1] for g in first.g])
    spare = _spare(list(sizes))
    products = np.stack([g @ h.T + h @ g.T for g, h in zip(first.g, second.g, strict=True)]) / 2
    explained = spare * np.diagonal(products, axis1=1, axis2=2)
    total = np.empty((2, 2))
    for b, c in _BLOCKS:
        total[b, c] = total[c, b] = np.vdot(first.centred[b, c], second.centred[b, c])
    eta = (total - explained - explained.T) / (np.outer(sizes - 1, sizes - 1) - np.diag(sizes + 1))
    return products / (sizes - 1)[:, None, None] - (eta / spare)[..., None] * np.eye(2), eta


def _estimates(kernel: Kernel, copies: list[_Blocks], tau: float) -> list[Floats]:
    """One kernel's entry in each field of `RowMoments`, from one batch."""
    layouts = [_Effects.of(kernel, distances, tau) for distances in copies]
    of_rows = _covariances(layouts[0], layouts[-1])

    def of_one(layout: _Effects) -> tuple[Floats, ...]:
        margins = [g[1] - g[0] for g in layout.g]
        variances = np.array([values.var() for values in margins])
        histograms = np.array([histogram(values) for values in margins])
        return layout.m, *_covariances(layout, layout), *of_rows, variances, histograms

    return _average(map(of_one, layouts))
