"""From whatever the user passed to a checked matrix of moderate size."""

import math
import sys
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array, is_stored, library_of, on_host
from dyads._base.errors import InputError
from dyads._base.frames import labelled
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import LONGEST_SCAN, Operator, operator_storage
from dyads._matrices.powers import rescue_exponents
from dyads._matrices.protocol import Storage, is_placed
from dyads._matrices.sparse_intake import sparse_storage

_ONE_DIMENSION = " Use reshape(-1, 1) or to_frame() for one column, and reshape(1, -1) for one row."


def storage_of(data: Any) -> tuple[Storage, Labels]:
    """Check the shape, the type and any indices. The values are not read yet."""
    table = labelled(data)
    values, labels = table.values, table.labels
    if is_placed(values):
        return values, labels
    operators = sys.modules.get("scipy.sparse.linalg")
    is_operator = operators is not None and isinstance(values, operators.LinearOperator)
    if not (is_operator or sp.issparse(values)):
        values = as_array(values)
    require_matrix(values.shape)
    if is_operator:
        return operator_storage(values), labels
    return (sparse_storage(values) if sp.issparse(values) else Dense(values)), labels


def require_matrix(shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> None:
    if len(shape) != 2:
        raise InputError(
            f"The data must have two dimensions, rows and columns, but its shape is {shape}."
            + (_ONE_DIMENSION if len(shape) == 1 else "")
        )
    if 0 in shape:
        raise InputError(f"The matrix is empty: it has {shape[0]} rows and {shape[1]} columns.")
    if dtype is not None and dtype.kind not in "fiubc":
        raise InputError(f"The data must be numbers, not an array of {dtype}.")


def refuse_placed(values: Any, job: str = "This") -> None:
    """For functions that need their data in memory, and must not fetch it unasked."""
    plain_tensor = str(getattr(values, "device", "")) == "cpu" and "strided" in str(
        getattr(values, "layout", "")
    )
    if is_placed(values) or is_stored(values) or (library_of(values) and not plain_tensor):
        raise InputError(
            f"{job} needs the data in memory, and not on a disk, in Dask or on a device. If it "
            "fits, load it first, with X[:], X.compute(), X.cpu().numpy() or X.get(). The "
            "functions svd, low_rank, pca, lstsq, regress and best_subset take it where it is."
        )


def as_array(values: Any) -> Array:
    refuse_placed(values)
    if np.ma.is_masked(values):
        where = ", column ".join(map(str, np.argwhere(np.ma.getmaskarray(values))[0]))
        raise InputError(f"The cell at row {where} is masked. Fill it, or drop its row or column.")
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
        "frame or a LinearOperator."
    )


def refuse_non_finite(storage: Storage, labels: Labels) -> NoReturn:
    """Name the cell that made a scan come out NaN or infinite."""
    if (cell := storage.find_non_finite()) is None:
        raise InputError(
            "The values are too large for float64 arithmetic. Divide them by a constant."
        )
    i, j, value = cell
    place = f"{labels.row(i)}, {labels.column(j)}"
    if np.isnan(value):
        raise InputError(
            f"The cell at {place} is missing (NaN). Fill it, or drop its row or column."
        )
    raise InputError(f"The cell at {place} is {value}. Replace it, or drop its row or column.")


def scanned(storage: Storage, labels: Labels, meter: Meter) -> Matrix:
    """Read the values once, to refuse NaN and infinity and to find their size."""
    A = Matrix(storage, meter)
    meter.report("checking the data")
    if isinstance(storage, Operator):
        meter.passes += 2
        return A.moderated(storage.probe())
    with np.errstate(over="ignore"):
        squares = A.column_squares().sum()
        if exponent := int(rescue_exponents(squares)):
            squares = A.in_units_of(exponent).column_squares().sum()
    if not np.isfinite(squares):
        refuse_non_finite(storage, labels)
    A = A.moderated(math.sqrt(squares), exponent)
    return replace(A, norm=math.ldexp(math.sqrt(squares), exponent - A.exponent))


def can_scan(storage: Storage) -> bool:
    return not storage.traits.opaque or min(storage.shape) <= LONGEST_SCAN


def require_scan(storage: Storage, purpose: str, remedy: str) -> None:
    if not can_scan(storage):
        raise InputError(
            f"{purpose} needs every cell, which takes an operator one product for each of the "
            f"{min(storage.shape):,} rows or columns of its short side. The limit is "
            f"{LONGEST_SCAN:,}. {remedy}"
        )


def with_norm(A: Matrix) -> Matrix:
    """A with its Frobenius norm, unless it is an operator too large to scan."""
    if A.norm is not None or not can_scan(A.storage):
        return A
    return replace(A, norm=math.sqrt(A.column_squares().sum()))
