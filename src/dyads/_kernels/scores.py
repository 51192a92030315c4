"""``W = B X`` for a tall dense B, with W'W and two sums of squares for each row, in one reading.

The blocks and tiles are those of `projection`.
"""

from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.jit import kernel, step
from dyads._kernels.packing import LANES, WIDTH, pack, packing
from dyads._kernels.projection import (
    ONE_BY_THREE,
    TWO_BY_ONE,
    backward_tile,
    in_strips,
    multiply_block,
    over_row_blocks,
    row_squares,
    transpose_squares,
    write_columns,
)


class Scores(NamedTuple):
    """The sums are taken in float64, before anything is cast."""

    W: Array
    inner: Array | None  # W'W, if it was asked for
    weighted: Array  # each row's weighted sum of squares in W
    rests: Array  # each row's squared length in B, less that in W
    cancelled: int  # the rows whose rest is below the given share of that length


@step
def _add_inner(T: Array, Z: Array, height: int, block: Any) -> None:
    """Add to Z the strips of T'T that reach the upper triangle."""
    threes, no_fetch = len(T) - len(T) % 3, (block[0][0], 0, 0)
    for c in range(0, threes, 3):
        for a in range(c + 3):
            backward_tile((T, T, Z), a, c, height, ONE_BY_THREE, no_fetch)
    for c in range(threes, len(T)):
        for a in range(0, c + 1, 2):
            backward_tile((T, T, Z), a, c, height, TWO_BY_ONE, no_fetch)


@step
def _hand_over(P: Array, T: Array, top: int, height: int, given: Any, answers: Any) -> int:
    """Write the block's rows of each answer, and count those whose rest has cancelled."""
    (_, weights, share, _), (W, weighted, rests, sums), count = given, answers, 0
    zero = simd.zeros(P, LANES, (0,))
    for i in range(0, height, WIDTH):
        transpose_squares(T, i)
        plain, heavy = zero, zero
        for c in range(len(W)):
            w = simd.load(T, (c // WIDTH * T.shape[1] + i + c % WIDTH) * WIDTH, zero, None)
            square = simd.multiply(w, w)
            plain = simd.add(plain, square)
            heavy = simd.multiply_add(square, simd.splat(weights, c, zero), heavy)
        whole = row_squares(P, i)
        simd.store_some(weighted, top + i, simd.cast(heavy, weighted), height - i)
        simd.store(sums, i, whole)
        simd.store(sums, sums.shape[1] + i, plain)
    whole_row, kept, own = sums[0], sums[1], rests[top : top + height]
    for i in range(len(own)):
        own[i] = rest = max(whole_row[i] - kept[i], 0.0)
        count += rest < share * whole_row[i]
    write_columns(T, top, height, W)
    return count


@kernel
def _score(source: Any, terms: Any, rows: Any, given: Any, scratch: Any, answers: Any) -> int:
    (first, last), X, (P, T, Z), count = rows, given[0], scratch, 0
    most = P.shape[1] - 1
    for top in range(first, last, most):
        height, block = min(most, last - top), (source, top + most, most)
        pack(source, terms, top, height, P, LANES)
        multiply_block(P, X, T, height, block, 1)
        if given[3]:
            _add_inner(T, Z, height, block)
        count += _hand_over(P, T, top, height, given, answers)
    return count


def scores(
    A: Array,
    shift: Array | None,
    terms: tuple[Array | None, ...],
    V: Array,
    weights: Array,
    share: float,
    dtype: np.dtype[Any],
    with_inner: bool,
) -> Scores:
    """For the matrix B that `packing` describes."""
    m, k, (source, vectors) = len(A), V.shape[1], packing(A, shift, terms)
    W, weighted, rests = np.empty((k, m), dtype), np.empty(m, dtype), np.empty(m, dtype)
    given, own, counts = (
        (in_strips(V), weights, share, bool(with_inner)),
        (*vectors, np.ones(1)),
        [],
    )

    def run(rows: tuple[int, int], scratch: tuple[Array, ...]) -> None:
        answers = W, weighted, rests, np.empty((2, scratch[0].shape[1] + WIDTH))
        counts.append(_score(source, own, rows, given, scratch, answers))

    inner = over_row_blocks(run, A, source[5], (k, k))
    whole = np.triu(inner) + np.triu(inner, 1).T if with_inner else None
    return Scores(W.T, whole, weighted, rests, sum(counts))
