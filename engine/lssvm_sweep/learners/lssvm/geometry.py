"""What a kernel sees of each pair of samples: their squared distance or their inner product.

Only the distances are held, over p and less tau, which leaves them small. They come from matrix
products of the centred samples. An inner product follows from a distance and two squared lengths:
x'y = (|x|^2 + |y|^2 - |x - y|^2) / 2.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from lssvm_sweep.arrays import Floats
from lssvm_sweep.kernels import Geometry, Kernel, Variation
from lssvm_sweep.learners.lssvm.packed import Packed, diagonal

_ROUNDING = 64
"""A distance below this many roundings of tau is that of two equal samples."""
_PANEL = 1 << 15
"""Kernel entries of one trial that are evaluated together, so that their passes stay in cache."""


class Within(NamedTuple):
    """The pairs within each trial's training set."""

    tau: float
    distances: Floats
    """(trial, n (n + 1) / 2), packed. The diagonal means nothing."""
    least: Floats
    """(trial, 1): the least distance off the diagonal."""
    norms: Floats
    """(trial, n): each centred sample's |x|^2 / p."""
    lengths: Floats | None
    """(trial, n): each sample's own |x|^2 / p, which only inner products need."""

    def of_trial(self, trial: int) -> "Within":
        own = slice(trial, trial + 1)
        lengths = None if self.lengths is None else self.lengths[own]
        return Within(self.tau, self.distances[own], self.least[own], self.norms[own], lengths)

    def inner_products(self) -> Floats:
        """x'y / p, packed like the distances, with |x|^2 / p on the diagonal."""
        assert self.lengths is not None
        products = self.distances / -2
        _add_outer_sums(products, _halves(self.lengths, self.tau, products.dtype))
        products[:, diagonal(self.lengths.shape[1])] = self.lengths
        return products

    def matrices(self, kernels: Sequence[Kernel]) -> Packed:
        """Each kernel's variation in each trial, with 0 on the diagonal of a distance kernel."""
        variations = [kernel.variation(self.tau, self.least) for kernel in kernels]
        arguments = {"distance": self.distances}
        if needs_lengths(kernels):
            arguments["inner"] = self.inner_products()
        entries = np.empty((len(kernels), *self.distances.shape), self.distances.dtype)
        for start in range(0, entries.shape[2], _PANEL):
            panel = slice(start, start + _PANEL)
            for kernel, variation, out in zip(kernels, variations, entries, strict=True):
                variation.write(arguments[kernel.geometry][:, panel], out[:, panel])
        own = diagonal(self.norms.shape[1])
        for kernel, out in zip(kernels, entries, strict=True):
            if kernel.geometry == "distance":
                out[:, own] = 0
        return Packed(entries.reshape(-1, entries.shape[2]))


class Between(NamedTuple):
    """The pairs of one sample from a set of rows with one from a set of columns, in each trial."""

    tau: float
    distances: Floats
    """(trial, row, column)"""
    lengths: tuple[Floats, Floats] | None
    """Of the rows and of the columns, as in `Within`."""

    def panels(
        self, kernels: Sequence[Kernel], variations: Sequence[Variation]
    ) -> Iterator[tuple[int, slice, Floats]]:
        """A kernel's number, some rows, and its variation there, which the next overwrites."""
        trials, m, n = self.distances.shape
        size, with_inner = panel_rows(n, m), needs_lengths(kernels)
        buffer = np.empty((trials, size * n), self.distances.dtype)
        for start in range(0, m, size):
            rows = slice(start, min(start + size, m))
            arguments: dict[Geometry, Floats] = {"distance": self.distances[:, rows]}
            if with_inner:
                arguments["inner"] = self._inner_products(rows)
            values = buffer[:, : (rows.stop - start) * n]
            for k, (kernel, variation) in enumerate(zip(kernels, variations, strict=True)):
                variation.write(arguments[kernel.geometry].reshape(trials, -1), values)
                yield k, rows, values.reshape(trials, -1, n)

    def products(self, kernels: Sequence[Kernel], least: Floats, weights: Floats) -> Floats:
        """(kernel, trial, set, row): each variation times its (kernel, trial, set, column)."""
        variations = [kernel.variation(self.tau, least) for kernel in kernels]
        products = np.empty((*weights.shape[:-1], self.distances.shape[1]))
        for k, rows, values in self.panels(kernels, variations):
            # One product per set: in a product for all, its bits would depend on the others.
            np.matvec(values[:, None], weights[k], products[k, ..., rows])
        return products

    def _inner_products(self, rows: slice) -> Floats:
        assert self.lengths is not None
        products = self.distances[:, rows] / -2
        products += _halves(self.lengths[0][:, rows, None], self.tau, products.dtype)
        products += _halves(self.lengths[1][:, None, :], self.tau, products.dtype)
        return products


