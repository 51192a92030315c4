"""From any table to time series: finding its dates, sorting by them, and adding new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._base.notes import caution
from dyads._data.dates import as_objects, is_time_heading, shown
from dyads._data.file_dates import with_file_dates
from dyads._data.gaps import is_gap
from dyads._data.ids import UNKNOWN, Ids
from dyads._data.long_panel import CELLS, with_one_history
from dyads._data.moments import Moment, Moments, labels_like, moments_of
from dyads._data.schema import Schema
from dyads._data.set_aside import Job, for_job
from dyads._data.spacing import instant
from dyads._data.table import Table, relabelled, with_rows
from dyads._data.timeline import Timeline, are_times


@dataclass(frozen=True)
class Series:
    """Rows in the order of their dates, which are the row names if the table has any."""

    values: Array
    labels: Labels
    date_name: str = "row"
    codes: Array | None = None  # FRED-MD's row of transforms
    closes: bool = True  # as for `Timeline`

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.labels, len(self.values), self.closes)


def as_series(table: Table, long: bool = False) -> Series:
    """The values are a dense array of floats. They may have come from a `long` table."""
    table, name, _ = _by_date(table, None, long)
    codes = table.labels.transform_codes
    row = np.array([codes[column] for column in table.column_names or ()]) if codes else None
    return _finite(Series(table.values, table.labels, name, row))


def extended(old: Series, table: Table, revise: bool, long: bool = False) -> Series:
    """The old rows and these, in the order of their dates. Rows without dates follow the last.

    A table that was widened from a `long` one gives cells, and leaves the rest of their rows alone.
    """
    known, names, columns = old.timeline.moments, old.labels.row_names, old.labels.column_names
    table = relabelled(table, time_columns=table.labels.time_columns - set(columns or ()))
    table, date_name, moments = _by_date(table, known, long)
    table = _by_id(table, columns) if long else Schema(old.values.shape[1], columns).matched(table)
    new = _finite(Series(table.values, table.labels, date_name))
    values = np.vstack([old.values, new.values]).astype(old.values.dtype)
    if known is None or names is None:
        names = None if names is None or table.row_names is None else names + table.row_names
        return replace(old, values=values, labels=replace(old.labels, row_names=names))
    later = _new_moments(old.timeline, known.kind, new, moments)
    places = {instant(when): i for i, when in enumerate(known.values)}
    for i, when in enumerate(map(instant, later)):
        row, clash = values[len(old.values) + i], when in places
        if clash and long:
            clash = bool(np.any(np.abs(row - values[places[when]]) >= 0))
            np.copyto(row, values[places[when]], where=np.isnan(row))
        if clash and not revise:
            raise InputError(
                f"The model already has the date {_new_date(new, i)}. Pass only new dates, or "
                "revise=True to replace the old rows."
            )
        places[when] = len(old.values) + i
    names += labels_like(names, known.spelling, later)
    both = Table(values, replace(old.labels, row_names=names))
    both = with_rows(both, [places[when] for when in sorted(places)])
    series = replace(old, values=both.values, labels=both.labels)
    before, after = old.timeline.spacing, series.timeline.spacing
    kept = after.regular and before.kind == after.kind
    if series.timeline.moments is None or (before.regular and not kept):
        raise InputError(
            f"The new dates, from {_new_date(new, 0)}, do not keep the spacing of the model's, "
            f"whose next is {shown(old.timeline.following(1)[0])}."
        )
    return series


def without_first(series: Series, count: int) -> Series:
    """Of rows without dates, where the later ones are a new release of the first `count`."""
    if (rows := len(series.values) - count) < count:
        raise InputError(
            f"The rows have no dates, so a newer panel must hold all {count:,} of the model's, "
            f"and not only {rows:,}."
        )
    table = with_rows(Table(series.values, series.labels), range(count, count + rows))
    return replace(series, values=table.values, labels=table.labels)


def _by_id(table: Table, columns: tuple[Any, ...] | None) -> Table:
    """A long table may lack some of the model's series, and have others."""
    given = Ids(table.column_names or ())
    places = [given.position(name) for name in columns or ()]
    if max(places, default=UNKNOWN) == UNKNOWN:
        raise InputError(f"None of the series {listing(given.known)} is one of the model's.")
    values = np.c_[table.values, np.full(table.shape[0], np.nan)][:, places]
    return relabelled(Table(values, table.labels), column_names=columns)


