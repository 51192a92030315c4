"""The last step for any table: days become dates, and the labels are put together."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._data.dates import EVEN, Dates, as_objects, is_time_heading, mostly_dates, read_dates
from dyads._data.file_dates import is_part_of_year
from dyads._data.gaps import AMONG_LEVELS
from dyads._data.table import Table
from dyads._data.transform_row import without_transform_row
from dyads._read.columns import RawTable, as_text, named, selected
from dyads._read.guesses.gap_codes import without_gap_codes
from dyads._read.guesses.ids import ids_and_trends
from dyads._read.guesses.totals import without_totals
from dyads._read.options import ReadOptions

_FIRST_COLUMNS = 8  # among which numbers may be dates
_YEAR = 3.2e13  # in microseconds, with some to spare


def labelled_table(table: RawTable, options: ReadOptions) -> Table:
    table = without_totals(selected(table, options), options)
    days, periods = numbers_that_are_dates(table, options)
    if days:
        table.notes.append(f"Taken as dates: {listing(sorted(days))}. --dates none overrides that.")
        table = table.with_text(days)
    if not (table.numeric or options.only or options.needed):
        first = [str(cells[0]) for cells in table.text.values()]
        found = f": the first row reads as {listing(first)}" if first else ""
        raise InputError(
            f"No column holds numbers{found}. If that is split wrongly, give --separator."
        )
    ids, trends = ids_and_trends(table, options)
    table, gap_codes = without_gap_codes(table, options, [*ids, *trends])
    names = list(table.text)
    codes = {*compress(names, named(options.categories, names, lenient=True)), *table.declared}
    as_typed = codes | {*compress(names, named(options.needed_text, names, lenient=True))}
    text = _label_columns(table, options, as_typed)
    as_text_dates = {
        name for name, x in text.items() if options.dates == "none" and mostly_dates(x)
    }
    kept = {*table.numeric, *text}
    labels = Labels(
        row_names=next((text[name] for name in (*table.index, *text) if name in text), None),
        column_names=tuple(table.numeric),
        label_columns=text,
        order=tuple(name for name in table.order if name in kept),
        lines=table.lines,
        notes=tuple(table.notes),
        categories={name: table.declared.get(name, ()) for name in codes | as_text_dates},
        not_categories=frozenset(compress(names, named(options.labels, names, lenient=True)))
        | set(table.index),
        gap_markers=AMONG_LEVELS if table.lines and options.default_missing else frozenset(),
        from_file=True,
        reading={name: x for name, x in {**table.learnt, "gap_codes": gap_codes}.items() if x},
        ids=tuple(ids),
        trends=tuple(trends),
        time_columns=frozenset(periods),
        transform_codes=table.transform_codes,
    )
    return without_transform_row(Table(table.values, labels))


def _label_columns(
    table: RawTable, options: ReadOptions, as_typed: set[str]
) -> dict[str, tuple[Any, ...]]:
    with ThreadPoolExecutor(1) as pool:  # polars parses dates while Python makes its strings
        parsing = pool.submit(_days, table, options, as_typed)
        words = {
            name: _labels(_one_spelling(cells) if name in as_typed and table.lines else cells)
            for name, cells in table.text.items()
            if not mostly_dates(cells[:1].to_list())
        }
        dates = parsing.result()
    return {
        name: dates.get(name) or words.get(name) or _labels(x) for name, x in table.text.items()
    }


def _one_spelling(cells: pl.Series) -> pl.Series:
    """A code that went through a column of floats, as 100.0, is the code 100."""
    return cells.str.replace(r"^(-?\d+)\.0+$", "$1")


def _labels(cells: pl.Series) -> tuple[Any, ...]:
    """macOS stores an accent apart from its letter, and the two spellings must be one label."""
    if (
        cells.dtype == pl.String
        and cells.str.contains("[\u0300-\u036f\u1100-\u11ff\u3099\u309a]").any()
    ):
        cells = cells.str.normalize("NFC")
    return tuple(cells.to_list())


def numbers_that_are_dates(table: RawTable, options: ReadOptions) -> tuple[list[str], list[str]]:
    """Columns such as 20240131 under a heading that says so; and those that are dates only in a
    time series, such as its years and months."""
    asked, first = named(options.asked, table.numeric, lenient=True), table.numeric[:_FIRST_COLUMNS]
    certain, possible = [], []
    for j, name in enumerate(first if options.dates != "none" else ()):
        timely, leading = is_time_heading(name), name == table.order[0] and not table.text
        column = table.values[:: 1 + len(table.values) // 1000, j]
        if asked[j] or not (timely or (leading and column[0] >= 1000)):
            continue
        dates = read_dates(as_text(column), expected=True)
        if dates is None or np.isnat(dates.times).any():
            continue
        if timely and re.search("(?i)date|datum|fecha", name):
            certain.append(name)
        elif timely or _count_up(dates):
            possible.append(name)
    if certain or possible:
        possible += [x for x in first if is_part_of_year(x) and x not in (*certain, *possible)]
    return certain, possible


def _count_up(dates: Dates) -> bool:
    """With no heading to go by, numbers are dates only if they advance in even steps."""
    steps = np.diff(dates.times).astype(float)
    even = len(steps) > 1 and 0 < steps.max() <= EVEN * steps.min()
    return bool(dates.periods and even and steps.min() < _YEAR)


def _days(table: RawTable, options: ReadOptions, as_typed: set[str]) -> dict[str, tuple[Any, ...]]:
    """The columns that spell days. Longer periods stay as they are typed."""
    found: dict[str, tuple[Any, ...]] = {}
    for name, cells in table.text.items() if options.dates != "none" else ():
        if name in as_typed or cells.dtype != pl.String:
            continue
        dates = read_dates(cells, options.dates, expected=is_time_heading(name))
        if dates is None or dates.periods:
            continue
        if dates.doubt:
            table.notes.append(f"Column {name!r} was kept as text. {dates.doubt}")
        elif dates.sound:
            found[name] = as_objects(dates.times)
            table.notes.extend(filter(None, [dates.note]))
    return found
