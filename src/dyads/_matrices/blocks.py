"""Work done on dense row blocks.

The functions that dispatch on the storage serve data in any place. The others need it in memory.
"""

from collections.abc import Callable, Iterator
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._kernels.sums import RUN, compensated, pairwise
from dyads._kernels.threads import run_each, tapering, threads_for
from dyads._matrices.protocol import Adjustment, Storage, working_dtype
from dyads._matrices.rows import Rows, squared_lengths

Blocks = Iterator[tuple[int, Array]]
Answer = TypeVar("Answer")

_CACHED_CELLS = 1 << 16  # a block of this size stays in a core's cache between operations
_SQUARE_ROWS = 1024  # rows in a block that is multiplied by itself, to keep BLAS near its peak


def over_blocks(
    storage: Storage,
    adjustment: Adjustment,
    task: Callable[[Blocks], Answer],
    *,
    least_rows: int = 1,
    square: bool = False,
) -> list[Answer]:
    """Give each share of the adjusted row blocks to `task`, in the order of the rows.

    `square` says that the task holds an n x n matrix. Threads then get many rows each, or else
    there is one task, and BLAS uses the cores.
    """
    m, n = storage.shape
    height = max(_CACHED_CELLS // n, _SQUARE_ROWS if square else least_rows)
    threads = 1 if storage.traits.opaque else threads_for(m * n / 2)
    if square and m < 4 * n * threads:
        threads, height = 1, max(height, n)

    def run(rows: tuple[int, int]) -> Answer:
        blocks = storage.row_blocks(*rows, height)
        with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN in its sums
            return task((first, adjustment.apply(block, first)) for first, block in blocks)

    return run_each(run, tapering(m, threads, min(m // (threads * 32 * height), 5)), threads)


@singledispatch
def dense_copy(storage: Storage, adjustment: Adjustment) -> Array:
    whole = np.empty(storage.shape, working_dtype(storage.dtype))

    def task(blocks: Blocks) -> None:
        for first, block in blocks:
            whole[first : first + len(block)] = block

    over_blocks(storage, adjustment, task, least_rows=64)
    return whole


@singledispatch
def dense_columns(storage: Storage, adjustment: Adjustment, columns: Array, meter: Meter) -> Array:
    """A copy of some columns. The meter counts a pass only if they cannot be read alone."""
    block, transpose = np.empty((len(columns), storage.shape[0])), storage.transposed()
    ends = (np.flatnonzero(np.diff(columns, append=-2) != 1) + 1).tolist()
    for first, end in zip([0, *ends], ends, strict=False):  # runs of neighbours
        run = transpose.row_blocks(columns[first], columns[end - 1] + 1, end - first)
        block[first:end] = next(run)[1]
    return adjustment.on_columns(columns).apply(block.T, 0)


@singledispatch
def for_each_row(
    storage: Storage, adjustment: Adjustment, function: Callable[..., Array], *others: Rows
) -> Rows:
    """A real number for each row, from ``function(block, *the same rows of the others)``."""
    numbers = np.zeros(storage.shape[0])

    def task(blocks: Blocks) -> None:
        for first, block in blocks:
            rows = slice(first, first + len(block))
            numbers[rows] = function(block, *(X[rows] for X in others))

    over_blocks(storage, adjustment, task, least_rows=16)
    return numbers


@singledispatch
def gram_by_blocks(
    storage: Storage, adjustment: Adjustment, prepare: Callable[[Array], Array] = lambda B: B
) -> Array:
    """The sum of B^H B over the row blocks B, each passed through `prepare` first."""

    def task(blocks: Blocks) -> Any:
        total, term = 0, None
        for _, raw in blocks:
            block = prepare(raw)
            term = np.matmul(block.conj().T, block, out=term)
            total += term
        return total

    total, *others = over_blocks(storage, adjustment, task, square=True)
    for part in others:
        total += part
    return total


@singledispatch
def gram_depth(storage: Storage) -> float:
    """The most additions that a term goes through in `gram_by_blocks`."""
    m, n = storage.shape
    height = max(_CACHED_CELLS // n, _SQUARE_ROWS, n)
    return min(m, height + 2 * m / _SQUARE_ROWS)


def _column_moments(block: Array, left: Array | None) -> Array:
    """``left @ block`` and the columns' squared lengths, from short runs added in pairs."""
    m, n = block.shape
    if left is None:
        return np.array([np.zeros(n), squared_lengths(block, axis=0)])
    if m > RUN and block.strides[0] < block.strides[1]:  # NumPy adds in pairs along that axis
        terms = np.multiply(block, left[:, None], order="F")
        return np.array([terms.sum(axis=0), np.square(block, out=terms).sum(axis=0)])
    count, whole = m // RUN, m - m % RUN
    sums = np.empty((count + 1, 2, n))
    if block.flags.c_contiguous and (left == 1).all():  # runs of distant rows make long loops
        runs: Array = block[:whole].reshape(RUN, -1)
        sums[:count, 0] = (left[:RUN] @ runs).reshape(count, n) if count else 0
        sums[:count, 1] = squared_lengths(runs, axis=0).reshape(count, n)
    else:
        runs = block[:whole].reshape(count, RUN, n)
        np.matmul(left[:whole].reshape(count, 1, RUN), runs, out=sums[:count, :1])
        np.einsum("rij,rij->rj", runs, runs, out=sums[:count, 1])
    sums[count] = left[whole:] @ block[whole:], squared_lengths(block[whole:], axis=0)
    return pairwise(sums)


def moments_of_block(block: Array, adjustment: Adjustment) -> tuple[Array, Array]:
    """`Storage.moments` of a read-only array."""
    row_scale, column_scale, left = adjustment.moment_terms()
    with np.errstate(all="ignore"):
        first, second = _column_moments(Adjustment(row_scale, column_scale).apply(block, 0), left)
    return first, second


def moments_by_blocks(storage: Storage, adjustment: Adjustment) -> tuple[Array, Array]:
    left = adjustment.moment_terms()[2]

    def of_block(first: int, block: Array) -> Array:
        return _column_moments(block, None if left is None else left[first : first + len(block)])

    def task(blocks: Blocks) -> Array:
        return compensated((of_block(*block) for block in blocks), (2, storage.shape[1]))

    scales = Adjustment(adjustment.row_scale, adjustment.column_scale)
    with np.errstate(all="ignore"):
        first, second = pairwise(np.array(over_blocks(storage, scales, task)))
    return first, second


def row_moments_by_blocks(storage: Storage, adjustment: Adjustment) -> tuple[Array, Array]:
    """The moments of the transpose of `storage`, whose adjustment this is."""
    left = adjustment.moment_terms()[2]
    sums = np.zeros((2, storage.shape[0]))

    def task(blocks: Blocks) -> None:
        for first, block in blocks:
            sums[:, first : first + len(block)] = _column_moments(block.T, left)

    over_blocks(storage, Adjustment(adjustment.column_scale, adjustment.row_scale), task)
    return sums[0], sums[1]
