"""The size of what an approximation leaves out, accurately even when it is tiny."""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.blocks import Blocks
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import scaled
from dyads._matrices.rows import squared_lengths
from dyads._matrices.sparse import Sparse

# Below this share of the squared norm, subtracting the captured part leaves too few digits.
CANCELLING = 1e-5
_DENSE_CELLS = 1 << 26  # a sparse matrix up to this size is compared cell by cell


def is_affordable(A: Matrix) -> bool:
    """Whether visiting every cell costs not much more than the products did."""
    m, n = A.shape
    return not isinstance(A.storage, Sparse) or m * n <= max(_DENSE_CELLS, 32 * A.storage.data.nnz)


def row_remainders(A: Matrix, left: Array, right: Array) -> Array:
    """The squared length of each row of ``A - left right``, cell by cell."""
    m, n = A.shape
    if m <= n or not A.traits.opaque:  # an operator's rows come cheaply only on its short side
        return A.for_each_row(lambda block, L: squared_lengths(block - L @ right, axis=1), left)
    squares = np.zeros(m)

    def over_columns(blocks: Blocks) -> None:
        for first, block in blocks:
            model = right.T[first : first + len(block)] @ left.T
            squares[:] += squared_lengths(block - model, axis=0)

    A.T.over_blocks(over_columns, least_rows=16)
    return squares


def frobenius_remainder(A: Matrix, left: Array, right: Array, s: Array) -> float:
    """``|A - left right|``, where the product is A projected on dyads of strengths s.

    NaN for an operator whose norm is unknown.
    """
    if A.norm is None:
        return math.nan
    squared = A.norm**2 - float(np.sum(s**2))
    # An operator in single precision rounds s coarsely, and five digits must be left even then.
    if squared >= max(CANCELLING, 1e5 * A.eps) * A.norm**2:
        return math.sqrt(squared)
    left, right = (X.astype(A.working_dtype, copy=False) for X in (left, right))
    if isinstance(A.storage, Sparse) and not is_affordable(A):
        from dyads._svd.double_double import sparse_distance

        A.meter.passes += 1
        by = A.adjustment
        if by.left is not None and by.right is not None:  # centring is one more dyad
            left = np.c_[left, scaled(by.left, by.row_scale)]
            right = np.vstack([right, scaled(by.right, by.column_scale)])
        return sparse_distance(A.storage.scaled_pieces((0, A.shape[0]), by), left, right)
    return math.sqrt(row_remainders(A, left, right).sum())
