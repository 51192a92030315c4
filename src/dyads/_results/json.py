"""A result as the JSON that the commands print."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dyads._base.certificate import Certificate
from dyads._base.labels import listing
from dyads._base.memory import budget
from dyads._outofcore.arrays import library_of, map_of, on_host
from dyads._results.result import Result

_PRINTED_BYTES = 256  # for each row, as Python floats and as text, over all the vectors


def json_of(result: Result) -> dict[str, Any]:
    """Numbers, text, lists and dicts. NaN and infinity are None, and a complex number is a pair."""
    values = result._named("certificate notes row_names column_names") | result._json()
    if long := [name for name, x in values.items() if getattr(x, "ndim", 0) == 1 and _too_long(x)]:
        note = f"Too long to print, so null: {listing(long)}. --out writes them."
        values |= dict.fromkeys(long) | {"notes": (*result.notes, note)}
    for name, other in result.companions.items():
        values[name] = {"row_names": other.row_names, **other._json()}
    return dict(_plain(values))


def _too_long(vector: Any) -> bool:
    """For the budget, or for 1 GB if the vector is not in memory."""
    away = library_of(vector) or map_of(vector) is not None
    return bool(len(vector) * _PRINTED_BYTES > min(budget(), 1e9 if away else np.inf))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) or library_of(value):
        array = on_host(value)
        array = np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array
        return np.ma.masked_invalid(array).tolist()
    if isinstance(value, Certificate):
        return _plain(dataclasses.asdict(value))
    if isinstance(value, Mapping):
        return {name: _plain(x) for name, x in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
