"""The Gram matrix of a CSR matrix whose rows are long, but mostly zeros.

The columns are ranked from the fullest down. A block of rows is transposed, and a panel of its
columns is made dense. Each stored number of that or a later column then multiplies a row of the
panel. So of every pair of columns it is the emptier one whose zeros are skipped.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_empty, aligned_zeros, frozen, round_up
from dyads._kernels.jit import kernel
from dyads._kernels.packing import LANES, WIDTH
from dyads._kernels.sparse import at
from dyads._kernels.threads import run_each, threads_for

_VECTORS = tuple(range(min(32 // WIDTH, 8)))
_PANEL = WIDTH * len(_VECTORS)
_RUN = 64  # the entries of a column in a block, which repay reading its sums
_GROUP_ENTRIES = 1 << 20  # that are transposed at a time, and stay in the last cache
_LEAST_ROWS, _MOST_ROWS = 256, 2048  # in a block, whose panel should stay in the second cache


@kernel
def _transpose(source: Any, rows: Any, terms: Any, ends: Array, entries: Any) -> None:
    """Leave the scaled entries of the column of rank r between ``ends[r]`` and ``ends[r + 1]``."""
    (starts, indices, values), (ranks, column_scale, row_scale) = source, terms
    (top, end, base), (places, numbers) = rows, entries
    for r in range(len(ends)):
        ends[r] = at(starts, top) - base if r < 2 else 0
    for p in range(at(starts, top), at(starts, end)):
        ends[np.uintp(at(ranks, at(indices, p)) + 2)] += 1
    for r in range(2, len(ends)):
        ends[r] += ends[r - 1]
    for i in range(top, end):
        scale = row_scale[i] if len(row_scale) else 1.0
        for p in range(np.uintp(at(starts, i)), np.uintp(at(starts, i + 1))):
            j = np.uintp(indices[p])
            slot = np.uintp(ranks[j] + 1)
            q = np.uintp(ends[slot])
            places[q], numbers[q] = i - top, values[p] * column_scale[j] * scale
            ends[slot] += 1


@kernel
def _add_panel(blocks: Any, entries: Any, left: Array, first: int, D: Array, sums: Any) -> None:
    """Add to the panel's tiles, which are a row for each column from its `first` on."""
    (edges, all_ends), (places, numbers), (tiles, cross) = blocks, entries, sums
    zero, row = simd.zeros(D, LANES, _VECTORS), simd.spaced(_VECTORS, 0, _PANEL, WIDTH, 0)
    for b in range(len(edges) - 1):
        ends, own = all_ends[b], left[edges[b] : edges[b + 1]]
        for i in range(edges[b + 1] - edges[b]):
            simd.store(D, simd.moved(row, i * _PANEL), zero)
        for r in range(first, min(first + _PANEL, len(cross))):
            along = 0.0
            for q in range(np.uintp(ends[r]), np.uintp(ends[r + 1])):
                D[places[q], np.uintp(r - first)] = numbers[q]
                along += numbers[q] * own[places[q]] if len(own) else 0.0
            cross[r] += along
        for r in range(first, len(cross)):
            total, cells = zero, simd.moved(row, (r - first) * _PANEL)
            for q in range(ends[r], ends[r + 1]):
                dense = simd.load(D, simd.moved(row, at(places, q) * _PANEL), zero, None)
                total = simd.multiply_add(simd.splat(numbers, q, zero), dense, total)
            simd.store(tiles, cells, simd.add(total, simd.load(tiles, cells, zero, None)))


@kernel
def _unfold(tiles: Array, ranks: Array, centre: Any, rows: Array, G: Array) -> None:
    """Rows that come in the order of their ranks find their tiles in cache."""
    (c, q), n = centre, len(ranks)
    for i in rows:
        for j in range(n):
            low, high = np.uintp(min(ranks[i], ranks[j])), max(ranks[i], ranks[j])
            panel, lane = np.intp(low // np.uintp(_PANEL)), low % np.uintp(_PANEL)
            row = panel * n - _PANEL * (panel * (panel + 1) >> 1) + high
            G[i, j] = tiles[np.uintp(row), lane] - (c[i] * q[j] + q[i] * c[j])


class PanelGram:
    """B'B for ``B = diag(row scale) A diag(column scale)``, from pieces of the rows of A."""

    def __init__(self, counts: Array, terms: tuple[Array | None, ...]) -> None:
        """`counts` of the columns' entries may be rough. `terms` is the scales, and `left`."""
        n, (row_scale, column_scale, left) = len(counts), terms
        self._ranks = np.argsort(np.argsort(-counts))
        self._scale = frozen(np.ones(n) if column_scale is None else column_scale, np.float64)
        self._by_row = frozen(row_scale, np.float64), frozen(left, np.float64)
        self._tops = np.cumsum([0, *range(n, 0, -_PANEL)])
        self._tiles, self._cross = aligned_zeros((self._tops[-1], _PANEL)), np.zeros(n)

    @property
    def cross(self) -> Array:
        """``B' left``."""
        return np.asarray(self._cross[self._ranks])

    def add(self, first: int, A: Any) -> None:
        """A CSR array of the rows from `first` on."""
        (m, n), entries, threads = A.shape, max(A.nnz, 1), threads_for(A.nnz)
        height = min(max(_RUN * m * n // entries, _LEAST_ROWS), _MOST_ROWS)
        count = round_up(max(_GROUP_ENTRIES * m // (entries * height), 1), threads)
        edges = np.r_[0:m:height, m]
        groups = [edges[b : b + count + 1] for b in range(0, len(edges) - 1, count)]
        room = max(A.indptr[group[-1]] - A.indptr[group[0]] for group in groups)
        buffers = np.empty((count, n + 2), np.intp), (np.empty(room, np.uint16), np.empty(room))
        source = frozen(A.indptr), frozen(A.indices), frozen(A.data)
        for group in groups:
            self._add_group(source, first, group, buffers, threads)

    def _add_group(self, source: Any, first: int, edges: Array, buffers: Any, threads: int) -> None:
        """Threads share the blocks, and then the panels, so each sum has one order."""
        (row_scale, left), (ends, entries) = (x[first:] for x in self._by_row), buffers
        terms, base = (self._ranks, self._scale, row_scale), int(source[0][edges[0]])

        def transpose(b: int) -> None:
            _transpose(source, (edges[b], edges[b + 1], base), terms, ends[b], entries)

        def add_panel(p: int) -> None:
            D, sums = aligned_empty(edges[1] - edges[0], _PANEL), self._tiles[self._tops[p] :]
            _add_panel((edges, ends), entries, left, p * _PANEL, D, (sums, self._cross))

        run_each(transpose, range(len(edges) - 1), threads)
        run_each(add_panel, range(len(self._tops) - 1), threads)

    def less(self, c: Array, q: Array) -> Array:
        """``B'B - c q' - q c'``."""
        n, centre = len(c), (frozen(c, np.float64), frozen(q, np.float64))
        G, shares = np.empty((n, n)), np.array_split(np.argsort(self._ranks), threads_for(n * n))
        run_each(lambda rows: _unfold(self._tiles, self._ranks, centre, rows, G), shares)
        return G
