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
from dyads._kernels.jit import kernel, step
from dyads._kernels.moments import carry_vectors
from dyads._kernels.packing import LANES, WIDTH, next_block, pack, packing
from dyads._kernels.sums import RUN, SINGLE_RUN, pairwise
from dyads._kernels.threads import added, run_each, tapering, thread_count

_STRIPS, _FOUR = (0, 1, 2), (0, 1, 2, 3)
_TILE = tuple(range(WIDTH * len(_STRIPS)))
_HEIGHT = 256  # rows in a block: one strip stays in the first-level cache
_STRIP_ROWS = _HEIGHT + 1  # the extra row keeps strips out of each other's cache sets
_GOLDEN = 0.6180339887498949


@step
def _add_moments(P: Array, height: int, sums: Array | None) -> None:
    """Add the columns' sums and squares to ``sums[strip, order, high or low part]``."""
    if sums is not None:
        zero = simd.zeros(P, LANES, _FOUR)
        for a in range(len(P)):
            simd.store(P, (a * _STRIP_ROWS + height) * WIDTH, simd.fold(zero))  # pads the last run
            for start in range(0, height, len(_FOUR) * RUN):
                linear, squares = zero, zero
                for i in range(start, min(start + len(_FOUR) * RUN, height), len(_FOUR)):
                    rows = simd.spaced(_FOUR, i, height, WIDTH, a * _STRIP_ROWS * WIDTH)
                    b = simd.load(P, rows, zero, None)
                    linear, squares = simd.add(linear, b), simd.multiply_add(b, b, squares)
                for order, run in enumerate((simd.fold(linear), simd.fold(squares))):
                    cell = (2 * a + order) * 2 * WIDTH
                    low = simd.add(simd.load(sums, cell + WIDTH, run, None), run)
                    high, low = carry_vectors(simd.load(sums, cell, run, None), low)
                    simd.store(sums, cell, high)
                    simd.store(sums, cell + WIDTH, low)


@kernel
def _add_gram(source: Any, terms: Any, rows: Any, P: Array, totals: Any, lanes: Any) -> None:
    """Add to the tiles, which cover the upper triangle in the order of the loops below."""
    tiles, sums = totals
    (first, last, run), data, n, size, factors = rows, source[0], source[2], len(lanes), terms[-1]
    single, strip = size > WIDTH, _STRIP_ROWS * size
    zero, wide = simd.zeros(P, lanes, _TILE), simd.zeros(tiles, lanes, (0,))
    cells = simd.spaced(_TILE, 0, len(_TILE), size, 0)
    for top in range(first, last, _HEIGHT):
        height = min(_HEIGHT, last - top)
        # Equal cells would round alike, and their errors add up. So each block has its own unit.
        factors[0] = 1 + top // _HEIGHT * _GOLDEN % 1 if single else 1
        factors[1] = 1 / factors[0] ** 2
        pack(source, terms, top, height, P, lanes)
        _add_moments(P, height, sums)
        count = 0
        for end in range(len(P), 0, -len(_STRIPS)):
            others = simd.spaced(_STRIPS, max(end - len(_STRIPS), 0), len(P) - 1, strip, 0)
            for j in range(0, min(end * size, n), WIDTH):
                columns = simd.moved(LANES, j // size * strip + j % size)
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
    return _run(A, shift, terms, single, False)[0]


def with_moments(A: Array, shift: Array | None) -> tuple[Array, Array, Array]:
    """The same for ``A - shift``, then the column sums and squares that `moments` would give."""
    with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN in its sums
        G, sums = _run(A, shift, (None,) * 4, False, True)
        first, second = pairwise(np.array(sums)).sum(axis=2).swapaxes(0, 1).reshape(2, -1)
    return G, first[: len(G)], second[: len(G)]


def _single_run(A: Array) -> int:
    """The noise is about the root of this over the rows. Too much of it would cost another pass."""
    if A.dtype == np.float32 or len(A) >= 640 * SINGLE_RUN:
        return SINGLE_RUN
    return SINGLE_RUN // (2 if len(A) >= 240 * SINGLE_RUN else 4)


def _run(
    A: Array, shift: Array | None, terms: tuple[Array | None, ...], single: bool, moments: bool
) -> tuple[Array, list[Any]]:
    (m, n), (source, vectors) = A.shape, packing(A, shift, terms)
    precision, lanes = (np.float32, 2 * WIDTH) if single else (np.float64, WIDTH)
    strips, span = -(-n // lanes), len(_STRIPS) * lanes
    ends, run = range(strips, 0, -len(_STRIPS)), _single_run(A) if single else _HEIGHT
    counts = [-(-min(end * lanes, n) // WIDTH) for end in ends]

    def task(rows: tuple[int, int]) -> tuple[Array, Array | None]:
        P = aligned_zeros((strips, _STRIP_ROWS, lanes), precision)
        tiles, own = aligned_zeros((sum(counts), WIDTH, span)), (*vectors, np.ones(2))
        totals = tiles, np.zeros((strips, 2, 2, WIDTH)) if moments else None
        chunk = _HEIGHT * max(1, (1 << 24) // n**2)  # short calls, so that Ctrl-C is seen
        for first in range(*rows, chunk):
            part = first, min(first + chunk, rows[1]), run
            _add_gram(source, own, part, P, totals, (0,) * lanes)
        return totals

    threads = min(thread_count(), max(4, m // n))  # each share holds half of an n x n matrix
    rounds = min(m // (threads * max(12 * n, 4096)), 5)
    parts = run_each(task, tapering(m, threads, rounds), threads)
    (tiles,) = added([part[:1] for part in parts])
    G, first = np.zeros((round_up(n, WIDTH), strips * lanes)), 0
    for end, count in zip(ends, counts, strict=True):
        left, panel = max(end * lanes - span, 0), tiles[first : (first := first + count)]
        G[: count * WIDTH, left : end * lanes] = panel.reshape(-1, span)[:, : end * lanes - left]
    G = G[:n, :n]
    return np.where(np.tri(n, dtype=bool), G.T, G), [sums for _, sums in parts]
