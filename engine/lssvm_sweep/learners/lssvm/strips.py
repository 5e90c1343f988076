"""The distances of one trial, cut into strips that different workers can hold.

A strip owns a range of the training samples. It holds their distances to each other, to all earlier
training samples and to the test samples, so every pair is in one strip. Kernel entries are never
held: each product evaluates them afresh.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import attrgetter, methodcaller
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import get_blas_funcs

from lssvm_sweep.arrays import Bools, Floats
from lssvm_sweep.kernels import Kernel
from lssvm_sweep.learners.lssvm.geometry import Between, to_distances

MOST_STEPS = 500
"""Of Lanczos. Each keeps two vectors for every kernel, and there is no direct solver to turn to."""
_BAND = 256
"""Enough samples for a matrix product to run at full speed."""

T = TypeVar("T")


def cut(n: int, tests: int, count: int) -> list[range]:
    """The samples that each of up to `count` strips owns, so that they hold about as many pairs."""
    # The first b samples have b^2 / 2 + b tests pairs.
    pairs = n * n / 2 + n * tests
    ends = (round(math.sqrt(tests**2 + 2 * pairs * i / count) - tests) for i in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(ends) if start < stop]


def entries(own: range, tests: int) -> int:
    """How many distances a strip holds."""
    return sum(len(band) * (tests + band.stop) for band in _bands(own))


def _bands(own: range) -> list[range]:
    return [own[start : start + _BAND] for start in range(0, len(own), _BAND)]


class _Band(NamedTuple):
    """A few of a strip's own samples, as the columns of two sets of pairs."""

    own: range
    train: Between
    """Its rows are the training samples up to the last of its own."""
    test: Between


@dataclass(frozen=True, eq=False)
class Strip:
    bands: Sequence[_Band]
    least: Floats
    """(1, 1): its least distance between two training samples."""

    @classmethod
    def from_pieces(
        cls,
        pieces: Iterable[tuple[Floats, Floats]],
        own: range,
        p: int,
        tau: float,
        precision: str,
        with_lengths: bool,
    ) -> Self:
        """As `geometry.from_pieces`, for one trial, of which it keeps what concerns `own`."""
        products, norms, lengths = _products(pieces, own, p, precision, with_lengths)
        tests, bands, leasts = len(norms) - own.stop, [], []
        for band, u in zip(_bands(own), products, strict=True):
            columns = slice(tests + band.start, tests + band.stop)
            to_distances(u[None], norms[None, : len(u)], norms[None, columns], tau)
            np.fill_diagonal(u[columns], np.inf)
            leasts.append(u[tests:].min())
            np.fill_diagonal(u[columns], -tau)
            train, test = (
                Between(tau, u[None, rows], (lengths[None, rows], lengths[None, columns]))
                for rows in (slice(tests, len(u)), slice(tests))
            )
            bands.append(_Band(band, train, test))
        return cls(bands, np.min(leasts).reshape(1, 1))

    def __sizeof__(self) -> int:
        return sum(band.train.distances.nbytes + band.test.distances.nbytes for band in self.bands)

    def times(self, kernels: Sequence[Kernel], least: Floats, vectors: Floats) -> Floats:
        """Its part of each matrix times its vector. Both end with the strip's own samples."""
        variations = [kernel.variation(self.bands[0].train.tau, least) for kernel in kernels]
        products = np.zeros(vectors.shape)
        for own, train, _ in self.bands:
            columns = slice(own.start, own.stop)
            for k, rows, (values,) in train.panels(kernels, variations):
                # A pair with an earlier sample is held once, but is in the matrix twice.
                earlier = values[: max(own.start - rows.start, 0)]
                if len(earlier) < len(values) and kernels[k].geometry == "distance":
                    np.fill_diagonal(values[len(earlier) :, max(rows.start - own.start, 0) :], 0)
                products[k, rows] += values @ vectors[k, columns]
                products[k, columns] += vectors[k, rows][: len(earlier)] @ earlier
        return products

    def products(self, kernels: Sequence[Kernel], least: Floats, weights: Floats) -> Floats:
        """Its part of `Between.products` for the test set, from the weights of its own samples."""
        first, total = self.bands[0].own.start, np.zeros(())
        for own, _, test in self.bands:
            columns = slice(own.start - first, own.stop - first)
            total = total + test.products(kernels, least, weights[..., columns])
        return total


