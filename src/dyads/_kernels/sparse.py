"""Products with a compressed sparse matrix, by rows (CSR) or by columns (CSC).

A block of eight float64 vectors is stored so that each of its rows is one cache line, and every
stored number costs one multiply-add on such a line. The kernels compute the formula of ``dense``.
Indices must be in range, and none may repeat within a line.
"""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, frozen
from dyads._kernels.jit import kernel, step
from dyads._kernels.threads import run_each, split, threads_for

Array = NDArray[Any]

WIDTH = 8
_LANES = (0,) * WIDTH
_FOUR = (0, 1, 2, 3)
_STREAM_AHEAD = 512  # stored numbers between a prefetch and their use
_TILE_ROWS = (
    1 << 16
)  # 4 MB of block rows; shorter tiles cut the columns into runs too short to stream
_CACHED_ROWS = 1 << 16  # past this many, block rows come from far away and are prefetched
_ROWS_AHEAD = 32
_ENTRIES_PER_VISIT = 32


@step
def _at(array: Array, p: int) -> Any:
    return np.intp(array[np.uintp(p)])  # unsigned, to skip the test for a negative index


@step
def _four_rows(indices: Array, p: int, base: int) -> Any:
    rows = (_at(indices, p), _at(indices, p + 1), _at(indices, p + 2), _at(indices, p + 3))
    return simd.moved(
        (rows[0] * WIDTH, rows[1] * WIDTH, rows[2] * WIDTH, rows[3] * WIDTH), -base * WIDTH
    )


@step
def _gather(indices: Array, values: Array, p: int, end: int, B: Array, base: int) -> Any:
    """The sum of values[q] * B[indices[q] - base] over p <= q < end."""
    totals = simd.zeros(B, _LANES, _FOUR)
    while p + 4 <= end:
        simd.prefetch(values, p + _STREAM_AHEAD)
        simd.prefetch(indices, p + _STREAM_AHEAD)
        rows = simd.load(B, _four_rows(indices, p, base), totals, None)
        totals = simd.multiply_add(simd.splat(values, simd.moved(_FOUR, p), totals), rows, totals)
        p += 4
    total = simd.fold(totals)
    for q in range(p, end):
        row = simd.load(B, (_at(indices, q) - base) * WIDTH, total, None)
        total = simd.multiply_add(simd.splat(values, q, total), row, total)
    return total


@step
def _scatter(indices: Array, values: Array, p: int, end: int, B: Array, base: int, w: Any) -> None:
    """B[indices[q] - base] += values[q] * w over p <= q < end."""
    while p + 4 <= end:
        simd.prefetch(values, p + _STREAM_AHEAD)
        simd.prefetch(indices, p + _STREAM_AHEAD)
        # Four loads before any store: the processor need not guess whether they collide.
        at = _four_rows(indices, p, base)
        weights = simd.splat(values, simd.moved(_FOUR, p), w)
        simd.store(B, at, simd.multiply_add(weights, w, simd.load(B, at, w, None)))
        p += 4
    for q in range(p, end):
        row = (_at(indices, q) - base) * WIDTH
        simd.store(
            B, row, simd.multiply_add(simd.splat(values, q, w), w, simd.load(B, row, w, None))
        )


@step
def _turn(w: Any, i: int, forward: bool, terms: Any, W: Array, column: int, totals: Array) -> Any:
    """Finish row i of W from the plain product w, and return what it multiplies row i of A by."""
    scale, left, offset = terms
    at = i * W.shape[1] + column
    valid = W.shape[1] - column
    if forward:
        if len(left):
            w = simd.subtract(
                w, simd.multiply(simd.splat(left, i, w), simd.load(offset, 0, w, None))
            )
        if len(scale):
            w = simd.multiply(w, simd.splat(scale, i, w))
        if W.size:
            simd.store_some(W, at, w, valid)
    else:
        w = simd.load(W, at, w, valid)
    if len(scale):
        w = simd.multiply(w, simd.splat(scale, i, w))
    if len(left):
        total = simd.multiply_add(simd.splat(left, i, w), w, simd.load(totals, 0, w, None))
        simd.store(totals, 0, total)
    return w


