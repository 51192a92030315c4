"""The two inner loops of completion: a sweep over the cells, and a small solve for each row.

Blocks are stored by rows, padded with zeros to a multiple of eight columns.
"""

import math
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.jit import kernel, step
from dyads._kernels.sparse import at

_ONE, _TWO, _FOUR, _EIGHT = (0,), (0, 1), (0, 1, 2, 3), (0, 1, 2, 3, 4, 5, 6, 7)


@step
def _add_dots(totals: Any, A: Array, i: int, B: Array, four: Any) -> Any:
    w = A.shape[1]
    rows = (four[0] * w, four[1] * w, four[2] * w, four[3] * w)
    for c in range(0, w, 8):
        own = simd.load(A, i * w + c, totals, None)
        totals = simd.multiply_add(own, simd.load(B, simd.moved(rows, c), totals, None), totals)
    return totals


@step
def _gather(run: Any, B: Array, out: Array, i: int, c: int, group: Any) -> None:
    indices, p, count, t = run
    w = out.shape[1]
    columns, totals = simd.spaced(group, c // 8, w // 8 - 1, 8, 0), simd.zeros(B, _EIGHT, group)
    for q in range(count):
        row = simd.load(B, simd.moved(columns, at(indices, p + q) * w), totals, None)
        totals = simd.multiply_add(simd.splat(t, q, totals), row, totals)
    simd.store(out, simd.moved(columns, i * w), totals)


@step
def _scatter(run: Any, A: Array, out: Array, i: int, c: int, group: Any) -> None:
    indices, p, count, t = run
    w = out.shape[1]
    columns = simd.spaced(group, c // 8, w // 8 - 1, 8, 0)
    own = simd.load(A, simd.moved(columns, i * w), simd.zeros(A, _EIGHT, group), None)
    for q in range(count):
        row = simd.moved(columns, at(indices, p + q) * w)
        total = simd.multiply_add(simd.splat(t, q, own), own, simd.load(out, row, own, None))
        simd.store(out, row, total)


@step
def _gather_row(run: Any, B: Array, out: Array, i: int) -> None:
    """``out[i]`` becomes the sum of ``t B[j]`` over a run of cells."""
    for c in range(0, out.shape[1], 32):
        if out.shape[1] - c > 16:
            _gather(run, B, out, i, c, _FOUR)
        else:
            _gather(run, B, out, i, c, _TWO)


@step
def _scatter_row(run: Any, A: Array, out: Array, i: int) -> None:
    """Add ``t A[i]`` to ``out[j]`` for each cell of a run."""
    for c in range(0, out.shape[1], 32):
        if out.shape[1] - c > 16:
            _scatter(run, A, out, i, c, _FOUR)
        else:
            _scatter(run, A, out, i, c, _TWO)


@kernel
def sweep(source: Any, span: Any, terms: Any, blocks: Any, outputs: Any, t: Array) -> None:
    """Give each cell (i, j) a number t, then form ``sum t B[j]`` by i and ``sum t A[i]`` by j.

    t is ``dA[i] . B[j] + A[i] . dB[j]`` if there is a dA, and else the product of the cell's
    value and the scales of its row and column. An empty array leaves its part out.
    """
    (starts, indices), (values, row_scale, column_scale) = source, terms
    (A, B, dA, dB), (cells, gathered, scattered) = blocks, outputs
    for i in range(span[0], span[1]):
        p = at(starts, i)
        count = at(starts, i + 1) - p
        if dA.size:
            for q in range(0, count, 4):
                e = simd.spaced(_FOUR, q, count - 1, 1, p)
                four = at(indices, e[0]), at(indices, e[1]), at(indices, e[2]), at(indices, e[3])
                totals = _add_dots(simd.zeros(t, _EIGHT, _FOUR), dA, i, B, four)
                if dB.size:
                    totals = _add_dots(totals, A, i, dB, four)
                simd.store_sums(t, q, totals)
        else:
            scale = row_scale[i] if len(row_scale) else 1.0
            for q in range(count):
                value = scale * values[np.uintp(p + q)] if len(values) else scale
                if len(column_scale):
                    value *= column_scale[np.uintp(indices[np.uintp(p + q)])]
                t[np.uintp(q)] = value
        for q in range(count if len(cells) else 0):
            cells[np.uintp(p + q)] = t[np.uintp(q)]
        run = indices, p, count, t
        _gather_row(run, B, gathered, i)
        _scatter_row(run, A, scattered, i)


@step
def _get(work: Array, e: int) -> Any:
    return simd.load(work, 8 * e, simd.zeros(work, _EIGHT, _ONE), None)


@step
def _packed(a: int, b: int) -> int:
    return (max(a, b) * (max(a, b) + 1) >> 1) + min(a, b)


@step
def _rows(panel: Array, w: int) -> Any:
    """Where the panel's eight rows begin, in a block of this width."""
    a, b, c, d = panel[0] * w, panel[1] * w, panel[2] * w, panel[3] * w
    return a, b, c, d, panel[4] * w, panel[5] * w, panel[6] * w, panel[7] * w


@step
def _to_lanes(block: Array, panel: Array, work: Array) -> None:
    rows = _rows(panel, block.shape[1])
    for c in range(0, block.shape[1], 8):
        tile = simd.transpose(simd.load(block, simd.moved(rows, c), _get(work, 0), None))
        simd.store(work, simd.spaced(_EIGHT, c, c + 8, 8, 0), tile)


@step
def _from_lanes(work: Array, block: Array, panel: Array) -> None:
    rows = _rows(panel, block.shape[1])
    for c in range(0, block.shape[1], 8):
        tile = simd.load(work, simd.spaced(_EIGHT, c, c + 8, 8, 0), _get(work, 0), None)
        simd.store(block, simd.moved(rows, c), simd.transpose(tile))


@step
def _invert(W: Array, pivots: Array, scalars: Array, skip: int) -> None:
    """The sweep operator (Goodnight, 1979) on a matrix with its right side as a last row.

    It leaves minus the inverse, and the solution. The determinant is ``scalars[1] e^scalars[2]``.
    """
    d, zero = len(pivots) - 1, simd.zeros(W, _EIGHT, _ONE)
    for k in range(d):
        if k == skip:
            continue
        for a in range(d + 1):
            simd.store(pivots, 8 * a, _get(W, _packed(a, k)))
        for lane in range(8):
            pivot = pivots[k, lane]
            scalars[0, lane] = -1 / pivot
            scalars[1, lane] *= pivot
            if not 1e-100 < scalars[1, lane] < 1e100:  # a negative pivot leaves NaN
                scalars[2, lane] += math.log(scalars[1, lane])
                scalars[1, lane] = 1.0
        inverse = _get(scalars, 0)
        for a in range(d + 1):
            f, e = simd.multiply(_get(pivots, a), inverse), _packed(a, 0)
            for b in range(0 if a == k else a + 1):
                simd.store(W, 8 * (e + b), simd.multiply_add(f, _get(pivots, b), _get(W, e + b)))
            simd.store(W, 8 * _packed(a, k), simd.subtract(zero, f))
        simd.store(W, 8 * _packed(k, k), inverse)


@step
def _moments(W: Array, g: Array, x: Array, scalars: Array, d: int, skip: int) -> None:
    """Replace G and h by the moments and the means, and leave the misfit in ``scalars[0]``."""
    size, zero = _packed(d, 0), simd.zeros(W, _EIGHT, _ONE)
    half = diagonal = zero  # the misfit is 2 * half - diagonal
    for a in range(d):
        mean = _get(scalars, 3)
        if a != skip:
            shift = simd.multiply(mean, _get(W, _packed(a, skip))) if skip >= 0 else zero
            mean = simd.subtract(_get(W, size + a), shift)
        half = simd.subtract(half, simd.multiply(mean, _get(x, a)))
        simd.store(x, 8 * a, mean)
        for b in range(a + 1):
            e, moment = _packed(a, b), simd.multiply(mean, _get(x, b))
            if a != skip and b != skip:
                moment = simd.subtract(moment, _get(W, e))
            term = simd.multiply(moment, _get(g, e))
            half = simd.add(half, term)
            simd.store(g, 8 * e, moment)
        diagonal = simd.add(diagonal, term)
    simd.store(scalars, 0, simd.subtract(simd.add(half, half), diagonal))


@step
def _read_row(cells: Any, i: int, G: Array, h: Array, t: Any) -> float:
    """Row i's G and h, from the other side's moments and means. Returns its q."""
    (starts, indices, values, floor), (moments, means, scale) = cells[0], cells[1]
    p, squares = at(starts, i), 0.0
    count = at(starts, i + 1) - p
    for q in range(count):
        weight, value = scale[np.uintp(indices[np.uintp(p + q)])], values[np.uintp(p + q)]
        t[0][np.uintp(q)], t[1][np.uintp(q)] = weight, weight * value
        squares += weight * (value * value + floor)
    _gather_row((indices, p, count, t[0]), moments, G, i)
    _gather_row((indices, p, count, t[1]), means, h, i)
    return squares


@step
def _spread_row(cells: Any, i: int, weight: float, moments: Array, means: Array, t: Any) -> None:
    """Add row i's share to the other side's G, h and q."""
    (starts, indices, values, floor), (G, h, squares) = cells[0], cells[3]
    p = at(starts, i)
    count = at(starts, i + 1) - p
    for q in range(count):
        value = values[np.uintp(p + q)]
        t[0][np.uintp(q)], t[1][np.uintp(q)] = weight, weight * value
        squares[np.uintp(indices[np.uintp(p + q)])] += weight * (value * value + floor)
    _scatter_row((indices, p, count, t[0]), moments, G, i)
    _scatter_row((indices, p, count, t[1]), means, h, i)


@kernel
def solve(rows: Array, sums: Any, prior: Any, outputs: Any, cells: Any, work: Any) -> None:
    """`blocks.solve_rows` in place, for eight rows at a time: one in each lane.

    With `cells` (see `blocks.FusedCells`), the rows' sums are gathered just before, and their share
    of the other side's sums is scattered just after, while all of it is in cache.
    """
    (G, h, weights), (packed, skip, value), (misfits, log_dets) = sums, prior, outputs
    (g, x, W, pivots, scalars), panel, t = work
    tops, bottom, slope = cells[2]
    d = len(pivots) - 1
    size = _packed(d, 0)
    for top in range(0, len(rows), 8):
        real = min(8, len(rows) - top)
        for lane in range(8):
            i = panel[lane] = rows[top + min(lane, real - 1)]
            scalars[0, lane], scalars[1, lane] = weights[i], 1.0
            scalars[2, lane], scalars[3, lane] = 0.0, value
            misfits[i] = _read_row(cells, i, G, h, t) if len(tops) else 0.0
        _to_lanes(G, panel, g)
        _to_lanes(h, panel, x)
        weight = _get(scalars, 0)
        for e in range(size + d):
            term = _get(g, e) if e < size else _get(x, e - size)
            simd.store(W, 8 * e, simd.multiply_add(weight, term, simd.splat(packed, e, weight)))
        _invert(W, pivots, scalars, skip)
        _moments(W, g, x, scalars, d, skip)
        _from_lanes(g, G, panel)
        _from_lanes(x, h, panel)
        for lane in range(real):
            i = panel[lane]
            misfits[i] += scalars[0, lane]
            log_dets[i] = scalars[2, lane] + math.log(scalars[1, lane])
            if len(tops):
                _spread_row(cells, i, tops[i] / (bottom + slope * max(misfits[i], 0.0)), G, h, t)


@kernel
def multiply(matrices: Array, X: Array, out: Array) -> None:
    """``out[i] = X[i, :r] @ matrices[i]``, for matrices of r padded rows."""
    count, r, w = matrices.shape
    for i in range(count):
        for c in range(0, w, 8):
            total = simd.zeros(X, _EIGHT, _ONE)
            for k in range(r):
                row = simd.load(matrices, (i * r + k) * w + c, total, None)
                total = simd.multiply_add(simd.splat(X, i * w + k, total), row, total)
            simd.store(out, i * w + c, total)
