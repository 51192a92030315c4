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
from numpy.typing import DTypeLike, NDArray

from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, frozen
from dyads._kernels.jit import kernel, step
from dyads._kernels.threads import run_each, split, tapering, threads_for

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
_SHORT_ROWS = 8192
_BATCH_ROWS = (
    32  # enough for the popular columns' rows of X, then of Z, to stay in the nearest cache
)
_FUSED_COLUMNS = 1 << 15  # with more, X and Z evict each other, and long batches are better
_ENTRIES_PER_VISIT = 32


@step
def at(array: Array, p: int) -> Any:
    return np.intp(array[np.uintp(p)])  # unsigned, to skip the test for a negative index


@step
def _four_rows(indices: Array, p: int, base: int) -> Any:
    a, b, c, d = at(indices, p), at(indices, p + 1), at(indices, p + 2), at(indices, p + 3)
    return simd.moved((a * WIDTH, b * WIDTH, c * WIDTH, d * WIDTH), -base * WIDTH)


@step
def _prefetch_entries(indices: Array, values: Array, p: int, ahead: int | None) -> None:
    if ahead is not None:
        simd.prefetch(values, p + ahead)
        simd.prefetch(indices, p + ahead)


@step
def _gather(run: Any, ahead: int | None, B: Array, base: int) -> Any:
    """The sum of ``values[q] * B[indices[q] - base]`` over a run of entries."""
    indices, values, p, end = run
    totals = simd.zeros(B, _LANES, _FOUR)
    while p + 4 <= end:
        _prefetch_entries(indices, values, p, ahead)
        rows = simd.load(B, _four_rows(indices, p, base), totals, None)
        totals = simd.multiply_add(simd.splat(values, simd.moved(_FOUR, p), totals), rows, totals)
        p += 4
    total = simd.fold(totals)
    for q in range(p, min(end, p + 3)):
        row = simd.load(B, (at(indices, q) - base) * WIDTH, total, None)
        total = simd.multiply_add(simd.splat(values, q, total), row, total)
    return total


@step
def _scatter(run: Any, ahead: int | None, B: Array, base: int, w: Any) -> None:
    """``B[indices[q] - base] += values[q] * w`` over a run of entries."""
    indices, values, p, end = run
    while p + 4 <= end:
        _prefetch_entries(indices, values, p, ahead)
        # Four loads before any store: the processor need not guess whether they collide.
        rows = _four_rows(indices, p, base)
        weights = simd.splat(values, simd.moved(_FOUR, p), w)
        simd.store(B, rows, simd.multiply_add(weights, w, simd.load(B, rows, w, None)))
        p += 4
    for q in range(p, min(end, p + 3)):
        row, weight = (at(indices, q) - base) * WIDTH, simd.splat(values, q, w)
        simd.store(B, row, simd.multiply_add(weight, w, simd.load(B, row, w, None)))


@step
def _turn(product: Any, i: int, forward: bool, terms: Any, W: Array, column: int, totals: Array) -> Any:
    """Finish row i of W from the plain product, and return what it multiplies row i of A by."""
    scale, left, offset = terms
    w = simd.cast(product, totals)
    cell = i * W.shape[1] + column
    valid = W.shape[1] - column
    if forward:
        if len(left):
            w = simd.subtract(
                w, simd.multiply(simd.splat(left, i, w), simd.load(offset, 0, w, None))
            )
        if len(scale):
            w = simd.multiply(w, simd.splat(scale, i, w))
        if W.size:
            simd.store_some(W, cell, w, valid)
    else:
        w = simd.load(W, cell, w, valid)
    if len(scale):
        w = simd.multiply(w, simd.splat(scale, i, w))
    if len(left):
        total = simd.multiply_add(simd.splat(left, i, w), w, simd.load(totals, 0, w, None))
        simd.store(totals, 0, total)
    return w


@step
def _prefetch_rows(indices: Array, p: int, end: int, B: Array) -> None:
    """In a short run the processor cannot look far enough ahead for rows that are out of cache."""
    if len(B) > _CACHED_ROWS and end - p < 8 * _ROWS_AHEAD:
        for q in range(p + _ROWS_AHEAD, min(end + _ROWS_AHEAD, len(indices))):
            simd.prefetch(B, at(indices, q) * WIDTH)


@kernel
def _sweep_rows(
    source: Any, first: int, last: int, terms: Any, blocks: Any, column: int, T: Array
) -> None:
    """CSR: a batch of rows is multiplied by X into T, then scattered into Z."""
    starts, indices, values = source
    X, W, Z, totals = blocks
    for top in range(first, last, len(T)):
        batch = range(top, min(top + len(T), last))
        for i in batch:
            p, end = at(starts, i), at(starts, i + 1 if X.size else i)
            simd.prefetch(W, (i + 4) * W.shape[1] + column + WIDTH - 1)
            _prefetch_rows(indices, p, end, X)
            w = _gather((indices, values, p, end), _STREAM_AHEAD, X, 0)
            simd.store(T, (i - top) * WIDTH, _turn(w, i, X.size > 0, terms, W, column, totals))
        if not Z.size:
            continue
        for i in batch:
            p, end = at(starts, i), at(starts, i + 1)
            w = simd.load(T, (i - top) * WIDTH, simd.zeros(T, _LANES, (0,)), None)
            _prefetch_rows(indices, p, end, Z)
            if X.size and len(T) <= _BATCH_ROWS:  # the entries are still in cache
                _scatter((indices, values, p, end), None, Z, 0, w)
            else:
                _scatter((indices, values, p, end), _STREAM_AHEAD, Z, 0, w)