def panel_rows(n: int, m: int) -> int:
    """How many of m rows of n columns make one panel."""
    return min(m, max(16, _PANEL // n))


def needs_lengths(kernels: Iterable[Kernel]) -> bool:
    return any(kernel.geometry == "inner" for kernel in kernels)


def from_pieces(
    pieces: Iterable[tuple[Floats, Floats]],
    p: int,
    tau: float,
    dtype: DTypeLike,
    with_lengths: bool,
) -> tuple[Within, Between]:
    """The training and the test pairs of samples that come as (trial, coordinate, sample) pieces.

    The pieces are altered.
    """
    syrk, gemm = get_blas_funcs(("syrk", "gemm"), dtype=dtype)
    for i, (train, test) in enumerate(pieces):
        if i == 0:
            (trials, _, n), m = train.shape, test.shape[2]
            gram, cross = np.empty((trials, n, n), dtype), np.empty((trials, m, n), dtype)
            test_norms, test_lengths = np.zeros((2, trials, m))
            lengths = np.zeros((trials, n))
        if with_lengths:
            lengths += np.einsum("tij,tij->tj", train, train)
            test_lengths += np.einsum("tij,tij->tj", test, test)
        # Centred, and only then rounded, the samples may lie anywhere.
        centre = train @ np.full((n, 1), 1 / n)
        train, test = (
            np.subtract(x, centre, out=x).astype(dtype, copy=False) for x in (train, test)
        )
        test_norms += np.einsum("tij,tij->tj", test, test)
        keep = float(i > 0)
        for x, z, xx, zx in zip(train.mT, test.mT, gram.mT, cross.mT, strict=True):
            syrk(-2 / p, x, keep, xx, lower=1, overwrite_c=True)
            gemm(-2 / p, x, z, keep, zx, trans_b=1, overwrite_c=True)
    del train, test, x, z  # They hold the last piece.
    training = within(gram, tau, lengths / p if with_lengths else None)
    to_distances(cross, (test_norms / p).astype(dtype), training.norms, tau)
    return training, Between(tau, cross, (test_lengths / p, lengths / p) if with_lengths else None)


def within(gram: Floats, tau: float, lengths: Floats | None) -> Within:
    """`gram` (trial, n, n) is -2 X X' / p for centred X. Only its upper triangle is read."""
    norms = gram.diagonal(axis1=1, axis2=2) / -2
    pack = get_lapack_funcs("trttp", dtype=gram.dtype)
    triangles = [pack(matrix.T, uplo="L")[0] for matrix in gram]
    # A large trial comes alone, and is not copied.
    distances = np.stack(triangles) if len(triangles) > 1 else triangles[0][None]
    _add_outer_sums(distances, norms - tau / 2)
    own = diagonal(gram.shape[1])
    distances[:, own] = np.inf
    least = _settle_zeros(distances, tau)
    distances[:, own] = 0
    return Within(tau, distances, least, norms, lengths)


def to_distances(cross: Floats, row_norms: Floats, column_norms: Floats, tau: float) -> None:
    """Turn `cross` (trial, row, column), which is -2 x'y / p for centred x and y, in place."""
    cross += (column_norms - tau / 2)[:, None, :]
    cross += (row_norms - tau / 2)[:, :, None]
    _settle_zeros(cross.reshape(len(cross), -1), tau)


def _halves(lengths: Floats, tau: float, dtype: np.dtype) -> Floats:
    """Each sample's part in turning -1/2 of a held distance into an inner product."""
    return (lengths / 2 - tau / 4).astype(dtype, copy=False)


def _add_outer_sums(packed: Floats, terms: Floats) -> None:
    """Add terms i and j to each trial's entry ij, in place."""
    spr2, n = get_blas_funcs("spr2", dtype=packed.dtype), terms.shape[1]
    ones = np.ones(n, packed.dtype)
    for entries, own_terms in zip(packed, terms, strict=True):
        spr2(n, 1.0, own_terms, ones, entries, lower=1, overwrite_ap=True)


def _settle_zeros(u: Floats, tau: float) -> Floats:
    """Make exactly 0, in place, the distances that are within rounding of it or below it.

    A kernel such as Laplace's is infinitely steep there. Returns each trial's least, (trial, 1).
    """
    zero = -tau * (1 - _ROUNDING * float(np.finfo(u.dtype).eps))
    least = u.min(axis=1, keepdims=True)
    if (least < zero).any():
        u[u < zero] = -tau
        least[least < zero] = -tau
    return least
