"""Running the sparse kernels: sharing out the rows, and laying out the blocks."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dyads._base.arrays import Array
from dyads._kernels.buffers import aligned_zeros, frozen
from dyads._kernels.jit import kernel, step
from dyads._kernels.sparse import SHORT_BATCH, at, sweep_columns, sweep_rows
from dyads._kernels.threads import added, run_each, split, tapering, threads_for

TILE_ROWS = 1 << 16  # shorter tiles cut the columns of CSC into runs too short to stream
ENTRIES_PER_VISIT = 32  # a tile visits every column, which pays only if it finds this many
FUSED_COLUMNS = 1 << 15  # with more, X and Z evict each other, and long batches are better
CACHED_CELLS = 1 << 18  # the rows of a larger block come from far away, and are prefetched
_NEAR_CELLS = 1 << 16  # with short runs, so are those of a block that outgrows the second cache
_PIECE = 256  # rows of a block that stay in the first cache
_SHORT_RUN = 32
_ROWS_AHEAD = 160
_SHORT_ROWS = 256  # that a float32 sum may run over, or as many as pay for emptying it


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
def _interleave(vectors: Array, block: Array, first: int, last: int, lanes: Any) -> None:
    """The vectors, one in each row, as the columns of a block that is padded with zeros."""
    for j in range(np.uintp(first), np.uintp(last)):
        for c in range(len(lanes)):
            block[j, c] = vectors[c, j] if c < len(vectors) else 0.0


@kernel
def add_up(blocks: Array, vectors: Array, first: int, last: int, lanes: Any) -> None:
    """The blocks' last lanes, summed, one in each row of `vectors`.

    The blocks are only read: writing would move their cache lines from core to core.
    """
    skipped = blocks.shape[2] - len(lanes)
    for top in range(first, last, _PIECE):
        for share in range(len(blocks)):
            for c in range(len(vectors)):
                for j in range(np.uintp(top), np.uintp(min(top + _PIECE, last))):
                    term = blocks[share, j, skipped + c]
                    vectors[c, j] = vectors[c, j] + term if share else term


def row_shares(starts: Array, threads: int, rounds: int = 1) -> list[tuple[int, int]]:
    """Ranges of the rows of a CSR matrix that share out its entries as `tapering` does."""
    marks = [first for first, _ in tapering(int(starts[-1]), threads, rounds)[1:]]
    edges = np.searchsorted(starts, np.array(marks, starts.dtype)).tolist()
    return list(pairwise([0, *edges, len(starts) - 1]))


def sweeping_threads(A: Any) -> int:
    """Each has its own accumulator of n rows, which must cost little beside its entries."""
    return min(threads_for(A.nnz), max(2, A.nnz // (4 * A.shape[1])))


class Compressed:
    """The arrays of a CSR or CSC matrix, how its rows are shared out, and the sweeps' buffers.

    CSC needs sorted indices, since it is cut into tiles of rows. The buffers are kept because
    faulting in new pages would cost as much as a product; so one object serves one caller.
    """

    def __init__(self, A: Any, width: int, precision: DTypeLike) -> None:
        self._arrays = frozen(A.indptr), frozen(A.indices), frozen(A.data)
        self._lanes = (0,) * width
        (m, n), entries = A.shape, max(A.nnz, 1)
        self._threads = sweeping_threads(A)
        self._cuts: Array | None = None
        cached = _NEAR_CELLS if entries < _SHORT_RUN * m else CACHED_CELLS
        self._far = _ROWS_AHEAD if n * width > cached else None
        if A.format == "csr":
            rounds = min(entries // (self._threads * max(200 * n, 1 << 20)), 3)
            self._shares = row_shares(A.indptr, self._threads, rounds)
            height = SHORT_BATCH if n <= FUSED_COLUMNS else TILE_ROWS
        else:
            height = max(TILE_ROWS, m * n * ENTRIES_PER_VISIT // entries)
            self._cut_into_tiles(m, height)
        self._tiles = [
            aligned_zeros((min(last - first + 1, height), width), precision)
            for first, last in self._shares
        ]
        self._block = aligned_zeros((n, width), precision)
        self._sums = aligned_zeros((len(self._shares), n, width))
        # Long sums are carried in float64: float32 ones are emptied into them now and then.
        short = self._cuts is None and self._block.dtype == np.float32
        self._short_sums = aligned_zeros(self._sums.shape, precision) if short else None
        self._short_rows = max(_SHORT_ROWS, 20 * m * n // entries)

    def _cut_into_tiles(self, m: int, height: int) -> None:
        starts, indices, _ = self._arrays
        sample = np.sort(indices[:: max(1, len(indices) // 4099)])
        edges = sample[np.arange(1, self._threads) * len(sample) // self._threads]
        self._shares = list(pairwise([0, *edges.tolist(), m]))
        tops = [
            top + first
            for top, end in self._shares
            for first, _ in split(end - top, math.ceil((end - top) / height))
        ]
        self._tops = np.unique([*tops, m])
        self._cuts = np.empty((len(self._tops), len(starts) - 1), starts.dtype)
        _find_cuts(starts, indices, self._tops, self._cuts)

    def sweep(
        self,
        X: Array | None,
        W: Array | None,
        terms: tuple[Array | None, Array | None, Array | None],
        *,
        backward: bool,
    ) -> tuple[Array, Array]:
        """As ``dense.sweep``, but W is in C order, and each group of columns takes a pass."""
        scale, left, offset = (frozen(term, np.float64) for term in terms)
        width, lanes = len(offset), len(self._lanes)
        block = self._block[: 0 if X is None else None]
        image = np.empty((0, 0)) if W is None else W
        Z = np.empty((len(self._block) if backward else 0, width), order="F")
        totals = np.empty(width)
        for column in range(0, width, lanes):
            group, count = slice(column, column + lanes), min(lanes, width - column)
            if X is not None:
                self._in_slices(_interleave, frozen(X.T[group], np.float64), block)
            offsets = np.zeros(lanes)
            offsets[:count] = offset[group]
            task = partial(self._sweep_share, (scale, left, offsets), block, image, len(Z), column)
            self._clear()
            parts = run_each(task, range(len(self._shares)), self._threads)
            totals[group] = np.sum(parts, axis=0)[:count]
            if backward:
                self._in_slices(add_up, self._sums, Z.T[group])
        return Z, totals

    def round_trip(self, U: Array, between: Callable[[Array], Array]) -> Array:
        """``A between(A' U)`` for CSR and a full block. What lies between stays interleaved."""
        shares, size = range(len(self._shares)), len(self._block)
        terms = frozen(None), frozen(None), np.zeros(len(self._lanes))
        W = np.empty(U.shape)

        def scatter(share: int) -> None:
            rows = slice(*self._shares[share])
            W[rows] = U[rows]
            self._sweep_share(terms, self._block[:0], W, size, 0, share)

        self._clear()
        run_each(scatter, shares, self._threads)
        (total,) = added([(part,) for part in self._sums])
        gather = partial(self._sweep_share, terms, np.ascontiguousarray(between(total)), W, 0, 0)
        run_each(gather, shares, self._threads)
        return W

    def _clear(self) -> None:
        """Threads clear only large sums, since each call to NumPy makes them queue for the GIL."""
        if self._sums.size <= _NEAR_CELLS:
            self._sums.fill(0)

    def _in_slices(self, copy: Any, source: Array, target: Array) -> None:
        slices = split(len(self._block), threads_for(self._block.size / 2))
        run_each(lambda rows: copy(source, target, *rows, self._lanes), slices)

    def _sweep_share(
        self, terms: Any, X: Array, W: Array, size: int, column: int, share: int
    ) -> Array:
        rows, Z, totals = self._shares[share], self._sums[share][:size], np.zeros(len(self._lanes))
        if self._sums.size > _NEAR_CELLS:
            Z.fill(0)
        rest = column, self._tiles[share], self._lanes
        if self._cuts is not None:
            for t in range(*np.searchsorted(self._tops, rows)):
                source = (self._cuts[t], self._cuts[t + 1], *self._arrays[1:])
                tile = tuple(self._tops[t : t + 2].tolist())
                sweep_columns(source, tile, terms, (X, W, Z, totals), *rest)
        else:
            short, sums = (Z, Z[:0]) if self._short_sums is None else (self._short_sums[share], Z)
            csr = (*self._arrays, self._far, sums, self._short_rows)
            sweep_rows(csr, rows, terms, (X, W, short[:size], totals), *rest)
        return totals