@step
def _search(indices: Array, low: int, high: int, row: int) -> int:
    """The first place from `low` on whose index is at least `row`, or `high`."""
    if low < high and at(indices, high - 1) < row:
        return high
    while low < high:
        middle = (low + high) >> 1
        if at(indices, middle) < row:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _find_cuts(starts: Array, indices: Array, rows: Array, cuts: Array) -> None:
    """cuts[t, j] is where column j reaches rows[t]."""
    for j in range(cuts.shape[1]):
        p = at(starts, j)
        for t in range(len(rows)):
            p = _search(indices, p, at(starts, j + 1), rows[t])
            cuts[t, j] = p


@kernel
def _sweep_columns(
    source: Any, first: int, last: int, terms: Any, blocks: Any, column: int, T: Array
) -> None:
    """CSC: the entries of a tile of rows are scattered into T, then gathered from it."""
    X, W, Z, totals = blocks
    zero = simd.zeros(T, _LANES, (0,))
    n = len(source[0])
    if X.size:
        for i in range(last - first):
            simd.store(T, i * WIDTH, zero)
        for j in range(n):
            run, ahead = _column_run(source, j)
            x = simd.load(X, j * WIDTH, zero, None)
            _scatter(run, ahead, T, first, x)
    for i in range(first, last):
        w = simd.load(T, (i - first) * WIDTH, zero, None)
        simd.store(T, (i - first) * WIDTH, _turn(w, i, X.size > 0, terms, W, column, totals))
    if Z.size:
        for j in range(n):
            run, ahead = _column_run(source, j)
            z = _gather(run, ahead, T, first)
            total = simd.cast(z, Z)
            simd.store(Z, j * WIDTH, simd.add(total, simd.load(Z, j * WIDTH, total, None)))


@step
def _column_run(source: Any, j: int) -> Any:
    """Column j's entries in this tile, and how far ahead to prefetch while reading them.

    What follows a run in memory belongs to other tiles, so a later column's run is fetched.
    """
    begins, ends, indices, values = source
    p, end = at(begins, j), at(ends, j)
    later = min(j + (2 if end - p > 128 else 6), len(begins) - 1)
    _prefetch_entries(indices, values, at(begins, later), 0)
    ahead = _STREAM_AHEAD if end - p > 4 * _STREAM_AHEAD else at(begins, later) - p + 8
    return (indices, values, p, end), ahead


@kernel
def _interleave(vectors: Array, block: Array, first: int, last: int) -> None:
    """Up to eight vectors, one in each row, as a block padded with zeros."""
    for j in range(np.uintp(first), np.uintp(last)):
        for c in range(WIDTH):
            block[j, c] = vectors[c, j] if c < len(vectors) else 0.0


@kernel
def _add_up(blocks: Array, vectors: Array, first: int, last: int) -> None:
    """The sum of the blocks, as up to eight vectors, one in each row."""
    for j in range(first, last):
        total = simd.zeros(blocks, _LANES, (0,))
        for share in range(len(blocks)):
            total = simd.add(
                total, simd.load(blocks, (share * blocks.shape[1] + j) * WIDTH, total, None)
            )
        simd.store(blocks, j * WIDTH, total)
        for c in range(len(vectors)):
            vectors[c, np.uintp(j)] = blocks[0, np.uintp(j), c]


@kernel
def _empty_into(short: Array, Z: Array) -> None:
    zero = simd.zeros(Z, _LANES, (0,))
    for cell in range(0, Z.size, WIDTH):
        total = simd.add(simd.load(Z, cell, zero, None), simd.load(short, cell, zero, None))
        simd.store(Z, cell, total)
        simd.store(short, cell, zero)


def row_shares(starts: Array, threads: int, rounds: int = 1) -> list[tuple[int, int]]:
    """Ranges of the rows of a CSR matrix that share out its entries as `tapering` does."""
    marks = [first for first, _ in tapering(int(starts[-1]), threads, rounds)[1:]]
    edges = np.searchsorted(starts, np.array(marks, starts.dtype)).tolist()
    return list(pairwise([0, *edges, len(starts) - 1]))


@kernel
def _repeats(starts: Array, indices: Array, seen_in: Array) -> bool:
    for i in range(len(starts) - 1):
        for p in range(at(starts, i), at(starts, i + 1)):
            j = np.uintp(at(indices, p))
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
        end = np.uintp(at(starts, i + 1))
        for p in range(np.uintp(at(starts, i)), end):
            row, value = np.uintp(at(indices, p)), values[p]
            for q in range(p, end):
                G[row, np.uintp(at(indices, q))] += value * values[q]


