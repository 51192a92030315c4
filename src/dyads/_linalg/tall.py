"""Products of tall, thin arrays, split by rows over the threads.

BLAS threads gain little on these shapes, and keep spinning after a call, which would slow the
kernel that runs next. Arrays outside memory register their own bodies, as for `_matrices.rows`.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import TypeVar

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import batched, run_each, split, threads_for
from dyads._matrices.rows import Rows, squared_lengths

Answer = TypeVar("Answer")

_CACHED_CELLS = 1 << 16
SHARED_CELLS = 1 << 17  # beyond which the threads share an array
_FEW_PAIRS = 25  # of columns, for which dot products beat a matrix product
WIDE = 256  # columns, from which BLAS shares out a product well


def _by_rows(X: Array, depth: int, task: Callable[[slice], Answer]) -> list[Answer]:
    if X.size <= SHARED_CELLS:
        return [task(slice(0, len(X)))]
    shares = split(len(X), threads_for(X.size * (1 + depth / 16) / 2))
    return run_each(task, [slice(*share) for share in shares])


def _pieces(rows: slice, width: int) -> list[slice]:
    return batched(rows.stop, max(_CACHED_CELLS // max(width, 1), width), rows.start)


def inner(X: Rows, Y: Rows) -> Array:
    """X^H Y, worked out where Y lies."""
    return coordinates(Y, X)


@singledispatch
def coordinates(Y: Rows, X: Rows) -> Array:
    """X^H Y, with the array that decides the place first."""
    if X.size <= SHARED_CELLS or min(X.shape[1], Y.shape[1]) >= max(WIDE, len(X) / 8):
        return np.asarray(X.conj().T @ Y)
    thin = X.shape[1] * Y.shape[1] <= _FEW_PAIRS and X.flags.f_contiguous and Y.flags.f_contiguous

    def task(rows: slice) -> Array:
        if not thin:
            return X[rows].conj().T @ Y[rows]
        pieces = _pieces(rows, X.shape[1] + Y.shape[1])
        return np.sum([np.vecdot(X[piece].T[:, None], Y[piece].T) for piece in pieces], axis=0)

    first, *others = _by_rows(X, Y.shape[1], task)
    return np.asarray(sum(others, first))


@singledispatch
def times(X: Rows, M: Array, out: Rows | None = None) -> Array:
    """X M. The result may overwrite columns of X."""
    shape, dtype = (len(X), M.shape[1]), np.result_type(X, M)
    result = np.empty_like(X, dtype, shape=shape) if out is None else out

    def task(rows: slice) -> None:
        for piece in _pieces(rows, min(X.shape[1], 64)):  # enough rows to repay packing M
            if X.strides[0] < X.strides[1]:  # the product then comes out in the order of X
                result[piece] = (M.T @ X[piece].T).T
            else:
                result[piece] = X[piece] @ M

    _by_rows(X, M.shape[1], task)
    return result


def by_columns(X: Array, M: Array) -> Array:
    """X M in Fortran order."""
    result = np.empty((M.shape[1], len(X)), np.result_type(X, M))
    _by_rows(X, M.shape[1], lambda rows: np.matmul(M.T, X[rows].T, out=result[:, rows]))
    return result.T


@singledispatch
def scale_columns(X: Rows, factors: Array) -> None:
    """Multiply each column by its factor, in place."""
    if X.size <= SHARED_CELLS:
        X *= factors
    else:
        _by_rows(X, 0, lambda rows: np.multiply(X[rows], factors, out=X[rows]))


@singledispatch
def copy_rows(target: Rows, source: Rows) -> None:
    _by_rows(source, 0, lambda rows: np.copyto(target[rows], source[rows]))


def copied(X: Array) -> Array:
    """In the same memory order."""
    copy_rows(copy := np.empty_like(X), X)
    return copy


@singledispatch
def scaled_row_squares(X: Rows, factors: Array) -> Array:
    """The squared length of each row of the real ``X diag(factors)``."""
    squares, weights = np.empty(len(X)), factors**2

    def task(rows: slice) -> None:
        for piece in _pieces(rows, X.shape[1]):
            np.matmul(np.square(X[piece]), weights, out=squares[piece])

    _by_rows(X, 0, task)
    return squares


def rests(totals: Rows, X: Rows, share: float) -> tuple[Array, float]:
    """The totals less the real rows' squared lengths, and what part of them keep under `share`."""
    if not (isinstance(X, np.ndarray) and isinstance(totals, np.ndarray)):
        left = np.maximum(totals - squared_lengths(X, axis=1), 0)
        return left, float(np.mean(left < share * totals))
    left, ones = np.empty(len(X)), np.ones(X.shape[1])

    def of_piece(rows: slice) -> int:
        np.maximum(totals[rows] - np.square(X[rows]) @ ones, 0, out=left[rows])
        return int(np.count_nonzero(left[rows] < share * totals[rows]))

    counts = _by_rows(X, 0, lambda rows: sum(map(of_piece, _pieces(rows, X.shape[1]))))
    return left, sum(counts) / max(len(X), 1)


@singledispatch
def column_distances(X: Rows, Y: Rows, factors: Array) -> Array:
    """The length of each column of ``X - Y diag(factors)``."""
    if X.size <= _CACHED_CELLS:
        return np.asarray(np.sqrt(squared_lengths(X - Y * factors, 0)))

    def task(rows: slice) -> Array:
        parts = (X[piece] - Y[piece] * factors for piece in _pieces(rows, X.shape[1]))
        return np.sum([squared_lengths(part, axis=0) for part in parts], axis=0)

    return np.asarray(np.sqrt(np.sum(_by_rows(X, 0, task), axis=0)))


def lengths(X: Array, axis: int = 0) -> Array:
    """The length of each column, or of each row, whatever the size of the numbers."""
    with np.errstate(all="ignore"):
        result = np.sqrt(squared_lengths(X, axis))
        if np.count_nonzero((result > 1e-140) & (result < 1e140)) == result.size:
            return np.asarray(result)
        largest = np.abs(X).max(axis=axis, initial=np.finfo(float).tiny, keepdims=True)
        return np.asarray(largest.ravel() * np.sqrt(squared_lengths(X / largest, axis)))
