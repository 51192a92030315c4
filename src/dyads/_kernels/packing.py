"""Copying a block of rows of a dense matrix into strips, adjusted as they are read.

A strip is one vector wide, and holds its rows one after another. The kernels that multiply strips
then need to know nothing of the matrix's type, order, shift, centre or scales.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import frozen, padded
from dyads._kernels.dense import read_panel, source_of
from dyads._kernels.jit import step

AVAILABLE = simd.REGISTER_BYTES >= 32  # narrower vectors make the tiles too small to beat BLAS

WIDTH = simd.REGISTER_BYTES // 8
LANES = tuple(range(WIDTH))


@step
def _adjusted(a: Any, rows: Any, columns: Any) -> Any:
    (row_scale, left), (column_scale, right) = rows, columns
    centred = simd.subtract(a, simd.multiply(left, right))
    return simd.multiply(simd.multiply(centred, column_scale), row_scale)


@step
def _put(a: Any, rows: Any, by_column: Any, i: int, j: int, P: Array, size: int) -> None:
    columns = simd.load(by_column[0], j, a, None), simd.load(by_column[1], j, a, None)
    lane = j & (size - 1)
    simd.store(P, (j - lane) * P.shape[1] + i * size + lane, _adjusted(a, rows, columns))


@step
def _pack_rows(source: Any, terms: Any, top: int, height: int, P: Array, lanes: Any) -> None:
    data, stride, n, by_position, by_fibre = source
    (row_scale, scale_step), (left, left_step), column_scale, right, factor = terms
    like, size = simd.zeros(right, LANES, (0,)), len(lanes)
    whole = n - n % WIDTH
    for i in range(top, top + height):
        scale = simd.multiply(
            simd.splat(row_scale, i * scale_step, like), simd.splat(factor, 0, like)
        )
        rows, shifts = (
            (scale, simd.splat(left, i * left_step, like)),
            (by_position, 0, by_fibre, (i,)),
        )
        for j in range(0, whole, WIDTH):
            a = read_panel(data, (i * stride,), j, shifts, like, None)
            _put(a, rows, (column_scale, right), i - top, j, P, size)
        if whole < n:
            a = read_panel(data, (i * stride,), whole, shifts, like, n - whole)
            _put(a, rows, (column_scale, right), i - top, whole, P, size)


@step
def _pack_columns(source: Any, terms: Any, top: int, height: int, P: Array, lanes: Any) -> None:
    data, stride, n, by_position, by_fibre = source
    (row_scale, scale_step), (left, left_step), column_scale, right, factor = terms
    like, size = simd.zeros(right, LANES, (0,)), len(lanes)
    for j in range(0, n, WIDTH):
        starts, fibres = simd.spaced(LANES, j, n - 1, stride, top), simd.moved(LANES, j)
        shifts = (by_position, top, by_fibre, simd.spaced(LANES, j, n - 1, 1, 0))
        scale = simd.multiply(simd.splat(column_scale, fibres, like), simd.splat(factor, 0, like))
        columns, strip = (scale, simd.splat(right, fibres, like)), j // size * P.shape[1] * size
        for i in range(0, height, WIDTH):
            a = read_panel(data, starts, i, shifts, like, height - i)
            rows = (
                simd.load(row_scale, (top + i) * scale_step, like, height - i),
                simd.load(left, (top + i) * left_step, like, height - i),
            )
            cells = simd.spaced(LANES, i, P.shape[1] - 1, size, strip + j % size)
            simd.store(P, cells, simd.transpose(_adjusted(a, rows, columns)))


@step
def pack(source: Any, terms: Any, top: int, height: int, P: Array, lanes: Any) -> None:
    """Fill ``P[strip, row, lane]``, whose rows must outnumber `height`."""
    if source[5]:
        _pack_rows(source[:5], terms, top, height, P, lanes)
    else:
        _pack_columns(source[:5], terms, top, height, P, lanes)


@step
def next_block(source: Any, top: int, height: int, part: int) -> tuple[int, int]:
    """Where a loop over the rows starts to prefetch this part of a block, and how fast it goes."""
    _, stride, n, _, _, by_rows = source
    if by_rows:
        return top * stride + part * WIDTH * height, WIDTH if part * WIDTH < n else 0
    return min(part, n - 1) * stride + top, 1


def packing(A: Array, shift: Array | None, terms: tuple[Array | None, ...]) -> tuple[Any, Any]:
    """Kernel arguments for ``diag(row_scale) (A - shift - left right') diag(column_scale)``.

    `terms` is (row_scale, left, column_scale, right), with None for a part that is left out. The
    caller adds a last term: an array whose one number multiplies the whole block.
    """
    (by_rows, source), n = source_of(A, shift), A.shape[1]
    by_row = (
        (frozen(np.full(WIDTH, default)), 0) if x is None else (frozen(x, np.float64), 1)
        for x, default in zip(terms[:2], (1.0, 0.0), strict=True)
    )
    return (*source, by_rows), (*by_row, padded(terms[2], n, 1), padded(terms[3], n, 0))