def add_half_gram(A: Any, G: Array) -> None:
    """Add to G a matrix H with A'A = H + H' - diag(H), for a float64 CSR matrix A."""
    _add_outer_products(frozen(A.indptr), frozen(A.indices), frozen(A.data), G)


class Compressed:
    """The arrays of a CSR or CSC matrix, how its rows are shared out, and the sweeps' buffers.

    CSC needs sorted indices, since it is cut into tiles of rows. The buffers are kept because
    faulting in new pages would cost as much as a product; so one object serves one caller.
    """

    def __init__(self, A: Any, precision: DTypeLike) -> None:
        self._arrays = frozen(A.indptr), frozen(A.indices), frozen(A.data)
        starts, indices, _ = self._arrays
        m, n = A.shape
        # Each share has its own n x 8 accumulator, which must cost little beside its entries.
        self._threads = min(threads_for(A.nnz), max(2, A.nnz // (4 * n)))
        self._cuts = None
        if A.format == "csr":
            rounds = min(A.nnz // (self._threads * max(200 * n, 1 << 20)), 3)
            self._shares = row_shares(starts, self._threads, rounds)
            height = _BATCH_ROWS if n <= _FUSED_COLUMNS else _TILE_ROWS
        else:
            sample = np.sort(indices[:: max(1, A.nnz // 4099)])
            edges = sample[np.arange(1, self._threads) * len(sample) // self._threads]
            self._shares = list(pairwise([0, *edges.tolist(), m]))
            # A tile costs a visit to every column, which pays only if it finds several entries.
            height = max(_TILE_ROWS, m * n * _ENTRIES_PER_VISIT // max(A.nnz, 1))
            tops = [
                top + first
                for top, end in self._shares
                for first, _ in split(end - top, math.ceil((end - top) / height))
            ]
            self._tops = np.unique([*tops, m])
            self._cuts = np.empty((len(self._tops), n), starts.dtype)
            _find_cuts(starts, indices, self._tops, self._cuts)
        self._tiles = [aligned_zeros((min(b - a + 1, height), WIDTH), precision) for a, b in self._shares]
        self._block = aligned_zeros((n, WIDTH), precision)
        self._sums = aligned_zeros((len(self._shares), n, WIDTH))
        # Long sums are carried in float64: float32 ones are emptied into them now and then.
        short = self._cuts is None and self._block.dtype == np.float32
        self._short_sums = aligned_zeros(self._sums.shape, precision) if short else None
        self._short_rows = max(_SHORT_ROWS, 16 * m * n // max(A.nnz, 1))

    def sweep(
        self,
        X: Array | None,
        W: Array | None,
        terms: tuple[Array | None, Array | None, Array | None],
        *,
        backward: bool,
    ) -> tuple[Array, Array]:
        """As ``dense.sweep``, but W is in C order. Every eight columns take one pass."""
        width = (W if X is None else X).shape[1]  # type: ignore[union-attr]
        scale, left, offset = (frozen(term, np.float64) for term in terms)
        block = self._block[: 0 if X is None else None]
        image = np.empty((0, 0)) if W is None else W
        Z = np.empty((len(self._block) if backward else 0, width), order="F")
        totals = np.empty(width)
        for column in range(0, width, WIDTH):
            group, count = slice(column, column + WIDTH), min(WIDTH, width - column)
            offsets = np.zeros(WIDTH)
            if X is not None:
                self._in_slices(_interleave, frozen(X.T[group], np.float64), block)
                offsets[:count] = offset[group]
            task = partial(self._sweep_share, (scale, left, offsets), block, image, len(Z), column)
            parts = run_each(task, range(len(self._shares)), self._threads)
            totals[group] = sum(parts)[:count]
            if backward:
                self._in_slices(_add_up, self._sums, Z.T[group])
        return Z, totals

    def _in_slices(self, copy: Any, source: Array, target: Array) -> None:
        n = len(self._block)
        run_each(lambda rows: copy(source, target, *rows), split(n, threads_for(8 * n)))

    def _sweep_share(
        self, terms: Any, X: Array, W: Array, size: int, column: int, share: int
    ) -> Array:
        rows, Z, totals = self._shares[share], self._sums[share][:size], np.zeros(WIDTH)
        Z.fill(0)
        T = self._tiles[share]
        if self._short_sums is not None:
            short = self._short_sums[share][:size]
            for first in range(*rows, self._short_rows):
                last = min(first + self._short_rows, rows[1])
                _sweep_rows(self._arrays, first, last, terms, (X, W, short, totals), column, T)
                _empty_into(short, Z)
            return totals
        if self._cuts is None:
            _sweep_rows(self._arrays, *rows, terms, (X, W, Z, totals), column, T)
            return totals
        for t in range(*np.searchsorted(self._tops, rows)):
            source = (self._cuts[t], self._cuts[t + 1], *self._arrays[1:])
            first, last = self._tops[t : t + 2].tolist()
            blocks = (X, W, Z, totals)
            _sweep_columns(source, first, last, terms, blocks, column, T)
        return totals
