"""The size below which a singular value is rounding noise."""

import math

import numpy as np

from dyads._matrices.matrix import Matrix


def noise_floor(A: Matrix, largest: float) -> float:
    """The larger of what the arithmetic and the data's own precision can produce from nothing.

    The first is NumPy's rule. For float32 data that rule would hide a tenth of the largest value
    in a million rows; but the arithmetic here is float64, and rounding the cells to float32 moves
    no singular value by more than half of eps times the Frobenius norm.
    """
    arithmetic = max(A.shape) * np.finfo(np.float64).eps * largest
    norm = 8 * largest if A.norm is None else A.norm
    # A mean that is subtracted only after the products carries the rounding of its long sum.
    centring = 2 * math.sqrt(max(A.shape) * (1 - A.cancellation**-2)) * A.eps * norm
    return float(max(arithmetic + centring, np.finfo(A.dtype).eps * norm))
