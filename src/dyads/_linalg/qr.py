"""The R factor of a tall matrix, which is never held whole.

This is TSQR (Demmel, Grigori, Hoemmen and Langou, 2012): the R factors of blocks of rows are
stacked and factored again, by Householder reflections.
"""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.blocks import Blocks, over_blocks
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage
from dyads._matrices.rows import Rows

Prepare = Callable[..., Array]


@singledispatch
def r_factor(X: Rows) -> Array:
    """R of ``X = Q R``."""
    return np.asarray(np.linalg.qr(X, mode="r"))


def triangular_factor(A: Matrix, prepare: Prepare | None = None, *others: Rows) -> Array:
    """R of A, or of the new arrays ``prepare(block, *the same rows of the others)``."""
    A.meter.passes += 1
    return factor_by_blocks(A.storage, A.adjustment, prepare, *others)


@singledispatch
def factor_by_blocks(
    storage: Storage, adjustment: Adjustment, prepare: Prepare | None, *others: Rows
) -> Array:
    def task(blocks: Blocks) -> Array:
        stack, count = [], 0
        for first, block in blocks:
            parts = (X[first : first + len(block)] for X in others)
            stack.append(block.copy() if prepare is None else prepare(block, *parts))
            count += len(block)
            if count >= 8 * stack[0].shape[1]:  # enough to outweigh the R that is factored again
                stack, count = [r_factor(np.vstack(stack))], 0
        return r_factor(np.vstack(stack))

    # `prepare` may keep only a few of many columns, and the blocks should then stay small.
    factors = over_blocks(storage, adjustment, task, least_rows=64, square=prepare is None)
    return r_factor(np.vstack(factors))
