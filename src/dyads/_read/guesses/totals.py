"""Rows that sum up others."""

import re

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.labels import listing
from dyads._read.columns import RawTable
from dyads._read.names import TOTAL
from dyads._read.numbers import matches
from dyads._read.options import ReadOptions

_ROWS, _COLUMNS = 1000, 12  # enough to go by, however large the table
ONLY_TOTAL = r"(?i)^\W*((grand |sub-?)?totals?|sum|summe|totale|insgesamt|gesamt)\W*$"
_NEAR_END = 5  # rows, such as other summaries
_CLOSE = 1e-3  # the terms of a total may have been rounded


def without_totals(table: RawTable, options: ReadOptions) -> RawTable:
    names, rows = total_rows(table, options)
    if not rows:
        return table
    if names is not None and all(labels := names.gather(rows).to_list()):
        shown = listing(list(dict.fromkeys(labels)))
        table.notes.append(f"Left out as a total: {shown}. --keep overrides that.")
    else:
        which, flag = ("last", "--skip-footer") if rows[-1] else ("first", "--skip-rows")
        table.notes.append(f"Left out as a total: the {which} row. Giving {flag} overrides that.")
    return table.with_rows(~np.isin(np.arange(len(table.values)), rows))


def total_rows(table: RawTable, options: ReadOptions) -> tuple[pl.Series | None, list[int]]:
    """The column that names them, and their places.

    "Total" speaks for itself at an end of the table, or if it recurs. In the middle it may be an
    oil company, and there it needs numbers that bear it out, as "World" or "Total Recall" does.
    """
    values, last = table.values[:, :_COLUMNS], len(table.values) - 1
    texts = [cells for cells in table.text.values() if cells.dtype == pl.String][:3]
    rows, names = set[int](), next(iter(texts), None)
    if names is not None or table.order[0] != "1":  # in a bare matrix, a row is a row
        ends = (0, values, options.skip_rows), (last, values[::-1], options.skip_footer)
        rows = {i for i, part, said in ends if said is None and _sums_the_rest(part)}
    for cells in texts:
        few = (
            np.arange(last + 1)
            if _may_be_anywhere(cells)
            else np.r_[:_ROWS, last - _ROWS : last + 1]
        )
        few = np.unique(np.clip(few, 0, last))
        labels = cells.gather(few).fill_null("")
        found = few[matches(labels, TOTAL)].tolist()
        plain = set(few[matches(labels, ONLY_TOTAL)].tolist())
        if len(plain) == 1 and _NEAR_END <= min(plain) <= last - _NEAR_END:
            plain = set(filter(lambda i: _sums_one_side(values, i), plain))
        checked = [i for i in found[:20] if _stands_for_all(values, i, cells[i])]
        if (own := plain | set(checked)) and 2 * len(found) < len(few):
            rows, names = rows | own, cells
            break
    kept = (
        [i for i in rows if any(cells[i] in options.keep for cells in texts)]
        if options.keep
        else ()
    )
    return names, sorted(rows - set(kept))


def _may_be_anywhere(cells: pl.Series) -> bool:
    """As subtotals are, which show near the top."""
    return bool(matches(cells.slice(1, _ROWS).fill_null(""), ONLY_TOTAL).any())


def _stands_for_all(values: Array, i: int, name: str) -> bool:
    row, others = values[i], np.delete(values, i, axis=0)
    known = np.isfinite(row) & np.isfinite(others).any(axis=0)
    if not known.any():
        return False
    row, others = row[known], others[:, known]
    at_end = min(i, len(values) - 1 - i) < _NEAR_END
    if at_end and re.fullmatch("(?i)mean|average|median|all", name):
        centres = np.nanmean(others, axis=0), np.nanmedian(others, axis=0)
        near = [np.abs(row - centre) <= 0.05 * np.nanstd(others, axis=0) for centre in centres]
        if np.mean(near[0] | near[1]) >= 0.75:
            return True
    largest = np.mean(np.abs(row) >= np.nanmax(np.abs(others), axis=0)) >= 0.75
    return bool(largest and (known.sum() > 2 or _agree(np.nansum(others, axis=0), row).all()))


def _sums_one_side(values: Array, i: int) -> bool:
    sides = values[:i], values[i + 1 :]
    return any(np.mean(_agree(np.nansum(side, axis=0), values[i])) >= 0.5 for side in sides)


def _sums_the_rest(values: Array) -> bool:
    """Whether the first row is the sum of the four or more that follow."""
    columns = np.flatnonzero(np.isfinite(values[0]) & (values[0] != 0))
    if len(values) < 5 or len(columns) < 2:
        return False
    total, near = values[0, columns], values[1:_ROWS, columns]
    with np.errstate(all="ignore"):
        if np.mean(np.abs(total) > np.fmax.reduce(np.abs(near))) <= 0.5:
            return False
        sums = np.r_[np.nancumsum(near, axis=0)[3:], [np.nansum(values[1:, columns], axis=0)]]
    # Small whole numbers add up by chance, unless all the rows and columns take part.
    sums = sums if np.median(np.abs(total)) >= 1000 else sums[-1:]
    return bool(np.any(_agree(sums, total).sum(axis=1) >= max(2, 0.75 * len(columns))))


def _agree(sums: Array, total: Array) -> Array:
    return np.abs(sums - total) <= _CLOSE * np.abs(total)
