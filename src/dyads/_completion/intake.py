"""From a table with gaps, a sparse matrix or a long table to its observed cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.frames import labelled
from dyads._base.labels import Labelled, Labels, counted, listing, position_of
from dyads._base.progress import Meter
from dyads._completion.ids import id_array, numbered_ids
from dyads._completion.observed import Observed
from dyads._matrices.intake import storage_of
from dyads._matrices.protocol import answer_dtype


@dataclass(frozen=True)
class Given:
    data: Observed
    labels: Labels
    dtype: np.dtype[Any]  # of the answer
    dense: bool  # the input was as large as the filled table is


def with_gaps(data: Any) -> Labelled:
    """Any input with its labels, and with NaN for the cells that a mask hides."""
    table = labelled(data)
    if not np.ma.is_masked(table.values):
        return table
    return replace(
        table, values=table.values.astype(answer_dtype(table.values.dtype)).filled(np.nan)
    )


def by_name(table: Labelled, names: tuple[Any, ...] | None) -> Labelled:
    """A model's columns in its order, where both it and the table have names."""
    given = table.labels.column_names
    if names is None or given is None or given == names:
        return table
    places = {name: j for j, name in enumerate(given)}
    if missing := [name for name in names if name not in places]:
        raise InputError(
            f"The model needs numeric columns that the data lacks: {listing(missing)}."
        )
    values = table.values[:, [places[name] for name in names]]
    return Labelled(values, replace(table.labels, column_names=names))


def require_columns(found: int, count: int, what: str = "data") -> None:
    if found != count:
        raise InputError(
            f"The {what} must have {counted(count, 'column')} for this model, not {found}."
        )


def from_table(table: Labelled, meter: Meter) -> Given:
    values, labels = table.values, table.labels
    if sp.issparse(values) and labels.library:  # the zeros that a frame leaves out are values
        values = values.toarray()
    storage, _ = storage_of(values)
    if storage.traits.opaque or storage.dtype.kind == "c":
        raise InputError(
            "Completion takes real cells: an array or a frame with NaN, a sparse matrix, or a long "
            "table with cells=(row, column, value)."
        )
    if sp.issparse(values):
        stored = _without_repeats(values, labels)
    else:
        array = np.asarray(values)
        stored = present_cells(array if array.dtype.kind == "f" else array.astype(float))
    return Given(
        _finite(Observed.of(stored, meter), labels), labels, storage.dtype, not sp.issparse(values)
    )


def present_cells(array: Array) -> Any:
    """The cells that are not NaN, as a sparse array that stores zeros too."""
    tall = array if array.shape[0] >= array.shape[1] else array.T
    seen = ~np.isnan(tall)
    starts = np.append(0, np.cumsum(np.count_nonzero(seen, axis=1)))
    indices = np.broadcast_to(np.arange(tall.shape[1], dtype=np.int32), tall.shape)[seen]
    stored = sp.csr_array((tall[seen].astype(float, copy=False), indices, starts), shape=tall.shape)
    return stored if tall is array else stored.T


def from_long(table: Any, cells: Any, meter: Meter) -> Given:
    """From one line for each cell: its row's id, its column's id and its value."""
    names = () if isinstance(cells, str) or not isinstance(cells, Sequence) else cells
    if (
        len(names) != 3
        or not all(isinstance(x, str | Integral) for x in names)
        or len(set(names)) < 3
    ):
        raise InputError(
            "cells must name three different columns of the table: those of the row ids, the "
            "column ids and the values."
        )
    (rows, columns, values), source = _long_columns(table, names)
    ids = [id_array(rows), id_array(columns)]
    values = _long_values(values, names[2], source)
    if not len(ids[0]) == len(ids[1]) == len(values) or ids[0].ndim != 1 or ids[1].ndim != 1:
        raise InputError(f"The columns {listing(names)} must be flat and of one length.")
    if not len(values):
        raise InputError("The table has no rows, so no cell is observed. Give at least one value.")
    for name, column in zip(names, ids, strict=False):
        absent = column != column
        if column.dtype == object:
            absent |= np.equal(column, np.array(None)) | (column == "")
        if absent.any():
            place = source.row(int(np.argmax(absent)))
            raise InputError(f"The id in {place}, column {name!r} is missing. Fill it, or drop it.")
    (row_names, i), (column_names, j) = map(numbered_ids, ids)
    notes = list(source.notes)
    if not (present := ~np.isnan(values)).all():
        notes.append(f"Taken as gaps: {counted(int(np.sum(~present)), 'cell')} with no value.")
    labels = Labels(row_names, column_names, library=source.library, notes=tuple(notes))
    coordinates = sp.coo_array(
        (values.astype(float), (i, j)), shape=(len(row_names), len(column_names))
    )
    data = Observed.of(_without_repeats(coordinates, labels, source), meter)
    return Given(_finite(data, labels), labels, values.dtype, dense=False)


