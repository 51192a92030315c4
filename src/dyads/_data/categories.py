"""Which label columns hold categories, their levels, and each cell's place among those."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._data.dates import mostly_dates
from dyads._data.gaps import is_gap
from dyads._data.ids import UNKNOWN, Ids

GAP = -1  # the code of a missing level

Levels = Mapping[Any, tuple[Any, ...]]  # by column; the first level is the baseline

_TIMES = (datetime.date, datetime.time, datetime.timedelta)


def levels_in(labels: Labels) -> dict[Any, tuple[Any, ...]]:
    """The levels of each label column that holds categories."""
    levels, columns = {}, set(map(str, labels.order))
    for name, cells in labels.label_columns.items():
        if name not in columns or name in labels.not_categories:
            continue
        hashable = all(issubclass(kind, Hashable) for kind in set(map(type, cells)))
        if hashable and (own := levels_of(name, Counter(cells), labels)):
            levels[name] = own
    return levels


def levels_of(name: Any, counts: Mapping[Any, int], labels: Labels) -> tuple[Any, ...]:
    """A column's levels in order, from how often each cell occurs; none if it holds labels.

    Text in which nothing repeats names the rows. Unless they are declared to be categories, so do
    dates, names with a few repeats, and remarks that most rows lack.
    """
    cells = filled_cells(counts, labels)
    if name in labels.not_categories or all(counts[cell] == 1 for cell in cells):
        return ()
    rows, filled = sum(counts.values()), sum(counts[cell] for cell in cells)
    dates = any(isinstance(cell, _TIMES) for cell in cells) or mostly_dates(cells)
    if name not in labels.categories and (dates or 2 * len(cells) > rows or 2 * filled < rows):
        return ()
    return in_order(name, cells, labels)


def filled_cells(distinct: Collection[Any], labels: Labels) -> list[Any]:
    """Those of a column's distinct cells that are not gaps."""
    markers = labels.gap_markers
    codes = (cell for cell in distinct if cell != "NA" and not is_gap(cell, markers))
    short = (isinstance(cell, str) and re.fullmatch("[A-Z]{2}", cell) for cell in codes)
    regions = any(region in distinct for region in ("EMEA", "APAC", "LATAM"))
    if "NA" in markers and (regions or (next(short, False) and all(short))):
        markers -= {"NA"}  # Namibia, or North America
    return [cell for cell in distinct if not is_gap(cell, markers)]


def in_order(name: Any, cells: Collection[Any], labels: Labels) -> tuple[Any, ...]:
    """Levels as the column declares them, and otherwise sorted."""
    cells = sorted(cells, key=str) if len(set(map(type, cells))) > 1 else sorted(cells)
    declared = {level: j for j, level in enumerate(labels.categories.get(name, ()))}
    return tuple(sorted(cells, key=lambda cell: declared.get(cell, len(declared))))


def level_codes(name: Any, cells: Sequence[Any], levels: Sequence[Any], labels: Labels) -> Array:
    """Each cell's place in `levels`, or `GAP`."""
    codes = code_book(cells, levels, labels.gap_markers)
    for cell in (cell for cell, code in codes.items() if code is None):
        raise InputError(
            f"Column {name!r} has the level {cell!r} at {labels.row(cells.index(cell))}, "
            f"which the model has not seen. Its levels are {listing(levels)}."
        )
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def code_book(
    cells: Collection[Any], levels: Sequence[Any], gap_markers: Collection[str] = ()
) -> dict[Any, int | None]:
    """The code of each distinct cell, or None for a level that is not among these."""
    known, codes = Ids(levels), dict[Any, int | None]()
    for cell in dict.fromkeys(cells):
        if is_gap(cell):
            codes[cell] = GAP
        elif (place := known.position(cell)) != UNKNOWN:
            codes[cell] = place
        else:
            codes[cell] = GAP if is_gap(cell, gap_markers) else None
    return codes
