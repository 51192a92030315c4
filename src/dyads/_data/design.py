"""From a table to the predictors, response and weights of a regression."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.notes import caution, note
from dyads._data.categories import GAP, Levels, level_codes, levels_in
from dyads._data.convert import real_numbers_of
from dyads._data.dates import shown
from dyads._data.incomplete import gaps_in
from dyads._data.pairing import common_dtype, paired_vector, relative_weights, require_finite
from dyads._data.schema import Schema
from dyads._data.table import Table, relabelled, with_rows, without_column
from dyads._matrices.protocol import Storage, is_placed
from dyads._matrices.rows import row_numbers

Unused = Callable[[Schema, Labels], Array]  # flags the predictors that no model will hold
Thinning = Callable[[Array], Array]  # from the places of the complete rows to those that are used

_SMALL_CELLS = 1 << 16
_FEW_ROWS = 1 / 3  # of those with a response


@dataclass(frozen=True)
class Design:
    """The complete rows of a table. An array without gaps is not copied."""

    values: Any  # the predictors: an array, a sparse matrix or an operator
    storage: Storage  # the same, checked
    y: Array  # float64
    weights: Array | None  # as `relative_weights` returns them
    dtype: np.dtype[Any]  # of answers
    labels: Labels  # of these rows and predictors
    schema: Schema
    rows: Array  # their places in the user's table
    target: str | None  # the response's name


def design(
    table: Table,
    y: Any,
    weights: Any,
    *,
    intercept: bool,
    unused: Unused | None = None,
    whole: bool = False,
    other_gaps: Mapping[str, Array] = {},
    thinned: Thinning | None = None,
) -> Design:
    """Categories become dummies, and rows with gaps are left out.

    `y` and `weights` hold a value for each row, or name a column. Gaps in `unused` predictors cost
    no rows. `whole` says that all predictors are to be fitted together, with no penalty.
    `other_gaps` flags rows that lack something else, by its name.
    """
    if not table.shape[0]:
        raise InputError("The table is empty: it has no rows.")
    table, y, target = paired_vector(table, "y", y)
    table, vectors = _without_response(table, y, target), {target or "y": y}
    if weights is not None:
        table, weights, _ = paired_vector(table, "weights", weights)
        vectors["weights"] = weights
    if is_placed(table.values):
        table, schema, rows = _as_streamed(table, y, intercept)
        weights = None if weights is None else relative_weights(weights, table.labels)
    elif not (other_gaps or thinned) and _is_small_and_complete(table, vectors):
        schema, rows = Schema(table.shape[1], table.column_names), np.arange(len(y))
        weights = None if weights is None else relative_weights(weights, table.labels)
    else:
        given, labels = table, table.labels  # a message counts the rows as the user does
        table, schema, rows = _complete_rows(table, vectors, intercept, unused, other_gaps, thinned)
        if whole:
            _require_freedom(given, schema, len(rows), len(y), intercept)
        y, weights = y[rows], None if weights is None else _weights_of(rows, weights, labels)
    storage = real_numbers_of(table, "Regression", "call lstsq")
    return Design(
        values=table.values,
        storage=storage,
        y=y.astype(np.float64),
        weights=weights,
        dtype=common_dtype(storage.dtype, y.dtype),
        labels=table.labels,
        schema=schema,
        rows=rows,
        target=target,
    )


def _is_small_and_complete(table: Table, vectors: Mapping[str, Array]) -> bool:
    """Then there is nothing to code or to leave out."""
    values, labels = table.values, table.labels
    if not isinstance(values, np.ndarray) or not 0 < values.size <= _SMALL_CELLS:
        return False
    as_it_is = not labels.label_columns and (labels.row_names is None or bool(labels.index_names))
    return as_it_is and all(
        np.count_nonzero(np.isfinite(x)) == x.size for x in (values, *vectors.values())
    )


def _require_freedom(table: Table, schema: Schema, kept: int, rows: int, intercept: bool) -> None:
    """Refuse a fit that only its dummies or its gaps make exact. A wide table is another matter."""
    widths = Counter({name: len(own) - 1 for name, own in schema.levels.items()})
    if not rows > schema.count - widths.total() + intercept or kept > schema.count + intercept:
        return
    causes = [f"{name!r} has {count + 1:,} levels" for name, count in widths.most_common(3)]
    if kept < rows:
        gappy = table.labels.columns(np.flatnonzero(gaps_in(table)[1]).tolist())
        causes.append(f"gaps cost {counted(rows - kept, 'row')}{gappy and f' (in {gappy})'}")
    raise InputError(
        f"{counted(schema.count + intercept, 'coefficient')} would be fitted to "
        f"{counted(kept, 'row')}, "
        f"which leaves no degrees of freedom: {'; '.join(causes)}. Leave out such columns "
        "(--exclude), or add a ridge."
    )


def _weights_of(rows: Array, weights: Array, labels: Labels) -> Array:
    kept = np.zeros(len(weights))
    kept[rows] = weights[rows]
    return relative_weights(kept, labels)[rows]


def _as_streamed(table: Table, y: Array, intercept: bool) -> tuple[Table, Schema, Array]:
    """Its dummies are made as its blocks are read. Every row is used, so a gap is an error."""
    n, levels = table.shape[1], table.labels.levels
    if text := levels_in(table.labels):
        raise InputError(
            f"The text in {listing(list(text))} cannot become dummies once the numbers have been "
            "sent to a cluster or a device. Leave it out, or save the table as Parquet."
        )
    require_finite("y", y, table.labels)
    _note_levels(levels, intercept)
    numeric = n - sum(len(own) - 1 for own in levels.values())
    rows = row_numbers(table.values)
    return table, _schema(table.labels, numeric, levels), rows


def _complete_rows(
    table: Table,
    vectors: dict[str, Array],
    intercept: bool,
    unused: Unused | None,
    other_gaps: Mapping[str, Array],
    thinned: Thinning | None,
) -> tuple[Table, Schema, Array]:
    """The predictors of the rows with no gap, what they were made from, and those rows' places."""
    text, levels = table.labels.label_columns, levels_in(table.labels)
    table = _without_categories(table, levels)
    labels = table.labels
    codes = {c: level_codes(c, text[c], levels[c], labels) for c in levels}
    if unused is not None:
        schema = _schema(labels, table.shape[1], levels)
        table, codes = _blanked(table, codes, schema, unused(schema, labels))
    for name, values in vectors.items():
        require_finite(name, values, labels, gaps=True)
    gaps = {c: column == GAP for c, column in codes.items()} | dict(other_gaps)
    unknown = {name: np.isnan(x) for name, x in vectors.items()}
    rows = _rows_without(table, gaps, unknown)
    rows = rows if thinned is None else thinned(rows)
    for c, column in codes.items():  # a level may have gone with its rows
        present, codes[c] = np.unique(column[rows], return_inverse=True)
        levels[c] = tuple(levels[c][j] for j in present)
    _note_levels(levels, intercept)
    schema, table = _schema(labels, table.shape[1], levels), with_rows(table, rows)
    table = Table(schema.matrix(table.values, codes), table.labels)
    return relabelled(table, column_names=schema.names), schema, rows


