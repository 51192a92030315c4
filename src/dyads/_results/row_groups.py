"""Which labels colour the points of a plot of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._data.gaps import is_gap
from dyads._data.pairing import colours
from dyads._results.charts import Groups, Names
from dyads._results.result import Result

_MOST_GROUPS, _MOST_COLOURS = 50, 12


def row_groups(result: Result, color: Any, rows: int) -> Groups | None:
    """From the option `color`. By default, the first label column that has a few groups."""
    if color is False:
        return None
    if color is not None:
        title, cells = colours(color, result._labels(), rows)
        declared = str(getattr(color, "dtype", "")).lower().startswith(("categor", "enum"))
        values = None if declared else _measurements(cells)
        return title, cells if values is None else values
    for name, cells in (*result.label_columns.items(), ("", result.row_names or ())):
        most = min(len(cells) // 2, _MOST_GROUPS)
        if len(set(map(str, cells[:1000]))) <= most and 1 < len(set(map(str, cells))) <= most:
            return name, cells if (values := _measurements(cells)) is None else values
    return None


def _measurements(cells: Sequence[Any]) -> Array | None:
    """Numbers with too many values to tell apart by colour, unless they number some clusters."""
    try:
        values = np.array([np.nan if is_gap(cell) else float(cell) for cell in cells])
    except (TypeError, ValueError, OverflowError):
        return None
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= _MOST_COLOURS:
        return None
    counting = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    as_text = any(isinstance(cell, str) for cell in cells)
    return None if as_text and counting and len(distinct) <= _MOST_GROUPS else values


def point_names(result: Result, groups: Groups | None) -> Names | None:
    """Names that only repeat the legend are left out."""
    return None if groups and groups[1] is result.row_names else result.row_names
