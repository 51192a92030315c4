"""From whatever the user passed to a checked matrix of moderate size."""

import math
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import LONGEST_SCAN, Operator, operator_storage
from dyads._matrices.powers import rescue_exponents
from dyads._matrices.protocol import Storage, is_placed
from dyads._matrices.sparse import Sparse
from dyads._matrices.sparse_intake import sparse_storage

_ONE_DIMENSION = " Use reshape(-1, 1) or to_frame() for one column, and reshape(1, -1) for one row."
MODERATE_SQUARES = 2.0**-50, 2.0**50  # squared norms that need no change of units in any precision
_RUN = 1024  # squares that are added one after another


def storage_of(values: Any) -> Storage:
    """Check the shape and any indices of an array, a sparse matrix or an operator."""
    if type(values) is not np.ndarray and is_placed(values):
        return values
    require_matrix(values.shape)
    if isinstance(values, np.ndarray):
        return Dense(values)
    if hasattr(values, "matvec"):
        return operator_storage(values)
    return sparse_storage(values) if sp.issparse(values) else Dense(values)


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


def refuse_non_finite(storage: Storage, labels: Labels) -> NoReturn:
    """Name the cell that made a scan come out NaN or infinite."""
    if (cell := storage.find_non_finite()) is None:
        raise InputError(
            "The values are too large for float64 arithmetic. Divide them by a constant."
        )
    i, j, value = cell
    place = f"{labels.row(i)}, {labels.column(j)}"
    if np.isnan(value):
        if labels.reading.get("gap_codes"):
            place += ", which may hold a code for gaps that --keep makes a value,"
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
    if MODERATE_SQUARES[0] < (squares := _plain_squares(A)) < MODERATE_SQUARES[1]:
        meter.passes += 1
        return Matrix(storage, meter, A.adjustment, norm=math.sqrt(squares))
    with np.errstate(over="ignore"):
        squares = A.column_squares().sum()
        if exponent := int(rescue_exponents(squares)):
            squares = A.in_units_of(exponent).column_squares().sum()
    if not np.isfinite(squares):
        refuse_non_finite(storage, labels)
    A = A.moderated(math.sqrt(squares), exponent)
    return replace(A, norm=math.ldexp(math.sqrt(squares), exponent - A.exponent))


def _plain_squares(A: Matrix) -> float:
    """The squared norm, where the numbers lie in one array that BLAS can read; otherwise NaN."""
    if A.cells is not None:
        values = A.cells.ravel("K")
    elif isinstance(A.storage, Sparse) and A.storage.data.dtype == np.float64:
        values = A.storage.data.data[: A.storage.data.nnz]
    else:
        return math.nan
    run = min(sum(A.shape), _RUN)  # the proofs allow for m + n roundings
    runs, rest = values[len(values) % run :].reshape(-1, run), values[: len(values) % run]
    with np.errstate(all="ignore"):
        return float((np.vecdot(runs, runs).sum() + np.vdot(rest, rest)).real)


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
