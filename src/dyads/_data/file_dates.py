"""The dates of a time series that came from a file, where they may be numbers or several columns.

Unlike a frame's, they become real dates in any spelling, and a cell that is none is an error.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._base.notes import note
from dyads._data.dates import as_objects, is_time_heading, read_clock
from dyads._data.moments import Moments, dates_after
from dyads._data.set_aside import as_labels
from dyads._data.table import Table, numeric_names, relabelled

_WITHIN_YEAR = r"(?i)(month|mon?|quarter|qtr|q|period)", "(?i)day"  # headings, longest unit first

_Columns = Mapping[str, Sequence[Any]]


def is_part_of_year(heading: str) -> bool:
    return any(re.fullmatch(unit, heading) for unit in _WITHIN_YEAR)


def are_years(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and re.fullmatch(r"\d{4}", cell) for cell in cells)


def with_file_dates(table: Table, earlier: Moments | None = None) -> Table:
    """The first column that holds dates comes first among the labels, and names the rows."""
    table = _with_time_columns_as_text(table)
    labels, columns = table.labels, table.labels.label_columns
    if earlier is not None and earlier.kind == "numbers":
        return table
    for name, cells in columns.items():
        if isinstance(cells[0], date):
            dates = cells
        elif (times := _times(name, labels, earlier)) is not None:
            dates = as_objects(times)
        else:
            continue
        dates = _with_clock(dates, {key: x for key, x in columns.items() if key != name})
        return relabelled(
            table, row_names=dates, label_columns={name: dates} | {**columns, name: dates}
        )
    return table


def _with_time_columns_as_text(table: Table) -> Table:
    if not (chosen := sorted(table.labels.time_columns & set(numeric_names(table)))):
        return table
    note(f"Taken as dates: {listing(chosen)}. --dates none overrides that.")
    table = as_labels(table, chosen)
    return relabelled(table, row_names=next(iter(table.labels.label_columns.values())))


def _times(name: str, labels: Labels, earlier: Moments | None) -> Array | None:
    if not all(isinstance(cell, str) for cell in labels.label_columns[name]):
        return None
    cells = _with_parts_of_year(name, labels.label_columns)
    expected = is_time_heading(name) or name in labels.order[:1]
    if (dates := dates_after(earlier, cells, labels.reading.get("dates"), expected)) is None:
        return None
    for i in np.flatnonzero(np.isnat(dates.times))[:1].tolist():
        place = f"{labels.row(i)}, column {name!r}" if labels.lines else name
        raise InputError(
            f"{cells[i]!r} at {place} is not a date like the others. Correct it, leave it out, or "
            "add --dates none."
        )
    if dates.doubt:
        raise InputError(dates.doubt)
    note(*filter(None, [dates.note]))
    return dates.times


def _with_parts_of_year(name: str, columns: _Columns) -> Sequence[str]:
    """Join a column of years to one of months or quarters, and to one of days."""
    cells = columns[name]
    for unit in _WITHIN_YEAR if are_years(cells) else ():
        other = next((key for key in columns if re.fullmatch(unit, key) and key != name), None)
        if other is None:
            break
        parts = (f"q{str(x).lstrip('Qq')}" if other[0] in "Qq" else x for x in columns[other])
        cells = [f"{cell}-{part}" for cell, part in zip(cells, parts, strict=True)]
    return cells


def _with_clock(dates: tuple[Any, ...], others: _Columns) -> tuple[Any, ...]:
    for name, cells in others.items() if set(map(type, dates)) == {date} else ():
        if (spans := read_clock(cells)) is not None:
            note(f"The times in {name!r} were added to the dates.")
            return as_objects(np.array(dates, "datetime64[us]") + spans)
    return dates
