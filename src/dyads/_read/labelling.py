"""The last step for any table: dates become dates, and the labels are put together."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, listing
from dyads._files.dates import TRANSFORM, Dates, mostly_dates, read_clock, read_dates
from dyads._read.columns import Table, as_text, named, selected
from dyads._read.hints import hints
from dyads._read.names import TIME_HEADING
from dyads._read.options import ReadOptions

_MONTHS_OR_QUARTERS = r"(?i)(month|mon?|quarter|qtr|q|period)"


def labelled_table(table: Table, options: ReadOptions) -> Labelled:
    table = selected(table, options)
    if options.dates != "none":
        table = _with_dates_as_text(table, options)
    if not (table.numeric or options.only or options.needed):
        first = [str(cells[0]) for cells in table.text.values()]
        found = f": the first row reads as {listing(first)}" if first else ""
        raise InputError(
            f"No column holds numbers{found}. If that is split wrongly, give --separator."
        )
    with ThreadPoolExecutor(1) as pool:  # polars parses dates while Python makes its strings
        parsing = pool.submit(_dates, table, options)
        words = {
            name: _labels(cells)
            for name, cells in table.text.items()
            if not mostly_dates(cells[:1].to_list())
        }
        dates = parsing.result()
    text = {
        name: dates.get(name) or words.get(name) or _labels(x) for name, x in table.text.items()
    }
    if options.dated and dates:
        text = {name: text[name] for name in (*dates, *text)}
    kept = {*table.numeric, *text}
    labels = Labels(
        row_names=next(iter(text.values()), None),
        column_names=tuple(table.numeric),
        label_columns=text,
        order=tuple(name for name in table.order if name in kept),
        lines=table.lines,
        notes=(*table.notes, *hints(table, options)),
    )
    return Labelled(table.values, labels)


def _labels(cells: pl.Series) -> tuple[Any, ...]:
    """macOS stores an accent apart from its letter, and the two spellings must be one label."""
    if (
        cells.dtype == pl.String
        and cells.str.contains("[\u0300-\u036f\u1100-\u11ff\u3099\u309a]").any()
    ):
        cells = cells.str.normalize("NFC")
    return tuple(cells.to_list())


def _with_dates_as_text(table: Table, options: ReadOptions) -> Table:
    """Numbers such as 20240131 are dates under a heading that says so, or ahead of a series."""
    asked = named(options.columns + options.only + options.needed, table.numeric, lenient=True)
    found = []
    for j, name in enumerate(table.numeric[:8]):
        timely = re.fullmatch(f"(?i){TIME_HEADING}", name)
        leading = options.dated and name == table.order[0] and not table.text
        if asked[j] or not (timely or leading):
            continue
        column = table.values[:, j]
        dates = read_dates(as_text(column[:: 1 + len(column) // 1000]), None, expected=True)
        if dates is None or np.isnat(dates.times).any():
            continue
        if (timely and (options.dated or re.search("(?i)date|datum|fecha", name))) or (
            leading and _count_up(dates)
        ):
            found.append(name)
    if options.dated and found:
        found += [
            name for name in table.numeric[:8] if re.fullmatch(_MONTHS_OR_QUARTERS + "|day", name)
        ]
    if found:
        table.notes.append(
            f"Taken as dates: {listing(sorted(set(found)))}. --dates none overrides that."
        )
    return table.with_text(found)


def _count_up(dates: Dates) -> bool:
    """With no heading to go by, numbers are dates only if they advance in even steps."""
    steps = np.diff(dates.times).astype(float)
    return (
        dates.periods
        and len(steps) > 1
        and 0 < steps.max() <= 1.15 * steps.min()
        and steps.min() < 3.2e13
    )


def _dates(table: Table, options: ReadOptions) -> dict[str, tuple[Any, ...]]:
    """The columns of dates. For a time series there is one, and it must be sound."""
    if options.dates == "none":
        return {}
    codes = options.keep_text + (() if options.dated else options.needed_text)
    as_typed = named(codes, list(table.text), lenient=True)
    found: dict[str, tuple[Any, ...]] = {}
    for (name, cells), typed in zip(table.text.items(), as_typed, strict=True):
        if cells.dtype in (pl.Date, pl.Datetime) and options.dated:
            return {name: tuple(cells.to_list())}
        if typed or cells.dtype != pl.String:
            continue
        timely = bool(re.fullmatch(f"(?i){TIME_HEADING}", name))
        if options.dated:
            expected = timely or name in (table.row_names, table.order[0])
            if series := _series_dates(table, name, options, expected):
                return {name: series}
        elif (dates := read_dates(cells, options.dates, timely)) and not dates.periods:
            if dates.doubt:
                table.notes.append(f"Column {name!r} was kept as text. {dates.doubt}")
            elif not np.isnat(dates.times).any():
                found[name] = tuple(dates.to_list())
                table.notes.extend(filter(None, [dates.note]))
    return found


def _series_dates(table: Table, name: str, options: ReadOptions, expected: bool) -> tuple[Any, ...]:
    codes = ["Transform:"] if re.fullmatch(TRANSFORM, table.text[name][0]) else []
    columns = {key: cells[len(codes) :] for key, cells in table.text.items()}
    cells = _with_smaller_units(name, columns)
    if (dates := read_dates(cells, options.dates, expected)) is None:
        return ()
    if len(bad := np.flatnonzero(np.isnat(dates.times))):
        i = int(bad[0])
        place = f"line {table.lines[i + len(codes)]}, column {name!r}" if table.lines else name
        raise InputError(
            f"{cells[i]!r} at {place} is not a date like the others. Correct it, leave it out, or "
            "add --dates none."
        )
    if dates.doubt:
        raise InputError(dates.doubt)
    table.notes.extend(filter(None, [dates.note]))
    for other, clock in columns.items():
        if clock.dtype == pl.String and other != name and (spans := read_clock(clock)) is not None:
            dates = replace(dates, times=dates.times + spans)
            table.notes.append(f"The times in {other!r} were added to the dates.")
            break
    return (*codes, *dates.to_list())


def _with_smaller_units(name: str, columns: dict[str, pl.Series]) -> pl.Series:
    """Join a column of years to one of months or quarters, and to one of days."""
    cells = columns[name]
    if not cells.str.contains(r"^\d{4}$").all():
        return cells
    for unit in _MONTHS_OR_QUARTERS, "(?i)day":
        other = next((key for key in columns if re.fullmatch(unit, key) and key != name), None)
        if other is None:
            break
        part = columns[other].cast(pl.String)
        cells = cells + (
            "-q" + part.str.strip_chars_start("Qq") if other[0] in "Qq" else "-" + part
        )
    return cells
