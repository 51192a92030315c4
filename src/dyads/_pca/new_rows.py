"""Rows that a fitted model is applied to: matching their columns, and projecting them."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._completion.intake import by_name, require_columns, with_gaps
from dyads._matrices.centring import far_from_zero
from dyads._matrices.intake import refuse_non_finite, storage_of
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage


def real_storage(data: Any) -> tuple[Storage, Labels]:
    storage, labels = storage_of(data)
    if storage.dtype.kind == "c":
        raise InputError("PCA takes real data. For complex data, centre it and call svd.")
    return storage, labels


def matching_rows(
    data: Any, names: tuple[Any, ...] | None, count: int, what: str = "data"
) -> tuple[Storage, Labels]:
    """The model's `count` columns, in its order."""
    storage, labels = real_storage(by_name(with_gaps(data), names))
    require_columns(storage.shape[1], count, what)
    return storage, labels


def project(
    storage: Storage, labels: Labels, mean: Array, remainder: Array, spread: Array, factors: Array
) -> Array:
    """``(S - mean - remainder) @ factors``, which neither densifies nor cancels."""
    free = storage.near_centre(None) is not None
    shift = np.where(free | far_from_zero(mean, spread), mean, 0.0).astype(np.float64)
    adjustment = Adjustment(left=np.ones(storage.shape[0]), right=(mean - shift) + remainder)
    shifted = storage.shifted(shift) if shift.any() else storage
    with np.errstate(all="ignore"):
        product = Matrix(shifted, Meter(), adjustment).product(factors)
    if not np.isfinite(product).all():
        refuse_non_finite(storage, labels)
    return product
