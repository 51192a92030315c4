"""Sums and sums of squares of the scaled columns, in one pass at the speed of memory.

With ``b = a * fibre_scale[i] * position_scale[j]`` for the number at position j of fibre i, the
kernels add up ``left * b`` and ``b * b``, either for each position or for each fibre. `left` runs
along the side that is summed over.

The sums are compensated, to the accuracy that `sums.depth` states. Each is a pair: new terms go
into its low part, which is carried into the high part after a short run.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import frozen, padded, round_up
from dyads._kernels.compressed import row_shares
from dyads._kernels.dense import read_panel, source_of
from dyads._kernels.jit import kernel, step
from dyads._kernels.sparse import at
from dyads._kernels.sums import RUN, pairwise
from dyads._kernels.threads import run_each, split, threads_for

_PANEL = (0, 1, 2, 3)
_LANES = (0,) * (simd.REGISTER_BYTES // 8)


@step
def _carry(high: float, low: float) -> tuple[float, float]:
    """Kahan's step: the rounded sum, and what rounding left out of it."""
    total = high + low
    return total, low - (total - high)


@step
def carry_vectors(high: Any, low: Any) -> Any:
    total = simd.add(high, low)
    return total, simd.subtract(low, simd.subtract(total, high))


@step
def _carry_positions(sums: Array, like: Any) -> None:
    """The first two rows of `sums` hold the low parts, and the last two the high parts."""
    half = 2 * sums.shape[1]
    for cell in range(0, half, len(_LANES)):
        high, low = simd.load(sums, half + cell, like, None), simd.load(sums, cell, like, None)
        high, low = carry_vectors(high, low)
        simd.store(sums, half + cell, high)
        simd.store(sums, cell, low)


@step
def _add_panel(panel: Any, i: int, j: int, factors: Any, sums: Any, totals: Any) -> Any:
    """Add to `sums` at position j, or else return the fibres' running `totals`."""
    fibre_scale, position_scale, left, by_position = factors
    fibres = simd.moved(_PANEL, i)
    b = simd.multiply(panel, simd.splat(fibre_scale, fibres, panel))
    b = simd.multiply(b, simd.load(position_scale, j, panel, None))
    if by_position:
        for order, other in enumerate((simd.splat(left, fibres, b), b)):
            cell = order * sums.shape[1] + j
            total = simd.add(simd.load(sums, cell, b, None), simd.fold(simd.multiply(b, other)))
            simd.store(sums, cell, total)
        return totals
    first = simd.multiply_add(b, simd.load(left, j, b, None), totals[0])
    return first, simd.multiply_add(b, b, totals[1])


@kernel
def _dense(source: Any, count: int, first: int, last: int, factors: Any, sums: Array) -> None:
    data, stride, size, by_position, by_fibre = source
    zero = simd.zeros(sums, _LANES, _PANEL)
    whole = size - size % len(_LANES)
    for i in range(first, last, len(_PANEL)):
        starts = simd.spaced(_PANEL, i, count - 1, stride, 0)
        shifts = (by_position, 0, by_fibre, simd.spaced(_PANEL, i, count - 1, 1, 0))
        totals, linear, squares = (zero, zero), zero, zero
        for start in range(0, whole, RUN * len(_LANES)):
            for j in range(start, min(start + RUN * len(_LANES), whole), len(_LANES)):
                simd.prefetch(
                    data, simd.moved(starts, j + (len(_PANEL) * stride if size < 4096 else 512))
                )
                panel = read_panel(data, starts, j, shifts, zero, None)
                totals = _add_panel(panel, i, j, factors, sums, totals)
            if not factors[3]:
                linear, linear_low = carry_vectors(linear, totals[0])
                squares, squares_low = carry_vectors(squares, totals[1])
                totals = (linear_low, squares_low)
        panel = read_panel(data, starts, whole, shifts, zero, size - whole)
        totals = _add_panel(panel, i, whole, factors, sums, totals)
        if not factors[3]:
            simd.store_sums(sums, i, simd.add(linear, totals[0]))
            simd.store_sums(sums, sums.shape[1] + i, simd.add(squares, totals[1]))
        elif (i - first) // len(_PANEL) % RUN == RUN - 1:
            _carry_positions(sums, zero)


