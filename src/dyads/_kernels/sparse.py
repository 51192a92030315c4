"""Products with a compressed sparse matrix, by rows (CSR) or by columns (CSC).

A block of four or eight vectors is stored by rows, so that every stored number costs one
multiply-add within one cache line. The kernels compute the formula of ``dense``; the length of
`lanes` is the width. Indices must be in range, and none may repeat within a row or column.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.dense import drain
from dyads._kernels.jit import kernel, step

# Enough rows for the popular columns' part of X, and then of Z, to stay in the nearest cache.
SHORT_BATCH = 32

_FOUR = (0, 1, 2, 3)
STREAM_AHEAD = 512  # stored numbers between a prefetch and their use


@step
def at(array: Array, p: int) -> Any:
    return np.intp(array[np.uintp(p)])  # unsigned, to skip the test for a negative index


@step
def _four_rows(indices: Array, p: int, base: int, width: int) -> Any:
    a, b, c, d = at(indices, p), at(indices, p + 1), at(indices, p + 2), at(indices, p + 3)
    return simd.moved((a * width, b * width, c * width, d * width), -base * width)


@step
def _prefetch_entries(indices: Array, values: Array, p: int, ahead: int | None) -> None:
    if ahead is not None:
        simd.prefetch(values, p + ahead)
        simd.prefetch(indices, p + ahead)


@step
def _gather(run: Any, ahead: int | None, far: int | None, B: Array, base: int, lanes: Any) -> Any:
    """The sum of ``values[q] * B[indices[q] - base]`` over a run of entries.

    Rows of B that are out of cache are asked for `far` entries ahead. Those set the pace, so
    unrolling the loop would only add a branch to miss.
    """
    indices, values, p, end = run
    totals = simd.zeros(B, lanes, _FOUR)
    while far is None and p + 4 <= end:
        _prefetch_entries(indices, values, p, ahead)
        rows = simd.load(B, _four_rows(indices, p, base, len(lanes)), totals, None)
        totals = simd.multiply_add(simd.splat_run(values, p, _FOUR, totals), rows, totals)
        p += 4
    total, later = simd.fold(totals), _within(indices, end, far)
    for q in range(p, min(end, p + 3) if far is None else end):
        if far is not None:
            simd.prefetch(B, at(indices, q + later) * len(lanes))
        row = simd.load(B, (at(indices, q) - base) * len(lanes), total, None)
        total = simd.multiply_add(simd.splat(values, q, total), row, total)
    return total


@step
def _scatter(run: Any, ahead: int | None, far: int | None, B: Array, base: int, w: Any) -> None:
    """``B[indices[q] - base] += values[q] * w`` over a run of entries."""
    indices, values, p, end = run
    while far is None and p + 4 <= end:
        _prefetch_entries(indices, values, p, ahead)
        # Four loads before any store: the processor need not guess whether they collide.
        rows = _four_rows(indices, p, base, simd.width(w))
        weights = simd.splat_run(values, p, _FOUR, w)
        simd.store(B, rows, simd.multiply_add(weights, w, simd.load(B, rows, w, None)))
        p += 4
    later = _within(indices, end, far)
    for q in range(p, min(end, p + 3) if far is None else end):
        if far is not None:
            simd.prefetch(B, at(indices, q + later) * simd.width(w))
        row, weight = (at(indices, q) - base) * simd.width(w), simd.splat(values, q, w)
        simd.store(B, row, simd.multiply_add(weight, w, simd.load(B, row, w, None)))


@step
def _within(indices: Array, end: int, far: int | None) -> int:
    return 0 if far is None else min(far, len(indices) - end)


@step
def turn(product: Any, i: int, terms: Any, blocks: Any, column: int) -> Any:
    """Finish row i of W from the plain product, and return what it multiplies row i of A by."""
    (scale, left, offset), (X, W, _, totals) = terms, blocks
    w = simd.cast(product, totals)
    cell, valid = i * W.shape[1] + column, W.shape[1] - column
    if X.size:
        if len(left):
            term = simd.multiply(simd.splat(left, i, w), simd.load(offset, 0, w, None))
            w = simd.subtract(w, term)
        if len(scale):
            w = simd.multiply(w, simd.splat(scale, i, w))
        if W.size:
            simd.prefetch(W, cell + 4 * W.shape[1] + simd.width(w) - 1)
            simd.store_some(W, cell, w, valid)
    else:
        w = simd.load(W, cell, w, valid)
    if len(scale):
        w = simd.multiply(w, simd.splat(scale, i, w))
    if len(left):
        total = simd.multiply_add(simd.splat(left, i, w), w, simd.load(totals, 0, w, None))
        simd.store(totals, 0, total)
    return w


@kernel
def sweep_rows(
    source: Any, rows: Any, terms: Any, blocks: Any, column: int, T: Array, lanes: Any
) -> None:
    """CSR: a batch of rows is multiplied by X into T, then scattered into Z.

    A Z in float32 is drained into `sums` after every `short_rows`.
    """
    (starts, indices, values, far, sums, short_rows), (first, last) = source, rows
    X, _, Z, _ = blocks
    zero = simd.zeros(T, lanes, (0,))
    for top in range(first, last, len(T)):
        batch = range(top, min(top + len(T), last))
        for i in batch:
            p, end = at(starts, i), at(starts, i + 1 if X.size else i)
            w = _gather((indices, values, p, end), STREAM_AHEAD, far, X, 0, lanes)
            simd.store(T, (i - top) * len(lanes), turn(w, i, terms, blocks, column))
        if not Z.size:
            continue
        for i in batch:
            p, end = at(starts, i), at(starts, i + 1)
            w = simd.load(T, (i - top) * len(lanes), zero, None)
            if X.size and len(T) <= SHORT_BATCH:  # the entries are still in cache
                _scatter((indices, values, p, end), None, far, Z, 0, w)
            else:
                _scatter((indices, values, p, end), STREAM_AHEAD, far, Z, 0, w)
        if (top - first + len(T)) % short_rows < len(T) or top + len(T) >= last:
            drain(Z, sums)


@step
def _column_run(source: Any, j: int) -> Any:
    """Column j's entries in this tile, and how far ahead to prefetch while reading them.

    What follows a run in memory belongs to other tiles, so a later column's run is fetched.
    """
    begins, ends, indices, values = source
    p, end = at(begins, j), at(ends, j)
    later = min(j + (2 if end - p > 128 else 6), len(begins) - 1)
    _prefetch_entries(indices, values, at(begins, later), 0)
    ahead = STREAM_AHEAD if end - p > 4 * STREAM_AHEAD else at(begins, later) - p + 8
    return (indices, values, p, end), ahead


@kernel
def sweep_columns(
    source: Any, rows: Any, terms: Any, blocks: Any, column: int, T: Array, lanes: Any
) -> None:
    """CSC: the entries of a tile of rows are scattered into T, then gathered from it."""
    (first, last), (X, _, Z, _) = rows, blocks
    zero, width, n = simd.zeros(T, lanes, (0,)), len(lanes), len(source[0])
    if X.size:
        for i in range(last - first):
            simd.store(T, i * width, zero)
        for j in range(n):
            run, ahead = _column_run(source, j)
            _scatter(run, ahead, None, T, first, simd.load(X, j * width, zero, None))
    for i in range(first, last):
        w = simd.load(T, (i - first) * width, zero, None)
        simd.store(T, (i - first) * width, turn(w, i, terms, blocks, column))
    if Z.size:
        for j in range(n):
            run, ahead = _column_run(source, j)
            z = simd.cast(_gather(run, ahead, None, T, first, lanes), Z)
            simd.store(Z, j * width, simd.add(z, simd.load(Z, j * width, z, None)))