def _without_response(table: Table, y: Array, target: str | None) -> Table:
    """For a frame that is given whole, beside one of its own columns."""
    if target not in (table.column_names or ()) or is_placed(table.values):
        return table
    others, column, _ = without_column(table, target, "response")
    if not np.array_equal(y, column, equal_nan=True):
        return table
    note(f"The response {target!r} was among its own predictors, and was left out of them.")
    return others


def _without_categories(table: Table, levels: Levels) -> Table:
    """Unless an index names the rows, the first label column that is left does."""
    labels = table.labels
    text = {name: cells for name, cells in labels.label_columns.items() if name not in levels}
    names = labels.row_names if labels.index_names else next(iter(text.values()), None)
    return relabelled(table, row_names=names, label_columns=text)


def _schema(labels: Labels, numeric: int, levels: Levels) -> Schema:
    if not numeric + sum(len(own) - 1 for own in levels.values()):
        raise InputError("There is no predictor: no numeric column, and no text with two levels.")
    if not levels:
        return Schema(numeric, labels.column_names)
    names = set(labels.column_names or ())
    columns = [c if c in names else str(c) for c in labels.order if c in names or str(c) in levels]
    schema = Schema.of(columns, levels)
    if repeated := [name for name, times in Counter(schema.names).items() if times > 1]:
        raise InputError(f"Dummies would repeat the names {listing(repeated)}. Rename a column.")
    return schema