@kernel
def _sparse(source: Any, first: int, last: int, factors: Any, sums: Array) -> None:
    """`sums` has a row for each column of the matrix, so that an entry touches one cache line."""
    starts, indices, values = source
    fibre_scale, position_scale, left, by_position = factors
    for i in range(first, last):
        scale, share = fibre_scale[i], left[i] if by_position else 0.0
        begin, end = np.uintp(at(starts, i)), np.uintp(at(starts, i + 1))
        if by_position:
            for p in range(begin, end):
                j = np.uintp(indices[p])
                b = values[p] * scale * position_scale[j]
                linear, linear_low = _carry(sums[j, 2], sums[j, 0] + share * b)
                squares, squares_low = _carry(sums[j, 3], sums[j, 1] + b * b)
                sums[j, 0], sums[j, 1] = linear_low, squares_low
                sums[j, 2], sums[j, 3] = linear, squares
            continue
        linear = squares = linear_low = squares_low = 0.0
        while begin < end:
            stop = min(begin + np.uintp(RUN), end)
            linear_run = squares_run = 0.0  # apart from the low parts, so that runs can overlap
            for p in range(begin, stop):
                j = np.uintp(indices[p])
                b = values[p] * scale * position_scale[j]
                linear_run += left[j] * b
                squares_run += b * b
            linear, linear_low = _carry(linear, linear_low + linear_run)
            squares, squares_low = _carry(squares, squares_low + squares_run)
            begin = stop
        sums[i, 0], sums[i, 1] = linear, squares


def _run(
    task: Any, shares: Any, shape: Any, by_rows: bool, terms: Any, interleaved: bool = False
) -> tuple[Array, Array]:
    (m, n), (row_scale, column_scale, left) = shape, terms
    scales = padded(row_scale, m, 1), padded(column_scale, n, 1)
    factors = (*(scales if by_rows else scales[::-1]), padded(left, m, 0), by_rows)
    # Threads that share out the rows each have their own sums; columns can share theirs.
    copies, parts = (len(shares), 4) if by_rows else (1, 2)
    size = round_up(len(scales[1]), len(_LANES))  # `_carry_positions` takes whole vectors
    sums = np.zeros((copies, size, parts) if interleaved else (copies, parts, size))
    run_each(lambda t: task(*shares[t], factors, sums[t % len(sums)]), range(len(shares)))
    with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN in its sums
        total = (pairwise(sums).T if interleaved else pairwise(sums))[:, :n]
        first, second = np.ascontiguousarray(total[:2] + total[2:] if by_rows else total)
    return first, second


def of_dense(A: Array, shift: Array | None, terms: Any) -> tuple[Array, Array]:
    """For the columns of ``A - shift``, where `terms` is (row scale, column scale, left)."""
    by_rows, source = source_of(A, shift)
    count, size = A.shape if by_rows else A.shape[::-1]
    source = (*source[:2], size, *source[3:])
    panels = split(round_up(count, len(_PANEL)) // len(_PANEL), threads_for(A.size / 2))
    shares = [(first * len(_PANEL), last * len(_PANEL)) for first, last in panels]
    return _run(lambda *rest: _dense(source, count, *rest), shares, A.shape, by_rows, terms)


def of_sparse(A: Any, terms: Any) -> tuple[Array, Array]:
    """Likewise for a CSR or CSC array."""
    source = frozen(A.indptr), frozen(A.indices), frozen(A.data)
    shares = row_shares(A.indptr, threads_for(A.nnz))
    by_rows = A.format == "csr"
    return _run(lambda *rest: _sparse(source, *rest), shares, A.shape, by_rows, terms, True)
