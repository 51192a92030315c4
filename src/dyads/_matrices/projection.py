"""Applying a fitted linear map to new rows."""

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._matrices.centring import far_from_zero
from dyads._matrices.dense import COPIED_CELLS, Dense
from dyads._matrices.intake import refuse_non_finite
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage, constant_column, working_dtype


def centred_at(storage: Storage, mean: Array, remainder: Array, spread: Array) -> Matrix:
    """``S - mean - remainder``, for columns of about this spread."""
    free = storage.near_centre(None) is not None
    shift = np.where(free | far_from_zero(mean, spread), mean, 0.0).astype(np.float64)
    adjustment = Adjustment(left=constant_column(storage), right=(mean - shift) + remainder)
    return Matrix(storage.shifted(shift) if shift.any() else storage, Meter(), adjustment)


def project(
    storage: Storage, labels: Labels, mean: Array, remainder: Array, spread: Array, factors: Array
) -> Array:
    """``(S - mean - remainder) @ factors``, which neither densifies nor cancels."""
    factors = factors.astype(working_dtype(factors.dtype), copy=False)
    cells = storage.cells if isinstance(storage, Dense) else None
    with np.errstate(all="ignore"):
        if cells is None:
            product = centred_at(storage, mean, remainder, spread).product(factors)
        elif cells.size <= COPIED_CELLS or factors[far_from_zero(mean, spread)].any():
            product = (cells - mean) @ factors - remainder @ factors
        else:
            product = (factors.T @ cells.T - ((mean + remainder) @ factors)[:, None]).T
    if not np.isfinite(product).all():
        refuse_non_finite(storage, labels)
    return product
