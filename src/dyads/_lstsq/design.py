"""From a user's table to the predictors, response and weights of a regression."""

import datetime
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from dyads._base.arguments import row_weights
from dyads._base.arrays import Array
from dyads._base.errors import InputError, noted
from dyads._base.labels import Labelled, Labels, counted, listing
from dyads._lstsq.coding import GAP, Coding, is_gap, level_codes
from dyads._lstsq.inputs import (
    numeric_gaps,
    real_predictors,
    responses,
    some_rows,
    table_of,
    take_column,
)
from dyads._matrices.protocol import Storage, answer_dtype, is_placed
from dyads._matrices.rows import row_numbers
from dyads._outofcore.tall import Tall, first_flagged

_TIMES = (datetime.date, datetime.time, datetime.timedelta)


@dataclass(frozen=True)
class Design:
    """The complete rows of a table. An array without gaps is not copied."""

    values: Any  # the predictors: an array, a sparse matrix or an operator
    storage: Storage  # the same, checked
    y: Array  # float64
    weights: Array | None  # as `row_weights` returns them
    dtype: np.dtype[Any]  # of answers
    labels: Labels  # of these rows and predictors, with the notes so far
    coding: Coding
    rows: Array  # their places in the user's table
    target: str | None  # the response's name


def design(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    intercept: bool = True,
    unused: Callable[[Coding, Labels], Array] | None = None,
) -> Design:
    """Text columns become dummies, and rows with gaps are left out.

    `y` and `weights` hold a value for each row, or name a column of X. `unused` flags the
    predictors that no model will hold, so that their gaps cost no rows.
    """
    placed = isinstance(X, Labelled) and is_placed(X.values)
    table = X if placed else table_of(X)
    name = getattr(y, "name", y)
    target = name if isinstance(name, str) and name else None
    if not (m := table.values.shape[0]):
        raise InputError("The table is empty: it has no rows.")
    if isinstance(y, str):
        table, y = take_column(table, y, "target")
    if isinstance(weights, str):
        table, weights = take_column(table, weights, "weights")
    if placed:
        return _outside_memory(table, y, weights, intercept, target)
    text, levels = table.labels.label_columns, _levels(table.labels)
    labels, notes = _without(table.labels, levels), list(table.labels.notes)
    y = _vector("y", y, m, labels)
    if target in (names := labels.column_names or ()) and np.array_equal(
        y, table.values[:, names.index(target)], equal_nan=True
    ):
        notes.append(noted(f"The response {target!r} is among its own predictors. Drop it there."))
    weights = None if weights is None else _vector("weights", weights, m, labels)
    codes = {c: level_codes(c, text[c], levels[c], labels) for c in levels}
    if unused is not None:
        coding = _coding(labels, table.values.shape[1], levels)
        values, codes = coding.blanked(table.values, codes, unused(coding, labels))
        table = replace(table, values=values)

    gaps = {c: column == GAP for c, column in codes.items()}
    gaps[target or "y"] = np.isnan(y)
    if weights is not None:
        gaps["weights"] = np.isnan(weights)
    kept = _complete_rows(table.values, gaps, labels, notes)
    if weights is not None:
        weights = row_weights(np.where(kept, weights, 0), m, labels)[kept]
    for c, column in codes.items():
        present, codes[c] = np.unique(column[kept], return_inverse=True)
        levels[c] = tuple(levels[c][j] for j in present)
    notes += _level_notes(levels, int(kept.sum()), intercept)

    coding = _coding(labels, table.values.shape[1], levels)
    values = coding.predictors(some_rows(table.values, kept), codes)
    storage = real_predictors(values)
    return Design(
        values=values,
        storage=storage,
        y=y[kept].astype(np.float64),
        weights=weights,
        dtype=common_dtype(storage.dtype, y.dtype),
        labels=replace(_of_rows(labels, kept), column_names=coding.names, notes=(*notes,)),
        coding=coding,
        rows=np.flatnonzero(kept),
        target=target,
    )


def _outside_memory(table: Labelled, y: Any, weights: Any, intercept: bool, target: Any) -> Design:
    """Every row is used as it is, so a gap is an error."""
    storage, labels = real_predictors(table.values), table.labels
    (m, n), levels = storage.shape, dict(labels.levels)
    if text := _levels(labels):
        raise InputError(
            f"The text in {listing(list(text))} cannot become dummies once the numbers have been "
            "sent to a cluster or a device. Leave it out, or save the table as Parquet."
        )
    notes = (*labels.notes, *_level_notes(levels, m, intercept))
    y = _vector("y", y, m, labels)
    if weights is not None:
        weights = row_weights(_vector("weights", weights, m, labels), m, labels)
    return Design(
        values=storage,
        storage=storage,
        y=y.astype(np.float64),
        weights=weights,
        dtype=common_dtype(storage.dtype, y.dtype),
        labels=replace(labels, notes=notes),
        coding=_coding(labels, n - sum(len(own) - 1 for own in levels.values()), levels),
        rows=row_numbers(storage),
        target=target,
    )