@kernel
def _sweep_rows(source: Any, first: int, last: int, terms: Any, blocks: Any, column: int) -> None:
    """CSR: each row is multiplied by X, then scattered into Z."""
    starts, indices, values = source
    X, W, Z, totals = blocks
    distant = max(len(X), len(Z)) > _CACHED_ROWS
    for i in range(first, last):
        p, end = _at(starts, i), _at(starts, i + 1)
        if distant and end - p < 8 * _ROWS_AHEAD:
            for q in range(p + _ROWS_AHEAD, min(end + _ROWS_AHEAD, len(indices))):
                if X.size:
                    simd.prefetch(X, _at(indices, q) * WIDTH)
                if Z.size:
                    simd.prefetch(Z, _at(indices, q) * WIDTH)
        w = _gather(indices, values, p, end if X.size else p, X, 0)
        w = _turn(w, i, X.size > 0, terms, W, column, totals)
        if Z.size:
            _scatter(indices, values, p, end, Z, 0, w)


@step
def _search(indices: Array, low: int, high: int, row: int) -> int:
    """The first place from `low` on whose index is at least `row`, or `high`."""
    if low < high and _at(indices, high - 1) < row:
        return high
    while low < high:
        middle = (low + high) >> 1
        if _at(indices, middle) < row:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _find_cuts(starts: Array, indices: Array, rows: Array, cuts: Array) -> None:
    """cuts[t, j] is where column j reaches rows[t]."""
    for j in range(cuts.shape[1]):
        p = _at(starts, j)
        for t in range(len(rows)):
            p = _search(indices, p, _at(starts, j + 1), rows[t])
            cuts[t, j] = p


@kernel
def _sweep_columns(
    source: Any, first: int, last: int, terms: Any, blocks: Any, column: int, T: Array
) -> None:
    """CSC: the entries of a tile of rows are scattered into T, then gathered from it."""
    begins, ends, indices, values = source
    X, W, Z, totals = blocks
    zero = simd.zeros(T, _LANES, (0,))
    n = len(begins)
    if X.size:
        for i in range(last - first):
            simd.store(T, i * WIDTH, zero)
        for j in range(n):
            _prefetch_run(begins, ends, indices, values, min(j + 4, n - 1))
            x = simd.load(X, j * WIDTH, zero, None)
            _scatter(indices, values, _at(begins, j), _at(ends, j), T, first, x)
    for i in range(first, last):
        w = simd.load(T, (i - first) * WIDTH, zero, None)
        simd.store(T, (i - first) * WIDTH, _turn(w, i, X.size > 0, terms, W, column, totals))
    if Z.size:
        for j in range(n):
            _prefetch_run(begins, ends, indices, values, min(j + 4, n - 1))
            z = _gather(indices, values, _at(begins, j), _at(ends, j), T, first)
            simd.store(Z, j * WIDTH, simd.add(z, simd.load(Z, j * WIDTH, zero, None)))


@step
def _prefetch_run(begins: Array, ends: Array, indices: Array, values: Array, j: int) -> None:
    for p in range(_at(begins, j), min(_at(ends, j), _at(begins, j) + 256), 8):
        simd.prefetch(values, p)
        simd.prefetch(indices, p)


@kernel
def _repeats(starts: Array, indices: Array, seen_in: Array) -> bool:
    for i in range(len(starts) - 1):
        for p in range(_at(starts, i), _at(starts, i + 1)):
            j = np.uintp(_at(indices, p))
            if seen_in[j] == i:
                return True
            seen_in[j] = i
    return False


def has_duplicates(A: Any) -> bool:
    """Whether a CSR matrix, whose indices need not be sorted, stores any cell twice."""
    return bool(_repeats(frozen(A.indptr), frozen(A.indices), np.full(A.shape[1], -1)))


@kernel
def _add_outer_products(starts: Array, indices: Array, values: Array, G: Array) -> None:
    for i in range(len(starts) - 1):
        end = np.uintp(_at(starts, i + 1))
        for p in range(np.uintp(_at(starts, i)), end):
            row, value = np.uintp(_at(indices, p)), values[p]
            for q in range(p, end):
                G[row, np.uintp(_at(indices, q))] += value * values[q]


