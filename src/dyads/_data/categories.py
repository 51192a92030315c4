"""Which label columns hold categories, their levels, and each cell's place among those."""

import datetime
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
        hashable = all(issubclass(kind, Hashable) for kind in set(map(type, cells)))
        if hashable and name in columns and (own := levels_of(name, Counter(cells), labels)):
            levels[name] = own
    return levels


def levels_of(name: Any, counts: Mapping[Any, int], labels: Labels) -> tuple[Any, ...]:
    """A column's levels in sorted order, from how often each cell occurs; none if it has none.

    Text in which nothing repeats names the rows. Dates place the rows in time, however they are
    spelled, unless their text was declared to be categories.
    """
    cells = [cell for cell in counts if not is_gap(cell, labels.gap_markers)]
    if name in labels.not_categories or all(counts[cell] == 1 for cell in cells):
        return ()
    if any(isinstance(cell, _TIMES) for cell in cells):
        return ()
    if name not in labels.categories and mostly_dates(cells):
        return ()
    return tuple(sorted(cells, key=str if len(set(map(type, cells))) > 1 else None))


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
