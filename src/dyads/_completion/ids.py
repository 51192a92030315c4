"""The user's ids for rows and columns, and their positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError


def id_array(ids: Any) -> Array:
    """Numbers as they are, and anything else as Python objects, with None for a missing one."""
    if hasattr(ids, "to_numpy"):
        import narwhals as nw

        series = nw.from_native(ids, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and not (
            series.dtype.is_numeric() and not series.null_count()
        ):
            objects = np.fromiter(series.to_list(), object, len(series))
            objects[series.is_null().to_numpy()] = None
            return objects
    elif isinstance(ids, list | tuple) and len(set(map(type, ids))) > 1:
        return np.fromiter(ids, object, len(ids))  # NumPy would turn them all into text
    array = np.asarray(ids)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]") if array.dtype != "datetime64[D]" else array
    return array if array.dtype.kind in "iuf" else array.astype(object)


def numbered_ids(ids: Array) -> tuple[tuple[Any, ...], Array]:
    """The distinct ids in order, and each id's position among them."""
    if ids.dtype != object:
        distinct, positions = np.unique(ids, return_inverse=True)
        return tuple(distinct.tolist()), positions.astype(np.int32)
    try:
        names = list(dict.fromkeys(ids.tolist()))
    except TypeError as error:
        raise InputError(f"Ids must be numbers, text or dates ({error}).") from None
    try:
        digits = all(isinstance(name, str) and name.isdecimal() for name in names)
        names.sort(key=(lambda name: (len(name), name)) if digits else None)
    except TypeError:
        names.sort(key=lambda name: (type(name).__name__, str(name)))
    return tuple(names), looked_up(ids, {name: i for i, name in enumerate(names)})


def looked_up(ids: Array, places: Mapping[Any, int]) -> Array:
    """The position of each id, or -1."""
    try:
        found = np.fromiter(
            (places.get(name, -1) for name in ids.ravel().tolist()), np.int32, ids.size
        )
    except TypeError as error:
        raise InputError(f"Ids must be numbers, text or dates ({error}).") from None
    return found.reshape(ids.shape)
