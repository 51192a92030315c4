"""Columns that do not shape the components, but are described by them; and where levels lie."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.categories import GAP
from dyads._data.names import Lookup
from dyads._data.pairing import require_finite
from dyads._data.table import Table, numeric_names, relabelled, with_columns
from dyads._matrices.powers import power_below
from dyads._pca.mixed import Category, category_of, numbers_in

_MOST_CODES = 12

Aside = Mapping[Any, Array | Category]


def set_aside(table: Table, chosen: Sequence[Any]) -> tuple[Table, Aside]:
    """The table without these columns, and their contents."""
    names, text = numeric_names(table), table.labels.label_columns
    lookup, aside = Lookup((*names, *text)), dict[Any, Array | Category]()
    places = dict.fromkeys(map(lookup.position, chosen))
    for j in places:
        name = lookup.names[j]
        if j >= len(names) and not _is_measurement(table, name):
            aside[name] = category_of(table, name)
        else:
            values = numbers_in(table, j).real if j < len(names) else np.array(text[name])
            aside[name] = values = values.astype(float)
            require_finite(f"Column {name!r}", values, table.labels, gaps=True)
    table = with_columns(table, [j for j in range(len(names)) if j not in places])
    others = {name: cells for name, cells in text.items() if name not in aside}
    if not (table.shape[1] or others):
        raise InputError("Every column is supplementary. Leave some to shape the components.")
    return relabelled(table, label_columns=others), aside


def _is_measurement(table: Table, name: Any) -> bool:
    """The labels of AnnData's cells may be numbers, such as how many genes each expresses."""
    cells = set(table.labels.label_columns[name])
    if name in table.labels.categories or not all(type(x) in (int, float) for x in cells):
        return False
    return len(cells) > _MOST_CODES or any(type(x) is float for x in cells)


def described(
    scores: Array, weights: Array | None, active: Mapping[Any, Category], aside: Aside
) -> dict[str, Any]:
    """The result's fields for levels and supplementary columns. Rows with a gap are left out."""
    unit = power_below(np.fmax.reduce(np.abs(scores), axis=None))  # so that squares stay in range
    T, w = np.nan_to_num(scores / unit).astype(float), np.isfinite(scores[:, 0]) * 1.0
    w = w if weights is None else w * weights
    correlations, means = dict[Any, Array](), dict[str, Array]()
    with np.errstate(invalid="ignore", divide="ignore"):
        for name, column in {**active, **aside}.items():
            if not isinstance(column, Category):
                correlations[name] = _correlations(T, w, column)
                continue
            of_levels, of_column, centres = _by_level(T, w, column)
            means |= zip(column.names(name), centres * unit, strict=True)
            if name in aside:
                correlations[name] = of_column
                correlations |= zip(column.names(name), of_levels, strict=True)

    def stacked(rows: Mapping[Any, Array]) -> Array | None:
        return np.array(list(rows.values()), scores.dtype) if rows else None

    return {
        "supplementary_names": tuple(correlations),
        "supplementary": stacked(correlations),
        "level_names": tuple(means),
        "level_scores": stacked(means),
    }


def _correlations(T: Array, w: Array, x: Array) -> Array:
    w = w * ~np.isnan(x)
    x = np.nan_to_num(x - x[np.argmax(w)])  # so that a constant has no correlation
    x, w = x / (np.abs(x).max() or 1), w / w.sum()
    x, T = x - w @ x, T - w @ T
    return (w * x) @ T / np.sqrt((w @ x**2) * (w @ T**2))


def _by_level(T: Array, w: Array, column: Category) -> tuple[Array, Array, Array]:
    """The indicators' correlations, the correlation ratio, and the levels' mean scores."""
    w, codes, count = w * (column.codes != GAP), np.maximum(column.codes, 0), len(column.levels)
    w = w / w.sum()
    shares = np.bincount(codes, w, count)[:, None]
    means = np.column_stack([np.bincount(codes, w * t, count) for t in T.T]) / shares
    standard = (means - w @ T) / np.sqrt(w @ (T - w @ T) ** 2)
    ratio = np.sqrt(np.nansum(shares * standard**2, axis=0))
    return standard * np.sqrt(shares / (1 - shares)), ratio, means
