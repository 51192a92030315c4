"""A small table in one array, standardised, with its Gram matrix."""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.tall import SHARED_CELLS, by_columns, inner
from dyads._matrices.dense import COPIED_CELLS
from dyads._matrices.intake import MODERATE_SQUARES
from dyads._matrices.rows import squared_lengths

_LEAST_SPREAD = 1e-4  # as a share of the mean
_LEAST_LATE_SPREAD, _SAFE_LATE_SPREAD = 1e-2, 1e-1  # likewise, to subtract the mean after products
_SAMPLE = 16


class SmallTable(NamedTuple):
    """It stands for ``B - 1 late'``, where B is the array itself if that cancels little."""

    B: Array
    late: Array | None
    G: Array
    sizes: Array  # the lengths of the columns of B
    total: float  # the trace of G
    offset: float  # the norm of the table of scaled means
    mean: Array
    spread: Array
    scales: Array
    unused: Array  # the numbers of the constant columns

    @staticmethod
    def of(X: Array, scale: bool) -> "SmallTable | None":
        """None if some cell is not finite, some size is extreme, or some column nearly constant."""
        (m, n), late = X.shape, None
        with np.errstate(all="ignore"):
            mean = np.ones(m) @ X / m
            if X.size > COPIED_CELLS and not scale and _seems_near_zero(X, mean):
                B, late = X, mean
            else:
                B = X - mean
            G = inner(B, B)
            sizes = np.sqrt(G.diagonal())
            if late is not None:
                G -= late[:, None] * late * m
            squares, least = G.diagonal(), _LEAST_SPREAD if late is None else _LEAST_LATE_SPREAD
            floors = np.maximum(m * least**2 * mean**2, MODERATE_SQUARES[0])
            unused = (~(squares > floors)).nonzero()[0]
            if len(unused) == n or not sizes @ sizes + mean @ mean < MODERATE_SQUARES[1]:
                return None
        if len(unused) and np.count_nonzero(B.T[unused] != 0):
            return None
        spread, scales = np.sqrt(squares / (m - 1)), np.ones(n)
        if scale:
            scales = np.where(spread > 0, spread, 1)
            B /= scales
            G /= scales[:, None] * scales
            sizes /= scales
        level = mean / scales
        offset = math.sqrt(m * level @ level)
        return SmallTable(B, late, G, sizes, float(G.trace()), offset, mean, spread, scales, unused)

    def product(self, V: Array) -> Array:
        """In Fortran order, in which steps along a few long columns are fast."""
        small = self.B.size <= SHARED_CELLS
        W = np.ascontiguousarray(V.T) @ self.B.T if small else by_columns(self.B, V).T
        if self.late is not None:
            W -= (self.late @ V)[:, None]
        return np.asarray(W.T)

    def row_squares(self) -> tuple[Array, Array]:
        """The rows' squared lengths, and the size of the terms that those came from."""
        B, late = self.B, self.late
        by_rows = B.shape[1] >= 32 and B.strides[1] == B.itemsize
        squares = np.vecdot(B, B) if by_rows else squared_lengths(B, 1)
        if late is None:
            return squares, squares
        squares += late @ late
        return squares - B @ (2 * late), squares


def _seems_near_zero(X: Array, mean: Array) -> bool:
    sample = X[:: max(len(X) // _SAMPLE, 1)] - mean
    least = len(sample) * _SAFE_LATE_SPREAD**2 * (mean * mean)
    return np.count_nonzero(np.vecdot(sample.T, sample.T) >= least) == len(mean)