def _new_date(new: Series, i: int) -> str:
    names, lines = new.labels.row_names, new.labels.lines
    date = f"row {i}" if names is None else shown(names[i])
    return date if lines is None else f"{date} (line {lines[i]})"


def _new_moments(old: Timeline, kind: str, new: Series, found: Moments | None) -> list[Moment]:
    if names := new.labels.row_names:
        found = found or moments_of(names)  # one number alone shows no even rise
        if found and found.kind == kind:
            return found.values
        if not (found and found.kind == "numbers" and new.date_name == "row"):
            raise InputError(
                f"The model's rows are labelled by {kind}, and {names[0]!r} is not one. Convert "
                "the new rows' labels, or leave them out to follow the last date."
            )
    return old.spacing.following(len(new.values))


def _finite(series: Series) -> Series:
    for i, j in np.argwhere(np.isinf(series.values))[:1].tolist():
        raise InputError(
            f"The value of {series.labels.column(j)} at {series.timeline.date(i)} is "
            f"{series.values[i, j]}. Replace it, or make it a gap (NaN)."
        )
    return series


def _by_date(
    table: Table, earlier: Moments | None, long: bool
) -> tuple[Table, str, Moments | None]:
    """The table with its dates as row names and in their order, their heading, and the dates."""
    table = with_one_history(table)
    if table.labels.from_file and table.labels.reading.get("dates") != "none":
        table = with_file_dates(table, earlier)
    if earlier is None:  # new rows are matched by name
        table = for_job(table, Job.ANALYSIS)
    if (found := _date_column(table.labels, earlier)) is None:
        return table, "row", None
    (name, cells, moments), labels = found, table.labels
    table = relabelled(
        table,
        row_names=cells,
        index_names=labels.index_names if cells is labels.row_names else (),
        label_columns={key: x for key, x in labels.label_columns.items() if key != name},
    )
    blank = np.array(list(map(is_gap, cells)))
    for i in np.flatnonzero(blank & ~np.isnan(table.values).all(axis=1))[:1].tolist():
        place = f"row {i}" if labels.lines is None else labels.row(i)
        raise InputError(f"There are values but no date at {place}. Give it a date, or drop it.")
    table = with_rows(table, np.flatnonzero(~blank))
    if moments.in_local_style((table.row_names or ())[0]):
        days = as_objects(np.array(moments.values, "datetime64[us]"))
        table, moments = relabelled(table, row_names=days), Moments(moments.values)
    order = _order(table, moments)
    if order != sorted(order) and not long:
        caution("The dates were not in order. The rows were sorted, earliest first.")
    return (
        with_rows(table, order),
        name,
        replace(moments, values=[moments.values[i] for i in order]),
    )


def _date_column(labels: Labels, earlier: Moments | None) -> tuple[str, Any, Moments] | None:
    """Its name, its cells, and the moments of those that are filled. Dates come before numbers."""
    index = {str(labels.index_names[0] or "row"): labels.row_names} if labels.index_names else {}
    numbers = None
    for name, cells in (*index.items(), *labels.label_columns.items(), ("row", labels.row_names)):
        filled = [cell for cell in cells or () if not is_gap(cell)]
        if 2 * len(filled) <= len(cells or ()):
            continue
        moments = moments_of(filled, cells is labels.row_names or is_time_heading(name), earlier)
        if moments and moments.kind != "numbers":
            return name, cells, moments
        if moments and are_times(moments, name in index and any(labels.index_names)):
            numbers = numbers or (name, cells, moments)
    return numbers


def _order(table: Table, moments: Moments) -> list[int]:
    instants, labels = list(map(instant, moments.values)), table.labels
    order = sorted(range(len(instants)), key=instants.__getitem__)
    for a, b in pairwise(order):
        if instants[a] == instants[b]:
            first, second = table.values[[a, b]]
            j, lines = int(np.argmax(np.abs(first - second) > 0)), labels.lines
            places = f"rows {a} and {b}" if lines is None else f"lines {lines[a]} and {lines[b]}"
            raise InputError(
                f"The date {shown((labels.row_names or ())[a])} is repeated, at {places}: "
                f"{labels.column(j)} has {first[j]:g} and {second[j]:g}. Keep one row for each "
                f"date, and one column for each series. For a long table, {CELLS}."
            )
    return order
