"""Rows that a fitted model is applied to: matching their columns."""

from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._completion.intake import by_name, require_columns, with_gaps
from dyads._matrices.intake import storage_of
from dyads._matrices.protocol import Storage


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