def common_dtype(data: np.dtype[Any], response: np.dtype[Any]) -> np.dtype[Any]:
    """The type of answers. A response of integers leaves that to the data."""
    return np.result_type(data, answer_dtype(response)) if response.kind in "fc" else data


def _vector(name: str, data: Any, rows: int, labels: Labels) -> Array:
    values = responses(name, data, rows, labels).values
    if values.shape[1] != 1 or values.dtype.kind == "c":
        raise InputError(
            f"{name} must be one column of real numbers, not {values.shape[1]} of {values.dtype}. "
            "lstsq takes several, and complex ones."
        )
    unusable = ~np.isfinite(values) if isinstance(values, Tall) else np.isinf(values)
    if found := first_flagged(unusable, values):
        raise InputError(f"{name} is {found[2]} at {labels.row(found[0])}. Replace or drop it.")
    return values[:, 0]


def _levels(labels: Labels) -> dict[str, tuple[Any, ...]]:
    """The sorted levels of each column of categories. Names and dates are not categories."""
    levels = {}
    for name, cells in labels.label_columns.items():
        if not all(issubclass(kind, Hashable) for kind in set(map(type, cells))):
            continue
        counts = {cell: n for cell, n in Counter(cells).items() if not is_gap(cell, labels)}
        dates = any(isinstance(cell, _TIMES) for cell in counts)
        repeats = max(counts.values(), default=0) > 1
        if repeats and not dates and name in map(str, labels.order):
            mixed = len(set(map(type, counts))) > 1
            levels[name] = tuple(sorted(counts, key=str if mixed else None))
    return levels


def _complete_rows(values: Any, gaps: dict[Any, Array], labels: Labels, notes: list[str]) -> Array:
    broken, counts = numeric_gaps(values, labels)
    broken |= np.any(list(gaps.values()), axis=0)
    if not broken.any():
        return ~broken
    causes = Counter({repr(name): int(column.sum()) for name, column in gaps.items()})
    for j in np.argsort(-counts, kind="stable")[:4].tolist():
        causes[labels.column(j) if labels.column_names is None else labels.columns([j])] = counts[j]
    most = ", ".join(f"{count:,} in {name}" for name, count in (+causes).most_common(4))
    if broken.all():
        raise InputError(f"Every row has a gap ({most}). Drop the emptiest columns, or fill them.")
    notes.append(noted(f"Left out {counted(int(broken.sum()), 'row')} with gaps ({most})."))
    return ~broken


def _level_notes(levels: dict[str, tuple[Any, ...]], rows: int, intercept: bool) -> list[str]:
    notes = []
    if baselines := [f"{name}={own[0]}" for name, own in levels.items() if len(own) > 1]:
        note = f"Text columns became dummies, against the first levels {listing(baselines)}"
        notes.append(f"{note}." if intercept else noted(f"{note}, which no intercept stands for."))
    if single := [name for name, own in levels.items() if len(own) == 1]:
        notes.append(f"Left out for having one level: {listing(single)}.")
    if many := [name for name, own in levels.items() if len(own) > max(rows / 2, 10)]:
        notes.append(
            noted(f"Most rows have a level of their own in {listing(many)}. Drop such columns.")
        )
    return notes


def _coding(labels: Labels, numeric: int, levels: dict[str, tuple[Any, ...]]) -> Coding:
    if not (count := numeric + sum(len(own) - 1 for own in levels.values())):
        raise InputError("There is no predictor: no numeric column, and no text with two levels.")
    if not levels:
        return Coding(count, labels.column_names, {})
    names = set(labels.column_names or ())
    columns = [c if c in names else str(c) for c in labels.order if c in names or str(c) in levels]
    coding = Coding(count, tuple(columns), levels)
    if repeated := [name for name, times in Counter(coding.names).items() if times > 1]:
        raise InputError(f"Dummies would repeat the names {listing(repeated)}. Rename a column.")
    return coding


def _without(labels: Labels, levels: dict[str, Any]) -> Labels:
    """Unless an index names the rows, the first text that is not a column of categories does."""
    text = {name: cells for name, cells in labels.label_columns.items() if name not in levels}
    names = labels.row_names if labels.index_names else next(iter(text.values()), None)
    return replace(labels, row_names=names, label_columns=text)


def _of_rows(labels: Labels, kept: Array) -> Labels:
    def chosen(cells: Any) -> Any:
        return cells if cells is None or kept.all() else tuple(compress(cells, kept.tolist()))

    names = chosen(labels.row_names)
    text = {
        name: names if cells is labels.row_names else chosen(cells)
        for name, cells in labels.label_columns.items()
    }
    return replace(labels, row_names=names, label_columns=text, lines=chosen(labels.lines))
