"""From anything that is in memory to a `Table`, and from a `Table` to the matrix of its numbers."""

import sys
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._data.annotated import unwrapped
from dyads._data.frames import frame_table
from dyads._data.table import Table
from dyads._data.transform_row import without_transform_row
from dyads._matrices.intake import require_matrix, storage_of
from dyads._matrices.protocol import Storage, answer_dtype
from dyads._outofcore.arrays import library_of, on_host
from dyads._outofcore.places import refuse_placed

Vector = Literal["column", "row"] | None  # what a single vector stands for; None refuses it
_UNLABELLED = Labels()


def as_table(data: Any, vector: Vector = None) -> Table:
    """Arrays, sparse matrices and operators are not copied. A masked cell becomes a gap."""
    if isinstance(data, Table):
        return data
    if is_plain(data, 2):
        return Table(data, _UNLABELLED)
    data, labels = unwrapped(data)
    refuse_placed(data)
    if hasattr(data, "isna") and not hasattr(data, "iloc") and data.dtype.kind in "fiub":
        # An Index, or a nullable array.
        data = data.to_numpy(answer_dtype(np.dtype(data.dtype.type)), na_value=np.nan)
    if vector is not None and hasattr(data, "to_frame"):  # a series
        is_row = vector == "row" and hasattr(data, "reindex")  # which pandas labels by column
        data = data.to_frame().T.infer_objects() if is_row else data.to_frame()
    if (table := frame_table(data)) is not None:
        return without_transform_row(table)
    values = data if sp.issparse(data) or _is_operator(data) else as_array(data)
    if len(values.shape) == 1 and vector is not None:
        values = values.reshape((1, -1) if vector == "row" else (-1, 1))
    if len(values.shape) != 2:
        require_matrix(values.shape)
    return Table(values, labels)


def is_plain(data: Any, dimensions: int) -> bool:
    """Whether this is a NumPy array of numbers in memory, which needs no conversion."""
    return type(data) is np.ndarray and data.ndim == dimensions and data.dtype.kind in "fiubc"


def _is_operator(data: Any) -> bool:
    operators = sys.modules.get("scipy.sparse.linalg")
    return operators is not None and isinstance(data, operators.LinearOperator)


def as_array(values: Any) -> Array:
    if np.ma.is_masked(values):
        return np.asarray(values.astype(answer_dtype(values.dtype)).filled(np.nan))
    try:
        array = on_host(values) if library_of(values) else np.asarray(values)
    except ValueError:
        raise InputError("The rows have different lengths. Give each the same columns.") from None
    if array.dtype.kind in "fiubc":
        return array
    if array.dtype.kind == "O" and array.ndim in (1, 2):
        for (i, j), cell in np.ndenumerate(array if array.ndim == 2 else array[:, None]):
            if cell is not None and not hasattr(cell, "__float__"):
                raise InputError(f"The cell at row {i}, column {j} is {cell!r}, not a real number.")
        return array.astype(np.float64)
    kind = f"an array of {array.dtype}" if array.ndim else f"a {type(values).__name__}"
    raise InputError(
        f"The data must be numbers, not {kind}. Pass a numeric array, a sparse matrix, a data "
        "frame, a LinearOperator or the path of a file."
    )


def numbers_of(table: Table) -> Storage:
    """Check the shape, the type and any indices. The values are not read yet."""
    if not table.shape[1] and (text := list(table.labels.label_columns)):
        raise InputError(
            f"The table has no numeric column: {listing(text)} hold text or dates. Convert the "
            "measurements to numbers."
        )
    return storage_of(table.values)


def real_numbers_of(table: Table, job: str, remedy: str) -> Storage:
    storage = numbers_of(table)
    if storage.dtype.kind == "c":
        raise InputError(f"{job} takes real data. For complex data, {remedy}.")
    return storage
