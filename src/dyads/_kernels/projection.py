"""``W = B X``, ``Z = B' W`` and the squared lengths of the rows of a tall dense B, in one reading.

A block of rows is packed into strips, and stays in cache for all three. Vectors run across the
columns of X, so short rows need no sums over lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, round_up
from dyads._kernels.jit import kernel, step
from dyads._kernels.packing import LANES, WIDTH, pack, packing
from dyads._kernels.threads import added, run_each, tapering, threads_for

_ONE, _THREE = (0,), (0, 1, 2)
_TWO_SQUARES, _THREE_SQUARES = tuple(range(2 * WIDTH)), tuple(range(3 * WIDTH))
ONE_BY_THREE, TWO_BY_ONE = (_ONE, _THREE, _THREE_SQUARES), ((0, 1), _ONE, _TWO_SQUARES)
_BLOCK_CELLS = 1 << 14
_CALL_WORK = 1 << 30


@step
def _forward(P: Array, X: Array, T: Array, i: int, c: int, shape: Any, fetch: Any) -> None:
    """Rows from i on of some strips of ``T = B X``, from strip c on."""
    (rows, strips, cells), (data, ahead, pace) = shape, fetch
    tile = simd.zeros(P, LANES, cells)
    own = simd.spaced(rows, i, i + len(rows), WIDTH, 0)
    others = simd.spaced(strips, c, len(X), X.shape[1] * WIDTH, 0)
    for a in range(len(P)):
        for lane in range(WIDTH):
            simd.prefetch(data, ahead + (a * WIDTH + lane) * pace)
            b = simd.splat(P, simd.moved(own, a * P.shape[1] * WIDTH + lane), tile)
            x = simd.load(X, simd.moved(others, (a * WIDTH + lane) * WIDTH), tile, None)
            tile = simd.outer_add(tile, x, b)
    simd.store(T, simd.grid(simd.spaced(strips, c, len(T), T.shape[1] * WIDTH, 0), own), tile)


@step
def backward_tile(blocks: Any, a: int, c: int, height: int, shape: Any, fetch: Any) -> None:
    """Add ``B' T`` to Z, for some strips of B from a on and some strips of T from c on."""
    (P, T, Z), (own_strips, strips, cells), (data, ahead, pace) = blocks, shape, fetch
    tile = simd.zeros(P, LANES, cells)
    own = simd.grid(simd.spaced(own_strips, a, len(P) - 1, P.shape[1] * WIDTH, 0), LANES)
    others = simd.spaced(strips, c, len(T), T.shape[1] * WIDTH, 0)
    for i in range(height):
        simd.prefetch(data, ahead + i * pace)
        w = simd.load(T, simd.moved(others, i * WIDTH), tile, None)
        tile = simd.outer_add(tile, w, simd.splat(P, simd.moved(own, i * WIDTH), tile))
    rows = simd.grid(simd.spaced(own_strips, a, len(P), WIDTH, 0), LANES)
    rows = simd.spaced(rows, 0, Z.shape[1], WIDTH, 0)
    target = simd.grid(simd.spaced(strips, c, len(Z), Z.shape[1] * WIDTH, 0), rows)
    simd.store(Z, target, simd.add(tile, simd.load(Z, target, tile, None)))


@step
def multiply_block(P: Array, X: Array, T: Array, height: int, block: Any, parts: int) -> None:
    """``T = B X``, while the first of so many `parts` of the next block is fetched."""
    threes = len(X) - len(X) % 3
    for c in range(0, threes, 3):
        for i in range(0, height, WIDTH):
            fetch = _early(block, i, WIDTH, c == 0, parts)
            _forward(P, X, T, i, c, (LANES, _THREE, _THREE_SQUARES), fetch)
    for c in range(threes, len(X)):
        for i in range(0, height, 2 * WIDTH):
            fetch = _early(block, i, 2 * WIDTH, c == 0, parts)
            _forward(P, X, T, i, c, (_TWO_SQUARES, _ONE, _TWO_SQUARES), fetch)


