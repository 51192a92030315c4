"""Arrays with a row for each row of the data, such as U, the weights or a residual.

They lie where the data lies. Solvers write NumPy expressions for them, and call these functions
for what NumPy has no word for. The bodies here are for memory, and rows that lie elsewhere
register their own.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.protocol import Storage, working_dtype

Rows = Any  # a NumPy array, or what stands for one in another place


@singledispatch
def gathered(X: Rows) -> Any:
    """The array in memory."""
    return X


@singledispatch
def remembered(X: Rows) -> Rows:
    """X, with values that are worked out only once however often it is used."""
    return X


@singledispatch
def squared_lengths(block: Rows, axis: int) -> Array:
    """The sum of squared magnitudes along an axis, with no temporary of the block's size."""
    formula = "ij,ij->j" if axis == 0 else "ij,ij->i"
    if block.dtype.kind != "c":
        return np.asarray(np.einsum(formula, block, block))
    return np.asarray(sum(np.einsum(formula, part, part) for part in (block.real, block.imag)))


@singledispatch
def beside(storage: Storage, block: Rows) -> Rows:
    """The block, in the place of the storage's rows."""
    return block


@singledispatch
def row_numbers(storage: Storage) -> Rows:
    return np.arange(storage.shape[0])


@singledispatch
def gaussian_rows(storage: Storage, random: np.random.Generator, columns: int) -> Rows:
    """Real standard normal numbers."""
    return random.standard_normal((storage.shape[0], columns))


@singledispatch
def empty_basis(storage: Storage, count: int) -> Rows:
    """Room for vectors that the storage will multiply, where it does that fastest."""
    return np.empty((storage.shape[1], count), working_dtype(storage.dtype), "F")


@singledispatch
def in_passing(storage: Storage, make: Callable[[], Rows]) -> Rows | None:
    """``make()`` if the next pass over the data can work it out for free, and otherwise None."""
    return None


@singledispatch
def real_parts(B: Rows) -> Rows:
    """Each complex column as its real and its imaginary part, side by side."""
    return np.ascontiguousarray(B).view(float)


@singledispatch
def first_flagged(flags: Rows, values: Rows) -> tuple[int, int, Any] | None:
    """The row, the column (0 in a vector) and the value of the first cell with a true flag."""
    return first_in_span(np, flags, values, range(len(flags)))[0]


def first_in_span(xp: Any, flags: Any, values: Any, span: range) -> list[Any]:
    if not xp.any(flags):
        return [None]
    p = int(xp.nonzero(xp.reshape(flags, (-1,)))[0][0])
    i, j = divmod(p, flags.shape[1] if flags.ndim == 2 else 1)
    return [(span[i], j, xp.reshape(values, (-1,))[p].item())]
