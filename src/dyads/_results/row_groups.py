"""Which labels colour the points of a plot of rows."""

from typing import Any

from dyads._data.pairing import colours
from dyads._results.charts import Groups, Names
from dyads._results.result import Result

_MOST_GROUPS = 50


def row_groups(result: Result, color: Any, rows: int) -> Groups | None:
    """From the option `color`. By default, the first label column that has a few groups."""
    if color is False:
        return None
    if color is not None:
        return colours(color, result._labels(), rows)
    for name, cells in (*result.label_columns.items(), ("", result.row_names or ())):
        most = min(len(cells) // 2, _MOST_GROUPS)
        if len(set(map(str, cells[:1000]))) <= most and 1 < len(set(map(str, cells))) <= most:
            return name, cells
    return None


def point_names(result: Result, groups: Groups | None) -> Names | None:
    """Names that only repeat the legend are left out."""
    return None if groups and groups[1] is result.row_names else result.row_names
