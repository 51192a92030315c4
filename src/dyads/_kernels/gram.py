"""The Gram matrix of a dense matrix that is shifted and scaled as it is read.

A block of rows is packed into strips. A tile of registers then takes the products of a few columns
with three strips. Doing the adjustment while packing saves the passes over each block that BLAS
would need first. The strips may be float32, which doubles the speed; the sums over runs of rows
are added up in float64 either way.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, round_up
from dyads._kernels.jit import kernel
from dyads._kernels.packing import LANES, WIDTH, next_block, pack, packing
from dyads._kernels.sums import SINGLE_RUN
from dyads._kernels.threads import added, run_each, tapering, thread_count

_STRIPS = (0, 1, 2)
_TILE = tuple(range(WIDTH * len(_STRIPS)))
_HEIGHT = 256  # rows in a block: one strip stays in the first-level cache
_STRIP_ROWS = _HEIGHT + 1  # the extra row keeps strips out of each other's cache sets
_GOLDEN = 0.6180339887498949


@kernel
def _add_gram(source: Any, terms: Any, rows: Any, P: Array, tiles: Array, lanes: Any) -> None:
    """Add to `tiles`, which cover the upper triangle in the order of the loops below."""
    (first, last), data, n, size, factors = rows, source[0], source[2], len(lanes), terms[-1]
    single, strip = size > WIDTH, _STRIP_ROWS * size
    zero, wide = simd.zeros(P, lanes, _TILE), simd.zeros(tiles, lanes, (0,))
    cells, run = simd.spaced(_TILE, 0, len(_TILE), size, 0), SINGLE_RUN if single else _HEIGHT
    for top in range(first, last, _HEIGHT):
        height = min(_HEIGHT, last - top)
        # Equal cells would round alike, and their errors add up. So each block has its own unit.
        factors[0] = 1 + top // _HEIGHT * _GOLDEN % 1 if single else 1
        factors[1] = 1 / factors[0] ** 2
        pack(source, terms, top, height, P, lanes)
        count = 0
        for j in range(0, n, WIDTH):
            columns = simd.moved(LANES, j // size * strip + j % size)
            for b in range(j // size, len(P), len(_STRIPS)):
                others = simd.spaced(_STRIPS, b, len(P) - 1, strip, 0)
                ahead, pace = next_block(source, top + height, _HEIGHT, count)
                target = simd.moved(cells, count * len(_TILE) * size)
                for start in range(0, height, run):
                    tile = zero
                    for i in range(start, min(start + run, height)):
                        simd.prefetch(data, ahead + i * pace)
                        own = simd.splat(P, simd.moved(columns, i * size), zero)
                        other = simd.load(P, simd.moved(others, i * size), zero, None)
                        tile = simd.outer_add(tile, own, other)
                    so_far, unit = (
                        simd.load(tiles, target, wide, None),
                        simd.splat(factors, 1, wide),
                    )
                    simd.store(
                        tiles, target, simd.multiply_add(simd.cast(tile, tiles), unit, so_far)
                    )
                count += 1


def gram(A: Array, shift: Array | None, terms: tuple[Array | None, ...], single: bool) -> Array:
    """B'B for the matrix B that `packing` describes."""
    (m, n), (source, vectors) = A.shape, packing(A, shift, terms)
    precision, lanes = (np.float32, 2 * WIDTH) if single else (np.float64, WIDTH)
    strips, span = -(-n // lanes), len(_STRIPS) * lanes
    groups = range(0, n, WIDTH)
    counts = [-((j // lanes - strips) // len(_STRIPS)) for j in groups]

    def task(rows: tuple[int, int]) -> tuple[Array]:
        P = aligned_zeros((strips, _STRIP_ROWS, lanes), precision)
        tiles, own = aligned_zeros((sum(counts), WIDTH, span)), (*vectors, np.ones(2))
        chunk = _HEIGHT * max(1, (1 << 24) // n**2)  # short calls, so that Ctrl-C is seen
        for first in range(*rows, chunk):
            _add_gram(source, own, (first, min(first + chunk, rows[1])), P, tiles, (0,) * lanes)
        return (tiles,)

    threads = min(thread_count(), max(4, m // n))  # each share holds half of an n x n matrix
    rounds = min(m // (threads * max(12 * n, 4096)), 5)
    (tiles,) = added(run_each(task, tapering(m, threads, rounds), threads))
    G, first = np.zeros((round_up(n, WIDTH), strips * lanes + span)), 0
    for j, count in zip(groups, counts, strict=True):
        row = tiles[first : (first := first + count)].transpose(1, 0, 2).reshape(WIDTH, -1)
        G[j : j + WIDTH, j - j % lanes :][:, : count * span] = row
    G = G[:n, :n]
    return np.where(np.tri(n, dtype=bool), G.T, G)