def _blanked(
    table: Table, codes: dict[Any, Array], schema: Schema, unused: Array
) -> tuple[Table, dict[Any, Array]]:
    """Without gaps in the columns whose predictors are all `unused`."""
    columns, numbers = schema.columns or range(schema.count), table.values
    idle = np.bincount(schema.sources, ~unused, len(columns)) == 0
    text = {c for c, flag in zip(columns, idle, strict=True) if flag and c in codes}
    codes = {c: np.maximum(own, 0) if c in text else own for c, own in codes.items()}
    idle = idle[[c not in codes for c in columns]]
    if sp.issparse(numbers) and np.isnan((cells := numbers.tocoo()).data).any():
        data = np.where(idle[cells.col], 0, cells.data)
        numbers = sp.csr_array((data, (cells.row, cells.col)), cells.shape)
    elif isinstance(numbers, np.ndarray) and not np.isfinite(numbers[:, idle]).all():
        numbers = np.where(idle, 0, numbers)
    return Table(numbers, table.labels), codes


def _rows_without(table: Table, gaps: dict[Any, Array], unknown: dict[str, Array]) -> Array:
    """The places of the rows with no gap among their numbers, and none of these others.

    `unknown` are those of the response and the weights, without which a row was never of use.
    """
    (broken, counts), labels = gaps_in(table), table.labels
    usable, gaps = ~np.any(list(unknown.values()), axis=0), gaps | unknown
    broken |= np.any(list(gaps.values()), axis=0)
    if broken.any():
        causes = Counter({repr(name): int(column.sum()) for name, column in gaps.items()})
        for j in np.argsort(-counts, kind="stable")[:4].tolist():
            name = labels.column(j) if labels.column_names is None else labels.columns([j])
            causes[name] = counts[j]
        most = ", ".join(f"{count:,} in {name}" for name, count in (+causes).most_common(4))
        if broken.all():
            raise InputError(
                f"Every row has a gap ({most}). Drop the emptiest columns, or fill them."
            )
        left, kept = int(np.sum(~broken)), labels.reading.get("keep", ())
        if left < _FEW_ROWS * usable.sum() and causes.most_common(1)[0][0] not in map(repr, kept):
            remedy = (
                "--exclude, or name the first in --keep"
                if labels.from_file
                else "drop them, or drop those rows first"
            )
            raise InputError(
                f"Gaps leave only {left:,} of {counted(len(broken), 'row')} ({most}). Leave out "
                f"the emptiest columns: {remedy} to fit the few that are left."
            )
        caution(f"Left out {counted(int(broken.sum()), 'row')} with gaps ({most}).")
    return np.flatnonzero(~broken)


def _note_levels(levels: Levels, intercept: bool) -> None:
    if baselines := [f"{name}={shown(own[0])}" for name, own in levels.items() if len(own) > 1]:
        made = f"Text columns became dummies, against the first levels {listing(baselines)}"
        if intercept:
            note(f"{made}.")
        else:
            caution(f"{made}, which no intercept stands for.")
    if single := [name for name, own in levels.items() if len(own) == 1]:
        note(f"Left out for having one level: {listing(single)}.")
