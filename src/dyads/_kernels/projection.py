"""``W = B X``, ``Z = B' W`` and the squared lengths of the rows of a tall dense B, in one reading.

A block of rows is packed into strips, and stays in cache for all three. Vectors run across the
columns of X, so short rows need no sums over lanes.
"""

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
def _backward(blocks: Any, a: int, c: int, height: int, shape: Any, fetch: Any) -> None:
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
def _hand_over(P: Array, T: Array, top: int, height: int, W: Array, squares: Array) -> None:
    """Write the block's rows of W, which is transposed, and their squared lengths."""
    zero = simd.zeros(P, LANES, LANES)
    for i in range(0, height, WIDTH):
        rows, total = simd.spaced(LANES, i, i + WIDTH, WIDTH, 0), zero
        for a in range(len(P)):
            b = simd.load(P, simd.moved(rows, a * P.shape[1] * WIDTH), zero, None)
            total = simd.multiply_add(b, b, total)
        simd.store_some(squares, top + i, simd.fold(simd.transpose(total)), height - i)
        for c in range(len(T)):
            cells = simd.moved(rows, c * T.shape[1] * WIDTH)
            simd.store(T, cells, simd.transpose(simd.load(T, cells, zero, None)))
    for c in range(len(W)):
        for i in range(0, height, WIDTH):
            w = simd.load(T, (c // WIDTH * T.shape[1] + i + c % WIDTH) * WIDTH, zero, None)
            simd.store_some(W, c * W.shape[1] + top + i, w, height - i)


@kernel
def _project(source: Any, terms: Any, rows: Any, X: Array, scratch: Any, answers: Any) -> None:
    (first, last), (P, T), (W, Z, squares) = rows, scratch, answers
    most, threes = P.shape[1] - 1, len(X) - len(X) % 3
    for top in range(first, last, most):
        height, block = min(most, last - top), (source, top + most, most)
        pack(source, terms, top, height, P, LANES)
        for c in range(0, threes, 3):
            for i in range(0, height, WIDTH):
                fetch = _early(block, i, WIDTH, c == 0)
                _forward(P, X, T, i, c, (LANES, _THREE, _THREE_SQUARES), fetch)
            for a in range(len(P)):
                fetch = _late(block, a, WIDTH, c == 0)
                _backward((P, T, Z), a, c, height, (_ONE, _THREE, _THREE_SQUARES), fetch)
        for c in range(threes, len(X)):
            for i in range(0, height, 2 * WIDTH):
                fetch = _early(block, i, 2 * WIDTH, c == 0)
                _forward(P, X, T, i, c, (_TWO_SQUARES, _ONE, _TWO_SQUARES), fetch)
            for a in range(0, len(P), 2):
                fetch = _late(block, a, 2 * WIDTH, c == 0)
                _backward((P, T, Z), a, c, height, ((0, 1), _ONE, _TWO_SQUARES), fetch)
        _hand_over(P, T, top, height, W, squares)


@step
def _early(block: Any, i: int, rows: int, wanted: bool) -> Any:
    """What the forward tile of these rows prefetches. In all, that is half of the next block."""
    (data, stride, _, _, _, by_rows), top, _ = block
    if by_rows:
        return data, (top + i // 2) * stride, rows // 2 if wanted else 0
    return data, top + i, stride if wanted else 0


@step
def _late(block: Any, a: int, columns: int, wanted: bool) -> Any:
    """Likewise for a backward tile, and the other half."""
    (data, stride, _, _, _, by_rows), top, height = block
    if by_rows and wanted:
        return data, (top + height // 2) * stride + a * WIDTH * height // 2, columns // 2
    return data, 0, 0


def project(
    A: Array, shift: Array | None, terms: tuple[Array | None, ...], V: Array
) -> tuple[Array, Array, Array]:
    """W, Z and the rows' squared lengths, for the matrix B that `packing` describes."""
    (m, n), k, (source, vectors) = A.shape, V.shape[1], packing(A, shift, terms)
    strips, groups = -(-n // WIDTH), -(-k // WIDTH)
    # Rows of a Fortran-ordered matrix are read in runs, which must not be too short.
    height = min(round_up(max(_BLOCK_CELLS // n, 32 if source[5] else 128), 2 * WIDTH), 128)
    X = aligned_zeros((groups, (strips + 1) * WIDTH, WIDTH))
    X[:, :n] = np.pad(V, ((0, 0), (0, -k % WIDTH))).reshape(n, groups, WIDTH).swapaxes(0, 1)
    W, squares, own = np.empty((k, m)), np.empty(m), (*vectors, np.ones(1))

    def task(rows: tuple[int, int]) -> tuple[Array]:
        scratch = tuple(aligned_zeros((count, height + 1, WIDTH)) for count in (strips, groups))
        Z, chunk = aligned_zeros(X.shape), height * (_CALL_WORK // (height * n * k) + 1)
        for first in range(*rows, chunk):
            _project(source, own, (first, min(first + chunk, rows[1])), X, scratch, (W, Z, squares))
        return (Z,)

    threads = threads_for(m * n * (1 + k / 8))
    rounds = min(m // (threads * 2000), m * n // 4_000_000, 4)
    (Z,) = added(run_each(task, tapering(m, threads, rounds), threads))
    return W.T, Z.swapaxes(0, 1).reshape(-1, groups * WIDTH)[:n, :k], squares
