"""Columns that put the rows in groups: absorbed effects and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.alignment import require_aligned
from dyads._data.categories import GAP, filled_cells, in_order
from dyads._data.dates import shown
from dyads._data.ids import id_array
from dyads._data.names import Lookup
from dyads._data.table import Table, numeric_names

_MOST_NAMES = 20  # a longer list holds a label for each row

Cells = Any  # an array of numbers, or a sequence of labels


@dataclass(frozen=True, eq=False)
class Groups:
    columns: tuple[str, ...]  # several, for their combinations
    levels: tuple[Any, ...]
    codes: Array  # each row's place in `levels`, or `GAP`

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def on(self, rows: Array) -> "Groups":
        """For these rows, which have no gap, and the levels that they have."""
        if len(rows) == len(self.codes):
            return self
        present, codes = _numbered(self.codes[rows])
        if len(present) == len(self.levels):
            return replace(self, codes=codes)
        return Groups(self.columns, tuple(map(self.levels.__getitem__, present.tolist())), codes)


def listed(given: Any) -> list[Any]:
    """The items of `absorb` or `cluster`. Each names a column, or has a label for each row."""
    if given is None or isinstance(given, bool):
        return []
    if hasattr(given, "columns"):
        return [given[name] for name in given.columns]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return list(given.T)
    if isinstance(given, list | tuple) and len(given) <= _MOST_NAMES:
        names = [item for item in given if is_name(item)]
        return list(given) if len(set(names)) == len(names) else [given]
    return [given]


def is_name(item: Any) -> bool:
    return isinstance(item, str) or not hasattr(item, "__len__")


def column_of(table: Table, name: Any) -> tuple[str, Cells]:
    """A column of numbers or of labels, or a level of the index; and its name as it is spelled."""
    labels, numeric = table.labels, numeric_names(table)
    names = (*numeric, *labels.label_columns)
    levels = [x for x in labels.index_names if x is not None]
    j = Lookup((*names, *levels)).position(name)
    if j >= len(names):
        own, cells = levels[j - len(names)], labels.row_names or ()
        if len(labels.index_names) > 1:
            cells = tuple(zip(*cells, strict=True))[labels.index_names.index(own)]
        return str(own), cells
    if j >= len(numeric):
        return names[j], labels.label_columns[names[j]]
    values = table.values
    return str(names[j]), values.tocsc()[:, [j]].toarray()[:, 0] if sp.issparse(values) else values[
        :, j
    ]


def groups_in(table: Table, names: Sequence[Any]) -> Groups:
    """By the combinations of these columns."""
    return reduce(_crossed, (grouped(*column_of(table, name), table.labels) for name in names))


def groups_for(
    table: Table, argument: str, items: Sequence[Any], known: Sequence[Groups] = ()
) -> list[Groups]:
    """From what `listed` returns. A name may stand for groups that are `known`."""
    found, rows = [], table.shape[0]
    for count, item in enumerate(items):
        if is_name(item):
            same = [each for each in known if each.name == item]
            found.append(same[0] if same else groups_in(table, [item]))
            continue
        if (cells := id_array(item)).shape != (rows,):
            raise InputError(
                f"{argument} has the shape {cells.shape}, but the data has {rows:,} rows. Name "
                "each column once, or give one label for each row."
            )
        require_aligned(argument, item, table.labels, rows)
        plain = f"{argument}{count + 1}"
        name = str(getattr(item, "name", None) or plain)
        own = grouped(name, cells.tolist() if cells.dtype == object else cells, Labels())
        misnamed = _misnamed(own, table, [*known, *found])
        found.append(replace(own, columns=(plain,)) if misnamed else own)
    return found


def _misnamed(own: Groups, table: Table, others: Sequence[Groups]) -> bool:
    """A series such as ``age // 10`` keeps the name of a column that it does not stand for."""
    labels = table.labels
    if own.name in (*numeric_names(table), *labels.label_columns, *labels.index_names):
        others = [groups_in(table, own.columns)]
    return any(
        each.name == own.name
        and not (is_nested(own.codes + 1, each.codes) and is_nested(each.codes + 1, own.codes))
        for each in others
    )


def grouped(name: str, cells: Cells, labels: Labels) -> Groups:
    if isinstance(cells, np.ndarray):
        levels, codes = _of_numbers(name, cells)
        if names := labels.value_names.get(name):
            levels = tuple(names.get(level, level) for level in levels)
        return Groups((name,), levels, codes)
    try:
        places = dict.fromkeys(cells, GAP)
    except TypeError as error:
        raise InputError(f"Column {name!r} must hold numbers, text or dates ({error}).") from None
    levels = in_order(name, filled_cells(places, labels), labels)
    places.update(zip(levels, range(len(levels)), strict=True))
    return Groups((name,), levels, np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)))


def _of_numbers(name: str, values: Array) -> tuple[tuple[Any, ...], Array]:
    if values.dtype.kind == "f":
        if (gaps := np.isnan(values)).any():
            codes = np.full(len(values), GAP)
            levels, codes[~gaps] = _of_numbers(name, values[~gaps])
            return levels, codes
        if max(values.max(initial=0), -values.min(initial=0)) >= 2**53:
            raise InputError(
                f"Column {name!r} has numbers too large to tell apart as ids. Convert it to text "
                "(--categories)."
            )
        whole = values.astype(np.int64)
        values = whole if (whole == values).all() else values
    distinct, codes = _numbered(values)
    return tuple(distinct.tolist()), codes


def _numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values, and each one's place among them. Dense integers need no sort."""
    if values.dtype.kind == "i" and len(values):
        low = int(values.min())
        if int(values.max()) - low <= 8 * len(values):
            shifted = values.astype(np.intp, copy=False) - low
            present = np.bincount(shifted) > 0
            codes = shifted if present.all() else (np.cumsum(present) - 1)[shifted]
            return np.flatnonzero(present) + low, codes
    return np.unique(values, return_inverse=True)


def crossed_codes(a: Array, b: Array) -> Array:
    return _numbered(a * (b.max() + 1) + b)[1]


def _crossed(a: Groups, b: Groups) -> Groups:
    both, codes = (a.codes != GAP) & (b.codes != GAP), np.full(len(a.codes), GAP)
    pairs, codes[both] = _numbered((a.codes * len(b.levels) + b.codes)[both])
    first, second = ([shown(level) for level in each.levels] for each in (a, b))
    places = (divmod(pair, len(second)) for pair in pairs.tolist())
    levels = tuple(f"{first[i]}:{second[j]}" for i, j in places)
    return replace(a, columns=a.columns + b.columns, levels=levels, codes=codes)


def without_singletons(effects: Sequence[Groups], rows: Array) -> Array:
    """Those of the rows that stay when any that is alone in a level goes, again and again."""
    codes = [each.codes[rows] for each in effects]
    while True:
        counts = [np.bincount(own) for own in codes]
        alone = [(n == 1)[own] for n, own in zip(counts, codes, strict=True) if (n == 1).any()]
        if not alone:
            return rows
        kept = ~reduce(np.logical_or, alone)
        rows, codes = rows[kept], [own[kept] for own in codes]


def is_nested(codes: Array, outer: Array) -> bool:
    """Whether each level lies within one of the outer ones."""
    owner = np.empty(codes.max() + 1, outer.dtype)
    owner[codes] = outer
    return all(np.array_equal(owner[codes[:end]], outer[:end]) for end in (1000, None))
