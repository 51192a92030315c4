"""The two inner loops of completion: a sweep over the cells, and a small solve for each line.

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
def _add_dots(totals: Any, A: Array, i: int, B: Array, lines: Any) -> Any:
    w = A.shape[1]
    rows = (lines[0] * w, lines[1] * w, lines[2] * w, lines[3] * w)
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


@kernel
def sweep(source: Any, lines: Any, terms: Any, blocks: Any, outputs: Any, t: Array) -> None:
    """Give each cell (i, j) a number t, then form ``sum t B[j]`` by i and ``sum t A[i]`` by j.

    t is ``dA[i] . B[j] + A[i] . dB[j]`` if there is a dA, and else the product of the cell's
    value and its lines' scales. An empty array leaves its part out.
    """
    (starts, indices), (values, row_scale, column_scale) = source, terms
    (A, B, dA, dB), (cells, gathered, scattered) = blocks, outputs
    for i in range(lines[0], lines[1]):
        p = at(starts, i)
        count = at(starts, i + 1) - p
        if dA.size:
            for q in range(0, count, 4):
                e = simd.spaced(_FOUR, q, count - 1, 1, p)
                four = at(indices, e[0]), at(indices, e[1]), at(indices, e[2]), at(indices, e[3])
                totals = _add_dots(simd.zeros(B, _EIGHT, _FOUR), dA, i, B, four)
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
        for c in range(0, gathered.shape[1], 32):
            if gathered.shape[1] - c > 16:
                _gather(run, B, gathered, i, c, _FOUR)
            else:
                _gather(run, B, gathered, i, c, _TWO)
        for c in range(0, scattered.shape[1], 32):
            if scattered.shape[1] - c > 16:
                _scatter(run, A, scattered, i, c, _FOUR)
            else:
                _scatter(run, A, scattered, i, c, _TWO)


@step
def _get(work: Array, e: int) -> Any:
    return simd.load(work, 8 * e, simd.zeros(work, _EIGHT, _ONE), None)


@step
def _packed(a: int, b: int) -> int:
    return (max(a, b) * (max(a, b) + 1) >> 1) + min(a, b)


@step
def _to_lanes(block: Array, top: int, last: int, work: Array) -> None:
    for c in range(0, block.shape[1], 8):
        lines = simd.spaced(_EIGHT, top, last, block.shape[1], c)
        tile = simd.transpose(simd.load(block, lines, _get(work, 0), None))
        simd.store(work, simd.spaced(_EIGHT, c, c + 8, 8, 0), tile)


@step
def _from_lanes(work: Array, block: Array, top: int, last: int) -> None:
    for c in range(0, block.shape[1], 8):
        tile = simd.load(work, simd.spaced(_EIGHT, c, c + 8, 8, 0), _get(work, 0), None)
        simd.store(block, simd.spaced(_EIGHT, top, last, block.shape[1], c), simd.transpose(tile))


@kernel
def solve(lines: Any, sums: Any, prior: Any, fixed: Any, outputs: Any, work: Any) -> None:
    """`blocks.solve_lines` in place, for eight lines at a time: one in each lane.

    The matrix, with the right side as a last row, is inverted by the symmetric sweep operator.
    """
    (G, h, weights), (skip, value), (misfits, log_dets) = sums, fixed, outputs
    (g, x, W, pivots, scalars), last = work, lines[1] - 1
    d = len(pivots) - 1
    size, zero = _packed(d, 0), simd.zeros(W, _EIGHT, _ONE)
    for top in range(lines[0], lines[1], 8):
        _to_lanes(G, top, last, g)
        _to_lanes(h, top, last, x)
        for lane in range(8):
            scalars[0, lane] = weights[min(top + lane, last)]
            scalars[1, lane], scalars[2, lane], scalars[3, lane] = 1.0, 0.0, value
        weight = _get(scalars, 0)
        for e in range(size + d):
            term = _get(g, e) if e < size else _get(x, e - size)
            simd.store(W, 8 * e, simd.multiply_add(weight, term, simd.splat(prior, e, zero)))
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
                    entry = simd.multiply_add(f, _get(pivots, b), _get(W, e + b))
                    simd.store(W, 8 * (e + b), entry)
                simd.store(W, 8 * _packed(a, k), simd.subtract(zero, f))
            simd.store(W, 8 * _packed(k, k), inverse)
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
        _from_lanes(g, G, top, last)
        _from_lanes(x, h, top, last)
        for lane in range(min(8, lines[1] - top)):
            misfits[top + lane] = scalars[0, lane]
            log_dets[top + lane] = scalars[2, lane] + math.log(scalars[1, lane])


@kernel
def multiply(matrices: Array, X: Array, out: Array) -> None:
    """``out[i] = X[i, :r] @ matrices[i]``, for matrices of r padded rows."""
    lines, r, w = matrices.shape
    for i in range(lines):
        for c in range(0, w, 8):
            total = simd.zeros(X, _EIGHT, _ONE)
            for k in range(r):
                row = simd.load(matrices, (i * r + k) * w + c, total, None)
                total = simd.multiply_add(simd.splat(X, i * w + k, total), row, total)
            simd.store(out, i * w + c, total)
