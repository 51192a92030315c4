"""Notes on what was read as data, but may not be: totals, ids and codes for a gap."""

import re

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.labels import listing
from dyads._read.columns import RawTable, named
from dyads._read.names import ID_HEADING, TOTAL
from dyads._read.numbers import matches
from dyads._read.options import ReadOptions

_ROWS, _COLUMNS = 1000, 12  # enough to go by, however large the table
_GAP_CODES = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -99999.0)


def hints(table: RawTable, options: ReadOptions, time_columns: list[str]) -> list[str]:
    return [*_totals(table), *_ids(table, options, time_columns), *_gap_codes(table)]


def _totals(table: RawTable) -> list[str]:
    names = next((cells for cells in table.text.values() if cells.dtype == pl.String), None)
    values, last = table.values[:, :_COLUMNS], len(table.values) - 1
    rows = {i for i, part in ((0, values), (last, values[::-1])) if _sums_the_next(part)}
    if names is not None:
        ends = np.unique(np.clip(np.r_[:_ROWS, last - _ROWS : last + 1], 0, last))
        by_name = ends[matches(names.gather(ends).fill_null(""), TOTAL)]
        rows.update(by_name.tolist() if 2 * len(by_name) < len(ends) else ())
    if not rows:
        return []
    if names is not None and all(labels := names.gather(sorted(rows)).to_list()):
        shown = listing(list(dict.fromkeys(labels)))
        return [f"Kept as data, but likely a total: row {shown}. --exclude-rows leaves it out."]
    which, flag = ("last", "--skip-footer") if last in rows else ("first", "--skip-rows")
    return [f"Kept as data, but likely a total: the {which} row. {flag} leaves it out."]


def _sums_the_next(values: Array) -> bool:
    """Whether the first row is the sum of three or more that follow, to rounding."""
    columns = np.flatnonzero(np.isfinite(values[0]) & (values[0] != 0))
    if len(values) < 4 or len(columns) < 2:
        return False
    total, near = values[0, columns], values[1:_ROWS, columns]
    with np.errstate(all="ignore"):
        sums = np.nancumsum(near, axis=0)[2:]
        if len(values) > _ROWS and np.mean(np.abs(total) > np.fmax.reduce(np.abs(near))) > 0.5:
            sums = np.r_[sums, [np.nansum(values[1:, columns], axis=0)]]
        agree = np.abs(sums - total) <= 1e-3 * np.abs(total)
    return bool(np.any(agree.sum(axis=1) >= max(2, 0.75 * len(columns))))


def _ids(table: RawTable, options: ReadOptions, time_columns: list[str]) -> list[str]:
    values = table.values[:_ROWS]
    with np.errstate(all="ignore"):
        whole = np.all(values == np.round(values), axis=0)
        counting = np.all(np.diff(values, axis=0) == 1, axis=0) & (len(values) >= 5)
    whole &= ~named(options.columns + options.only + options.needed, table.numeric, lenient=True)
    names = [
        table.numeric[j]
        for j in np.flatnonzero(whole)
        if counting[j] or re.fullmatch(f"(?i){ID_HEADING}", table.numeric[j])
    ]
    kinds = {
        "an id": [name for name in names if name not in time_columns],
        "a date, as a factor model takes it": [name for name in names if name in time_columns],
    }
    return [
        f"Kept as data, but likely {kind}: column {listing(own)}. --labels sets it aside."
        for kind, own in kinds.items()
        if own
    ]


def _gap_codes(table: RawTable) -> list[str]:
    """Such a code is far below every true value of its column."""
    values = table.values[:: 1 + len(table.values) // _ROWS]
    lowest = np.fmin.reduce(values, axis=0)
    for j in np.flatnonzero(np.isin(lowest, np.array(_GAP_CODES, values.dtype))):
        if not np.any((values[:, j] > lowest[j]) & (values[:, j] < lowest[j] / 2)):
            return [
                f"Kept as data, but likely a gap: {lowest[j]:g} in column {table.numeric[j]!r}. "
                f"--missing={lowest[j]:g} makes it one."
            ]
    return []