@step
def _early(block: Any, i: int, rows: int, wanted: bool, parts: int) -> Any:
    """What the forward tile of these rows prefetches."""
    (data, stride, _, _, _, by_rows), top, _ = block
    if by_rows:
        return data, (top + i // parts) * stride, rows // parts if wanted else 0
    return data, top + i, stride if wanted else 0


@step
def _late(block: Any, a: int, columns: int, wanted: bool) -> Any:
    """Likewise for a backward tile, and the second half of the block."""
    (data, stride, _, _, _, by_rows), top, height = block
    if by_rows and wanted:
        return data, (top + height // 2) * stride + a * WIDTH * height // 2, columns // 2
    return data, 0, 0


@step
def row_squares(P: Array, i: int) -> Any:
    """The squared lengths of the rows from i on, one in each lane."""
    total = simd.zeros(P, LANES, LANES)
    rows = simd.spaced(LANES, i, i + WIDTH, WIDTH, 0)
    for a in range(len(P)):
        b = simd.load(P, simd.moved(rows, a * P.shape[1] * WIDTH), total, None)
        total = simd.multiply_add(b, b, total)
    return simd.fold(simd.transpose(total))


@step
def transpose_squares(T: Array, i: int) -> None:
    """Transpose the square from row i on in each strip, so that vectors run along the rows."""
    zero, rows = simd.zeros(T, LANES, LANES), simd.spaced(LANES, i, i + WIDTH, WIDTH, 0)
    for c in range(len(T)):
        cells = simd.moved(rows, c * T.shape[1] * WIDTH)
        simd.store(T, cells, simd.transpose(simd.load(T, cells, zero, None)))


@step
def write_columns(T: Array, top: int, height: int, W: Array) -> None:
    """From transposed squares to the block's rows of W, which is transposed."""
    zero = simd.zeros(T, LANES, (0,))
    for c in range(len(W)):
        for i in range(0, height, WIDTH):
            w = simd.load(T, (c // WIDTH * T.shape[1] + i + c % WIDTH) * WIDTH, zero, None)
            simd.store_some(W, c * W.shape[1] + top + i, simd.cast(w, W), height - i)


@kernel
def _project(source: Any, terms: Any, rows: Any, X: Array, scratch: Any, answers: Any) -> None:
    (first, last), (P, T, _), (W, squares) = rows, scratch, answers
    most, threes = P.shape[1] - 1, len(X) - len(X) % 3
    for top in range(first, last, most):
        height, block = min(most, last - top), (source, top + most, most)
        pack(source, terms, top, height, P, LANES)
        multiply_block(P, X, T, height, block, 2)
        for c in range(0, threes, 3):
            for a in range(len(P)):
                backward_tile(scratch, a, c, height, ONE_BY_THREE, _late(block, a, WIDTH, c == 0))
        for c in range(threes, len(X)):
            for a in range(0, len(P), 2):
                backward_tile(scratch, a, c, height, TWO_BY_ONE, _late(block, a, 2 * WIDTH, c == 0))
        for i in range(0, height, WIDTH):
            simd.store_some(squares, top + i, row_squares(P, i), height - i)
            transpose_squares(T, i)
        write_columns(T, top, height, W)


def _strips_for(rows: int, columns: int) -> Array:
    return aligned_zeros((-(-columns // WIDTH), round_up(rows, WIDTH) + WIDTH, WIDTH))


def in_strips(V: Array) -> Array:
    X, (n, k) = _strips_for(*V.shape), V.shape
    X[:, :n] = np.pad(V, ((0, 0), (0, -k % WIDTH))).reshape(n, len(X), WIDTH).swapaxes(0, 1)
    return X


def over_row_blocks(
    run: Callable[[tuple[int, int], Any], None], A: Array, by_rows: bool, shape: tuple[int, int]
) -> Array:
    """Call ``run(rows, (P, T, Z))`` on all rows of A, and return the sum of the Z, of `shape`."""
    (m, n), k = A.shape, shape[1]
    # Rows of a Fortran-ordered matrix are read in runs, which must not be too short.
    height = min(round_up(max(_BLOCK_CELLS // n, 32 if by_rows else 128), 2 * WIDTH), 128)

    def task(rows: tuple[int, int]) -> tuple[Array]:
        P, T = (aligned_zeros((-(-size // WIDTH), height + 1, WIDTH)) for size in (n, k))
        Z, chunk = _strips_for(*shape), height * (_CALL_WORK // (height * n * k) + 1)
        for first in range(*rows, chunk):
            run((first, min(first + chunk, rows[1])), (P, T, Z))
        return (Z,)

    threads = threads_for(m * n * (1 + k / 8))
    rounds = min(m // (threads * 2000), m * n // 4_000_000, 4)
    (Z,) = added(run_each(task, tapering(m, threads, rounds), threads))
    return np.asarray(Z.swapaxes(0, 1).reshape(Z.shape[1], -1)[: shape[0], :k])


def project(
    A: Array, shift: Array | None, terms: tuple[Array | None, ...], V: Array
) -> tuple[Array, Array, Array]:
    """W, Z and the rows' squared lengths, for the matrix B that `packing` describes."""
    (source, vectors), X = packing(A, shift, terms), in_strips(V)
    W, squares, own = np.empty((V.shape[1], len(A))), np.empty(len(A)), (*vectors, np.ones(1))

    def run(rows: tuple[int, int], scratch: Any) -> None:
        _project(source, own, rows, X, scratch, (W, squares))

    return W.T, over_row_blocks(run, A, source[5], V.shape), squares
