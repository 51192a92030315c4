"""Labels that stand for things, such as users, films or levels, and their positions."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.gaps import is_gap

UNKNOWN = -1
_WHOLE = re.compile(r"(-?\d+)\.0+")


class Ids:
    """The ids that a model knows. A file spells every id as text, so an id also matches the one
    that prints as it does: 100, 100.0 and "100" are the same, and "0100" is another."""

    def __init__(self, known: Iterable[Any]) -> None:
        self.known = tuple(known)

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return _places(self.known)

    @cached_property
    def _printed(self) -> dict[Any, int]:
        return _places(map(_as_printed, self.known))

    def position(self, one: Any) -> int:
        """`UNKNOWN` if it is new, or if several rows share it."""
        if one in self._exact:
            return self._exact[one]
        return self._printed.get(_as_printed(one), UNKNOWN)

    def positions(self, ids: Array) -> Array:
        """Of an `id_array`, in its shape."""
        cells = ids.ravel().tolist()
        places = {one: self.position(one) for one in _distinct(cells)}
        found = (places.get(one, UNKNOWN) for one in cells)  # NaN does not equal itself
        return np.fromiter(found, np.int32, ids.size).reshape(ids.shape)


def _places(keys: Iterable[Any]) -> dict[Any, int]:
    places: dict[Any, int] = {}
    for i, key in enumerate(keys):
        places[key] = UNKNOWN if key in places else i
    return places


def _as_printed(one: Any) -> str:
    if type(one) is int or (isinstance(one, float) and one.is_integer()):
        return str(int(one))
    text = str(one).removesuffix(" 00:00:00")
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _distinct(cells: list[Any]) -> list[Any]:
    try:
        return list(dict.fromkeys(cells))
    except TypeError as error:
        raise InputError(f"Ids must be numbers, text or dates ({error}).") from None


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


def first_missing(ids: Array) -> int | None:
    """The position of the first gap in an `id_array`."""
    if ids.dtype != object:
        return next(iter(np.flatnonzero(np.isnan(ids)).tolist()), None)
    cells = ids.ravel().tolist()
    return next((cells.index(one) for one in _distinct(cells) if is_gap(one)), None)


def _distinct_numbers(ids: Array) -> tuple[Array, Array]:
    """Whole numbers that lie close together need no sorting."""
    if (
        ids.dtype.kind == "f"
        or not ids.size
        or int(ids.max()) - int(low := ids.min()) > 4 * ids.size
    ):
        return np.unique(ids, return_inverse=True)
    offsets = np.subtract(ids, low, dtype=np.uint64 if ids.dtype == np.uint64 else np.int64)
    present = np.zeros(int(offsets.max()) + 1, bool)
    present[offsets] = True
    distinct = np.flatnonzero(present).astype(offsets.dtype) + low
    return distinct, (np.cumsum(present, dtype=np.int32) - 1)[offsets]


def numbered_ids(ids: Array) -> tuple[tuple[Any, ...], Array]:
    """The distinct ids in order, and each id's position among them."""
    if ids.dtype != object:
        distinct, positions = _distinct_numbers(ids)
        if distinct.dtype.kind == "f" and np.all((distinct % 1 == 0) & (np.abs(distinct) < 2**53)):
            distinct = distinct.astype(np.int64)  # as a table's numbers hold whole ids
        return tuple(distinct.tolist()), positions.astype(np.int32, copy=False)
    names = _distinct(ids.tolist())
    try:
        digits = all(isinstance(name, str) and name.isdecimal() for name in names)
        names.sort(key=(lambda name: (len(name), name)) if digits else None)
    except TypeError:
        names.sort(key=lambda name: (type(name).__name__, str(name)))
    return tuple(names), Ids(names).positions(ids)