def long_names(table: Any) -> list[Any]:
    """The names of a table's columns, if it has any."""
    if isinstance(table, Labelled):
        return [*(table.labels.column_names or ()), *table.labels.label_columns]
    return list(
        table
        if isinstance(table, Mapping)
        else getattr(table, "column_names", getattr(table, "columns", ()))
    )


def _long_columns(table: Any, names: Sequence[Any]) -> tuple[list[Any], Labels]:
    """The three columns, and the labels by which messages name the table's own rows."""
    labels = Labels()
    if hasattr(table, "columns"):
        import narwhals as nw

        try:
            frame = nw.from_native(table, eager_only=True)
        except (TypeError, ValueError):
            labelled(table)  # names the fault, if it is a usual one
            raise InputError("The long table must be a frame, an array or a dict.") from None
        columns = {name: frame.get_column(name).to_native() for name in frame.columns}
        labels = Labels(library=str(frame.implementation))
    elif isinstance(table, Mapping):
        columns = dict(table)
    else:
        if isinstance(table, Labelled):
            table, labels = table.values, table.labels
        array = np.asarray(table, None if isinstance(table, np.ndarray) else object)
        if array.dtype.names:
            columns = {name: array[name] for name in array.dtype.names}
        elif array.ndim == 2:
            headings = labels.column_names or range(array.shape[1])
            columns = dict(zip(headings, array.T, strict=True)) | dict(labels.label_columns)
        else:
            raise InputError("With cells, the data must be a table with one line for each cell.")
    found = list(columns.values())
    return [found[position_of(name, list(columns))] for name in names], labels


def _long_values(column: Any, name: object, source: Labels) -> Array:
    values = id_array(column)
    if values.dtype == object:
        for p, value in enumerate(values.tolist()):
            if value is not None and not hasattr(value, "__float__"):
                raise InputError(
                    f"The value in {source.row(p)}, column {name!r} is {value!r}, not a real "
                    "number. Convert the column, or check the order: row, column, value."
                )
    return values.astype(answer_dtype(values.dtype), copy=False)


def _without_repeats(stored: Any, labels: Labels, source: Labels | None = None) -> Any:
    """The matrix in compressed form. SciPy would add up a cell that is stored twice."""
    if stored.format == "dia":  # its conversions drop zeros, so convert the cells' numbers
        numbers = np.arange(1, stored.data.size + 1).reshape(stored.data.shape)
        places = sp.dia_array((numbers, stored.offsets), shape=stored.shape).tocoo()
        stored = sp.coo_array((stored.data.ravel()[places.data - 1], places.coords), stored.shape)
    lines = (sp.csr_array if stored.shape[0] >= stored.shape[1] else sp.csc_array)(
        stored, copy=True
    )
    lines.sum_duplicates()
    if lines.nnz == stored.nnz:
        return lines
    i, j = stored.tocoo().coords
    order = np.lexsort((j, i))
    repeats = np.flatnonzero((np.diff(i[order]) == 0) & (np.diff(j[order]) == 0))
    first, second = order[repeats[0] : repeats[0] + 2]
    where = f" ({source.row(first)} and {source.row(second)} of the table)" if source else ""
    more = f", and there are {len(repeats):,} such repeats" if len(repeats) > 1 else ""
    raise InputError(
        f"The cell at {labels.row(i[first])}, {labels.column(j[first])} is a duplicate: it is "
        f"given more than once{where}{more}. Keep one value for each cell, or average them."
    )


def _finite(data: Observed, labels: Labels) -> Observed:
    """Without NaN, which is a gap wherever it is stored."""
    if np.isfinite(data.values).all():
        return data
    if (infinite := np.flatnonzero(np.isinf(data.values))).size:
        p = infinite[0]
        raise InputError(
            f"The cell at {labels.row(data.lines(0)[p])}, {labels.column(data.lines(1)[p])} is "
            f"{data.values[p]}. Replace it, with NaN if it is missing."
        )
    return data.subset(~np.isnan(data.values))
