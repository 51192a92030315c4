"""The Gram matrix of a dense matrix that is shifted and scaled as it is read.

A block of rows is packed into strips one vector wide, in float64. A tile of registers then takes
the products of one strip's columns with three other strips. Doing the adjustment while packing
saves the passes over each block that BLAS would need first.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, padded, round_up
from dyads._kernels.dense import read_panel, source_of
from dyads._kernels.jit import kernel, step
from dyads._kernels.threads import added, run_each, tapering, thread_count

AVAILABLE = simd.REGISTER_BYTES >= 32  # narrower vectors make the tile too small to beat BLAS

_WIDTH = simd.REGISTER_BYTES // 8
_LANES = tuple(range(_WIDTH))
_STRIPS = (0, 1, 2)
_TILE = tuple(range(_WIDTH * len(_STRIPS)))
_HEIGHT = 256  # rows in a block: one strip stays in the first-level cache
_STRIP = (_HEIGHT + 1) * _WIDTH  # the extra row keeps strips out of each other's cache sets


@step
def _adjusted(a: Any, rows: Any, columns: Any) -> Any:
    (row_scale, left), (column_scale, right) = rows, columns
    centred = simd.subtract(a, simd.multiply(left, right))
    return simd.multiply(simd.multiply(centred, column_scale), row_scale)


@step
def _pack_rows(source: Any, terms: Any, top: int, height: int, P: Array) -> None:
    data, stride, n, by_position, by_fibre = source
    row_scale, left, column_scale, right = terms
    like = simd.zeros(P, _LANES, (0,))
    for i in range(top, top + height):
        rows = simd.splat(row_scale, i, like), simd.splat(left, i, like)
        shifts = (by_position, 0, by_fibre, (i,))
        for j in range(0, n, _WIDTH):
            a = read_panel(data, (i * stride,), j, shifts, like, n - j)
            columns = simd.load(column_scale, j, like, None), simd.load(right, j, like, None)
            simd.store(P, j // _WIDTH * _STRIP + (i - top) * _WIDTH, _adjusted(a, rows, columns))


@step
def _pack_columns(source: Any, terms: Any, top: int, height: int, P: Array) -> None:
    data, stride, n, by_position, by_fibre = source
    row_scale, left, column_scale, right = terms
    like = simd.zeros(P, _LANES, (0,))
    for j in range(0, n, _WIDTH):
        starts, fibres = simd.spaced(_LANES, j, n - 1, stride, top), simd.moved(_LANES, j)
        shifts = (by_position, top, by_fibre, simd.spaced(_LANES, j, n - 1, 1, 0))
        for i in range(0, height, _WIDTH):
            a = read_panel(data, starts, i, shifts, like, height - i)
            rows = simd.load(row_scale, top + i, like, None), simd.load(left, top + i, like, None)
            columns = simd.splat(column_scale, fibres, like), simd.splat(right, fibres, like)
            cells = simd.spaced(_LANES, i, _HEIGHT, _WIDTH, j // _WIDTH * _STRIP)
            simd.store(P, cells, simd.transpose(_adjusted(a, rows, columns)))


@kernel
def _add_gram(
    source: Any, by_rows: bool, terms: Any, first: int, last: int, P: Array, tiles: Array
) -> None:
    """Add to `tiles`, which cover the upper triangle in the order of the loops below."""
    data, stride, n = source[:3]
    strips = -(-n // _WIDTH)
    zero = simd.zeros(P, _LANES, _TILE)
    cells = simd.spaced(_TILE, 0, len(_TILE), _WIDTH, 0)
    for top in range(first, last, _HEIGHT):
        height = min(_HEIGHT, last - top)
        if by_rows:
            _pack_rows(source, terms, top, height, P)
        else:
            _pack_columns(source, terms, top, height, P)
        count = 0
        for a in range(strips):
            for b in range(a, strips, len(_STRIPS)):
                others = simd.spaced(_STRIPS, b, strips - 1, _STRIP, 0)
                # Each tile prefetches one strip's share of the next block, while that lasts.
                ahead = (top + height) * stride + count * _WIDTH * _HEIGHT
                if not by_rows:
                    ahead = min(count, n - 1) * stride + top + height
                pace = (_WIDTH if count < strips else 0) if by_rows else 1
                tile = zero
                for i in range(height):
                    simd.prefetch(data, ahead + i * pace)
                    own = simd.splat(P, simd.moved(_LANES, a * _STRIP + i * _WIDTH), zero)
                    other = simd.load(P, simd.moved(others, i * _WIDTH), zero, None)
                    tile = simd.outer_add(tile, own, other)
                target = simd.moved(cells, count * len(_TILE) * _WIDTH)
                simd.store(tiles, target, simd.add(tile, simd.load(tiles, target, zero, None)))
                count += 1


def gram(A: Array, shift: Array | None, terms: tuple[Array | None, ...]) -> Array:
    """B'B for ``B = diag(row_scale) (A - shift - left right') diag(column_scale)``.

    `terms` is (row_scale, left, column_scale, right), with None for a part that is left out.
    """
    (m, n), (by_rows, source) = A.shape, source_of(A, shift)
    vectors = tuple(map(padded, terms, (m, m, n, n), (1, 0, 1, 0)))
    size, span = round_up(n, _WIDTH), len(_STRIPS) * _WIDTH
    counts = [-((j - size) // span) for j in range(0, size, _WIDTH)]

    def task(rows: tuple[int, int]) -> tuple[Array]:
        P, tiles = (
            aligned_zeros((size // _WIDTH * _STRIP,)),
            aligned_zeros((sum(counts), _WIDTH, span)),
        )
        chunk = _HEIGHT * max(1, (1 << 22) // n**2)  # short calls, so that Ctrl-C is seen
        for first in range(*rows, chunk):
            _add_gram(source, by_rows, vectors, first, min(first + chunk, rows[1]), P, tiles)
        return (tiles,)

    threads = min(thread_count(), max(4, m // n))  # each share holds half of an n x n matrix
    rounds = min(m // (threads * max(16 * n, 4096)), 5)
    (tiles,) = added(run_each(task, tapering(m, threads, rounds), threads))
    G = np.zeros((size, size + span))
    for j, row in zip(range(0, size, _WIDTH), np.split(tiles, np.cumsum(counts)[:-1]), strict=True):
        G[j : j + _WIDTH, j : j + len(row) * span] = row.transpose(1, 0, 2).reshape(_WIDTH, -1)
    G = np.triu(G[:n, :n])
    return np.asarray(G + np.triu(G, 1).T)
