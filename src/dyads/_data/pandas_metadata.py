"""What pandas records about a frame in Parquet and Arrow: its index, periods and categories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dyads._data.dates import as_objects

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_UNITS = {"D": "D", "H": "h", "h": "h", "T": "m", "min": "m", "S": "s", "s": "s", "ms": "ms"}


@dataclass(frozen=True)
class PandasLayout:
    index: tuple[str, ...] = ()  # the columns that were its levels
    periods: Mapping[str, str] = field(default_factory=dict)  # each such column's frequency
    categorical: frozenset[str] = frozenset()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of those, in order

    @staticmethod
    def of(metadata: Mapping[str, Any] | None) -> "PandasLayout":
        if not metadata:
            return PandasLayout()
        columns = {x.get("field_name") or x["name"]: x for x in metadata.get("columns", ())}
        kinds = {c: re.fullmatch(r"period\[\d*(.+)\]", x["numpy_type"]) for c, x in columns.items()}
        return PandasLayout(
            tuple(x for x in metadata.get("index_columns", ()) if isinstance(x, str)),
            {name: found[1] for name, found in kinds.items() if found},
            frozenset(c for c, x in columns.items() if x["pandas_type"] == "categorical"),
        )

    def holds_labels(self, name: str) -> bool:
        return name in self.index or name in self.periods or name in self.categorical


def period_starts(ordinals: Sequence[int | None], frequency: str) -> tuple[Any, ...]:
    """pandas counts periods from the one that ends in 1970. `frequency` is such as "Q-DEC"."""
    unit, _, end = frequency.partition("-")
    counts = np.array([x or 0 for x in ordinals], np.int64)
    if months := {"M": 1, "Q": 3, "A": 12, "Y": 12}.get(unit):
        starts = (months * counts + _MONTHS.index(end or "DEC") - 11).astype("datetime64[M]")
    elif unit == "W":
        starts = np.datetime64("1969-12-22") + 7 * counts + _DAYS.index(end or "SUN")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif unit in _UNITS:
        starts = counts.astype(f"datetime64[{_UNITS[unit]}]")
    else:
        return tuple(ordinals)
    dates = as_objects(starts.astype("datetime64[us]"))
    return tuple(None if x is None else day for x, day in zip(ordinals, dates, strict=True))