def add_half_gram(A: Any, G: Array) -> None:
    """Add to G a matrix H with A'A = H + H' - diag(H), for a float64 CSR matrix A."""
    _add_outer_products(frozen(A.indptr), frozen(A.indices), frozen(A.data), G)


class Compressed:
    """The arrays of a CSR or CSC matrix, and how its rows are shared among threads.

    CSC needs sorted indices, since it is cut into tiles of rows.
    """

    def __init__(self, A: Any) -> None:
        self.shape: tuple[int, int] = A.shape
        values = A.data.view(np.uint8) if A.dtype == bool else A.data
        self._arrays = frozen(A.indptr), frozen(A.indices), frozen(values)
        starts, indices, _ = self._arrays
        m, n = A.shape
        threads = threads_for(A.nnz)
        # Each thread has its own n x 8 accumulator: more threads than this would spend their
        # time on adding those up.
        threads = min(threads, max(2, A.nnz // (4 * n)))
        self._cuts = None
        if A.format == "csr":
            shares = np.arange(1, threads) * (A.nnz // threads)
            edges = np.searchsorted(starts, shares.astype(starts.dtype))
        else:
            sample = np.sort(indices[:: max(1, A.nnz // 4099)])
            edges = sample[np.arange(1, threads) * len(sample) // threads]
        self._ranges = list(pairwise([0, *edges.tolist(), m]))
        if A.format == "csc":
            # A tile costs a visit to every column, which pays only if it finds several entries.
            height = max(_TILE_ROWS, m * n * _ENTRIES_PER_VISIT // max(A.nnz, 1))
            tops = [
                top + first
                for top, end in self._ranges
                for first, _ in split(end - top, math.ceil((end - top) / height))
            ]
            self._tops = np.unique([*tops, m])
            self._cuts = np.empty((len(self._tops), n), starts.dtype)
            _find_cuts(starts, indices, self._tops, self._cuts)

    def sweep(
        self,
        X: Array | None,
        W: Array | None,
        terms: tuple[Array | None, Array | None, Array | None],
        *,
        backward: bool,
    ) -> tuple[Array, Array]:
        """As ``dense.sweep``, but W is in C order. Every eight columns take one pass."""
        n = self.shape[1]
        width = (W if X is None else X).shape[1]  # type: ignore[union-attr]
        scale, left, offset = (frozen(term, np.float64) for term in terms)
        image = np.empty((0, 0)) if W is None else W
        Z, totals = np.empty((n if backward else 0, width), order="F"), np.empty(width)
        for column in range(0, width, WIDTH):
            group = slice(column, column + WIDTH)
            count = min(WIDTH, width - column)
            block, offsets = aligned_zeros((0 if X is None else n, WIDTH)), np.zeros(WIDTH)
            if X is not None:
                block[:, :count], offsets[:count] = X[:, group], offset[group]
            task = partial(self._sweep_range, (scale, left, offsets), block, image, len(Z), column)
            (sums, total), *others = run_each(task, self._ranges)
            for more_sums, more_total in others:
                sums += more_sums
                total += more_total
            Z[:, group], totals[group] = sums[:, :count], total[:count]
        return Z, totals

    def _sweep_range(
        self, terms: Any, X: Array, W: Array, size: int, column: int, rows: tuple[int, int]
    ) -> tuple[Array, Array]:
        Z, totals = aligned_zeros((size, WIDTH)), np.zeros(WIDTH)
        if self._cuts is None:
            _sweep_rows(self._arrays, *rows, terms, (X, W, Z, totals), column)
            return Z, totals
        T = aligned_zeros((np.diff(self._tops).max(), WIDTH))
        for t in range(*np.searchsorted(self._tops, rows)):
            source = (self._cuts[t], self._cuts[t + 1], *self._arrays[1:])
            first, last = self._tops[t : t + 2].tolist()
            _sweep_columns(source, first, last, terms, (X, W, Z, totals), column, T)
        return Z, totals