def _products(
    pieces: Iterable[tuple[Floats, Floats]], own: range, p: int, precision: str, with_lengths: bool
) -> tuple[list[Floats], Floats, Floats]:
    """Each band's -2 x'y / p of centred samples, and their norms and lengths, as in `Within`.

    All run over the test samples, and then the training samples as far as they are needed.
    """
    gemm, bands = get_blas_funcs("gemm", dtype=precision), _bands(own)
    for i, ((train,), (test,)) in enumerate(pieces):
        (width, n), tests = train.shape, test.shape[1]
        if i == 0:
            # One large array, which the system takes back as soon as the strip is dropped.
            ends = np.cumsum([len(band) * (tests + band.stop) for band in bands])
            parts = np.split(np.empty(ends[-1], precision), ends[:-1])
            products = [u.reshape(-1, len(band)) for u, band in zip(parts, bands, strict=True)]
            norms, lengths = np.zeros((2, tests + own.stop))
            buffer = np.empty(len(norms) * width, precision)
        centre = train @ np.full(n, 1 / n)
        samples = buffer[: len(norms) * width].reshape(-1, width)
        for x, rows in (test, slice(tests)), (train[:, : own.stop], slice(tests, None)):
            np.subtract(x.T, centre, out=samples[rows], casting="same_kind")
            if with_lengths:
                lengths[rows] += np.einsum("ij,ij->j", x, x)
        norms += np.vecdot(samples, samples)
        for band, u in zip(bands, products, strict=True):
            columns, others = samples[tests + band.start : len(u)], samples[: len(u)]
            gemm(-2 / p, columns.T, others.T, float(i > 0), u.T, trans_a=1, overwrite_c=True)
    return products, (norms / p).astype(precision), lengths / p


class Holders(Protocol):
    """Whatever holds the strips of one trial."""

    @property
    def cut(self) -> Sequence[range]: ...

    def each(self, questions: Sequence[Callable[[Strip], T]]) -> list[T]:
        """Each strip's answer to its own question, in order."""


class Strips:
    """The training and the test pairs of a trial, for `Machines`, from wherever they are held.

    Sums are taken in the order of the strips, so their bits depend on the cut alone.
    """

    def __init__(self, holders: Holders, tau: float) -> None:
        self.holders, self.tau = holders, tau
        self.least = np.min(holders.each([attrgetter("least")] * len(holders.cut)), axis=0)

    def matrices(self, kernels: Sequence[Kernel]) -> "_StripMatrices":
        return _StripMatrices(self, kernels)

    def products(self, kernels: Sequence[Kernel], least: Floats, weights: Floats) -> Floats:
        ask = partial(methodcaller, "products", kernels, least)
        questions = [ask(weights[..., own.start : own.stop]) for own in self.holders.cut]
        return np.sum(self.holders.each(questions), axis=0)


class _StripMatrices:
    def __init__(self, strips: Strips, kernels: Sequence[Kernel]) -> None:
        self._holders, self._least, self._kernels = strips.holders, strips.least, kernels
        self.n, self.precision = strips.holders.cut[-1].stop, strips.least.dtype.name
        self.step_limit = min(self.n - 1, MOST_STEPS)

    def times(self, vectors: Floats, wanted: Bools | None = None) -> Floats:
        chosen = np.arange(len(vectors)) if wanted is None else np.flatnonzero(wanted)
        kernels, rounded = (
            [self._kernels[k] for k in chosen.tolist()],
            vectors[chosen].astype(self.precision),
        )
        ask = partial(methodcaller, "times", kernels, self._least)
        products = np.zeros(vectors.shape)
        for part in self._holders.each([ask(rounded[:, : own.stop]) for own in self._holders.cut]):
            products[chosen, : part.shape[1]] += part
        return products
