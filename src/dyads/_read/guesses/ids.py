"""Columns of numbers that name the rows, or count them."""

import re

import numpy as np

from dyads._base.arrays import Array
from dyads._data.dates import is_time_heading
from dyads._data.file_dates import is_part_of_year
from dyads._read.columns import RawTable, named
from dyads._read.names import ROW_NAMES
from dyads._read.options import ReadOptions

SAMPLED_ROWS = 1000  # enough to go by, however large the table

_THING = (
    "account|case|client|customer|cust|employee|emp|firm|invoice|item|member|movie|order"
    "|participant|patient|person|product|record|respondent|row|sample|serial|store|student"
    "|subject|user"
)
_ID = (
    r"(?i:(?:.*[ _.-])?(?:id|fips|zip|(?:zip|post|postal)[ _]?code|seqn)|id[ _.-].*"
    rf"|(?:{_THING})id)|.*[a-z]I[dD]"
)
_NUMBERED = rf"(?i)(?:{_THING})[ _.]?(?:number|num|nbr|no\.?|nr|#)"  # or else how many there are
# These can also head a measurement, such as that of nitric oxide, so the values must differ too.
_MAYBE_ID = (
    r"(?i)(?:.*[ _.])?(?:code|code number|key|no\.?|nr\.?)|index|obs|row|#|number|subject|sample"
    r"|respondent|participant|serial|phone"
)
_OFTEN_MEASURED = "NO|(?i:index|number)"  # which long values do not make an id
_LEAST_ROWS = 10  # of a column that has only its shape to show
_MOSTLY = 0.8


def ids_and_trends(table: RawTable, options: ReadOptions) -> tuple[list[str], list[str]]:
    """Those that name the rows, and those that put them in order, as years do."""
    values, names = table.values[:SAMPLED_ROWS], table.numeric
    headless = table.order[0] == "1" and table.order[-1] == str(len(table.order))
    free = ~named(options.asked, names, lenient=True)
    with np.errstate(all="ignore"):
        whole = np.all((values % 1 == 0) | np.isnan(values), axis=0)
        counting = whole & (
            np.sum(np.diff(values, axis=0) == 1, axis=0) > _MOSTLY * (len(values) - 1)
        )
    counting &= len(values) >= _LEAST_ROWS and len(names) > 2
    ids, trends = [], []
    for j in np.flatnonzero(free & (whole | (np.arange(len(names)) < 8))).tolist():
        name, column = names[j], values[:, j]
        unheaded = name in ROW_NAMES or (headless and j == 0 and column[0] in (0, 1))
        if whole[j] and ((unheaded and counting[j]) or _is_id(name, column)):
            ids.append(name)
        elif (counting[j] and _numbers_rows(column, j)) or (
            _is_time(name, column) and _runs(column)
        ):
            trends.append(name)
    if any(map(is_time_heading, trends)):
        parts = (x for x, ok in zip(names, free & whole, strict=True) if ok and is_part_of_year(x))
        trends += [name for name in parts if name not in trends]
    return ids, trends


def _is_id(name: str, column: Array) -> bool:
    """Under a doubtful name they count the rows, or they are long and nearly all differ."""
    if re.fullmatch(_ID, name):
        return True
    numbered = re.fullmatch(_NUMBERED, name)
    if len(column) < 5 or not (numbered or re.fullmatch(_MAYBE_ID, name)):
        return False
    distinct = np.unique(column)
    shuffled = _LEAST_ROWS <= len(distinct) == len(column) and np.all(np.diff(distinct) == 1)
    rising = np.mean(np.diff(column) == 1) > _MOSTLY or (numbered and np.all(np.diff(column) >= 0))
    long = distinct[0] >= 1000 and len(distinct) > _MOSTLY * len(column)
    return bool(rising or shuffled or (long and not re.fullmatch(_OFTEN_MEASURED, name)))


def _numbers_rows(column: Array, place: int) -> bool:
    """Not a dose or a distance that the rows are sorted by, nor a factor's cycle of levels."""
    begins = place == 0 or column[0] in (0, 1) or column[0] >= 1000
    return bool(begins and np.all(np.diff(column) > 0))


def _is_time(name: str, column: Array) -> bool:
    """Not a duration, such as that of a race or a treatment."""
    if re.fullmatch("(?i)year|yr|jahr|année|año", name):
        return bool(np.all((column >= 1000) & (column < 3000)))
    return is_time_heading(name) and len(np.unique(column)) == len(column) >= _LEAST_ROWS


def _runs(column: Array) -> bool:
    """Most steps are the same, or nothing. In a panel, the years start again for each unit."""
    steps = np.diff(column)
    if not (moving := steps[steps != 0]).size:
        return len(column) >= _LEAST_ROWS
    one_way = np.all(steps > 0) or np.all(steps < 0)
    if len(column) >= _LEAST_ROWS and 1000 <= column.min() <= column.max() < 3000 and one_way:
        return True  # years, of which some have no row
    usual = np.sort(moving)[len(moving) // 2]
    even = np.abs(steps - usual) <= 0.15 * abs(usual)
    again = (steps * usual < 0) & np.isin(column[1:], column[:1])
    return bool(np.mean(even | again | (steps == 0)) > _MOSTLY)
