"""A table as its observed cells, from a table with gaps, a sparse matrix or a long table."""

import shlex
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._data.convert import numbers_of
from dyads._data.frames import eager_frame
from dyads._data.ids import first_missing, id_array, numbered_ids
from dyads._data.names import Lookup
from dyads._data.table import Table
from dyads._matrices.protocol import answer_dtype

_LEAST_CELLS = 10


class ObservedCells(NamedTuple):
    stored: Any  # compressed along its long side, with every finite cell, zeros included
    labels: Labels
    dtype: np.dtype[Any]  # of answers
    dense: bool  # the input was as large as the whole table is


def cells_of_table(table: Table) -> ObservedCells:
    """A sparse matrix's stored cells are the observed ones."""
    storage, values, labels = numbers_of(table), table.values, table.labels
    if storage.traits.opaque or storage.dtype.kind == "c":
        raise InputError(
            "Completion takes real cells: an array or a frame with NaN, a sparse matrix, or a long "
            "table with cells=(row, column, value)."
        )
    if sp.issparse(values) and labels.library:  # the zeros that a frame leaves out are values
        values = values.toarray()
    if sp.issparse(values):
        stored = _without_repeats(values, labels)
    else:
        array = np.asarray(values)
        stored = present_cells(array if array.dtype.kind == "f" else array.astype(float))
    return ObservedCells(_finite(stored, labels), labels, storage.dtype, not sp.issparse(values))


def present_cells(array: Array) -> Any:
    """The cells that are not NaN, as a sparse array that stores zeros too."""
    tall = array if array.shape[0] >= array.shape[1] else array.T
    seen = ~np.isnan(tall)
    starts = np.append(0, np.cumsum(np.count_nonzero(seen, axis=1)))
    indices = np.broadcast_to(np.arange(tall.shape[1], dtype=np.int32), tall.shape)[seen]
    stored = sp.csr_array((tall[seen].astype(float, copy=False), indices, starts), shape=tall.shape)
    return stored if tall is array else stored.T


def checked_cell_names(cells: object) -> tuple[Any, ...]:
    """The argument ``cells=(row, column, value)``."""
    names = () if isinstance(cells, str) or not isinstance(cells, Sequence) else tuple(cells)
    if not all(isinstance(x, str | Integral) for x in names) or not len(set(names)) == 3 == len(
        names
    ):
        raise InputError(
            "cells must name three different columns of the table: those of the row ids, the "
            "column ids and the values."
        )
    return names


def cells_of_long_table(data: Any, names: Sequence[Any]) -> ObservedCells:
    """From one row for each cell: its row's id, its column's id and its value.

    The ids become the names of the rows and the columns.
    """
    columns, source = _long_columns(data)
    ids = _id_columns(columns, names[:2], source)
    values = _values(_column(columns, names[2]), names[2], source)
    if not ids[0].shape == ids[1].shape == values.shape or values.ndim != 1:
        raise InputError(f"The columns {listing(names)} must be flat and of one length.")
    if not len(values):
        raise InputError("The table has no rows, so no cell is observed. Give at least one value.")
    (row_names, i), (column_names, j) = map(numbered_ids, ids)
    notes = source.notes
    if gaps := int(np.isnan(values).sum()):
        notes += (f"Taken as gaps: {counted(gaps, 'cell')} with no value.",)
    labels = Labels(
        row_names, column_names, library=source.library, notes=notes, reading=source.reading
    )
    shape = len(row_names), len(column_names)
    stored = _without_repeats(sp.coo_array((values.astype(float), (i, j)), shape), labels, source)
    return ObservedCells(_finite(stored, labels), labels, values.dtype, dense=False)


def id_columns(data: Any, names: Sequence[Any]) -> list[Array]:
    """These columns of a long table, each as an `id_array` with no gaps."""
    columns, source = _long_columns(data)
    return _id_columns(columns, names, source)


def has_columns(data: Any, names: Sequence[Any]) -> bool:
    """Whether this is a long table with those named columns."""
    named = isinstance(data, Table | Mapping) or hasattr(data, "columns")
    if not named or (isinstance(data, Table) and data.column_names is None):
        return False
    lookup = Lookup(_long_columns(data)[0])
    return all(lookup.find(name) is not None for name in names)


def _long_columns(data: Any) -> tuple[Mapping[Any, Any], Labels]:
    """Each column in its own type, since an id may have more digits than a float holds."""
    if isinstance(data, Mapping):
        return data, Labels()
    if hasattr(data, "columns"):
        if (frame := eager_frame(data)) is None:
            raise InputError("The long table must be a frame, an array or a dict.")
        columns = {name: frame.get_column(name).to_native() for name in frame.columns}
        return columns, Labels(library=str(frame.implementation))
    values, labels = (data.values, data.labels) if isinstance(data, Table) else (data, Labels())
    array = np.asarray(values, None if isinstance(values, np.ndarray) else object)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}, labels
    if array.ndim != 2:
        raise InputError("With cells, the data must be a table with one row for each cell.")
    headings = labels.column_names or range(array.shape[1])
    return dict(zip(headings, array.T, strict=True)) | dict(labels.label_columns), labels


def _column(columns: Mapping[Any, Any], name: object) -> Array:
    return id_array(list(columns.values())[Lookup(columns).position(name)])


def _id_columns(columns: Mapping[Any, Any], names: Sequence[Any], source: Labels) -> list[Array]:
    found = [_column(columns, name) for name in names]
    for name, ids in zip(names, found, strict=True):
        if (row := first_missing(ids)) is not None:
            place = source.row(row)
            raise InputError(f"The id in {place}, column {name!r} is missing. Fill it, or drop it.")
    return found


def _values(values: Array, name: object, source: Labels) -> Array:
    if values.dtype == object:
        for p, value in enumerate(values.ravel().tolist()):
            if value is not None and not hasattr(value, "__float__"):
                raise InputError(
                    f"The value in {source.row(p)}, column {name!r} is {value!r}, not a real "
                    "number. Convert the column, or check the order: row, column, value."
                )
    return values.astype(answer_dtype(values.dtype), copy=False)


def _without_repeats(stored: Any, labels: Labels, source: Labels | None = None) -> Any:
    """A copy in compressed form. SciPy would add up a cell that is stored twice."""
    if stored.format == "dia":  # its conversions drop zeros, so convert the cells' numbers
        numbers = np.arange(1, stored.data.size + 1).reshape(stored.data.shape)
        places = sp.dia_array((numbers, stored.offsets), shape=stored.shape).tocoo()
        stored = sp.coo_array((stored.data.ravel()[places.data - 1], places.coords), stored.shape)
    compressed = _compressed(stored)
    compressed.sum_duplicates()
    if compressed.nnz == stored.nnz:
        return compressed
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


def _compressed(stored: Any) -> Any:
    layout = sp.csr_array if stored.shape[0] >= stored.shape[1] else sp.csc_array
    return layout(stored, copy=True)


def _finite(stored: Any, labels: Labels) -> Any:
    """Without NaN, which is a gap wherever it is stored."""
    if np.isfinite(stored.data).all():
        return stored
    cells = stored.tocoo()
    for p in np.flatnonzero(np.isinf(cells.data))[:1]:
        raise InputError(
            f"The cell at {labels.row(cells.row[p])}, {labels.column(cells.col[p])} is "
            f"{cells.data[p]}. Replace it, with NaN if it is missing."
        )
    kept = ~np.isnan(cells.data)
    coordinates = cells.row[kept], cells.col[kept]
    return _compressed(sp.coo_array((cells.data[kept], coordinates), cells.shape))


def refuse_long_table(table: Table) -> None:
    """A file that lists cells, one a line, is not itself a table with gaps to fill."""
    labels = table.labels
    if (
        not labels.from_file
        or {"columns", "keep"} & set(labels.reading)
        or not 3 <= len(labels.order) <= 6
    ):
        return
    columns = _long_columns(table)[0]
    first, second = ids = [id_array(columns[name]) for name in labels.order[:2]]
    numeric = [name for name in labels.order[2:] if name in (table.column_names or ())]
    has_gaps = any(np.isnan(columns[name]).any() for name in numeric)
    if not numeric or (has_gaps and len(labels.order) > 3) or len(first) < _LEAST_CELLS:
        return
    if any(first_missing(x) is not None or (x.dtype.kind == "f" and (x % 1).any()) for x in ids):
        return
    (rows, i), (others, j) = map(numbered_ids, (first, second))
    distinct = len(np.unique(i.astype(np.int64) * len(others) + j))
    if 2 * max(len(rows), len(others)) <= len(i) and distinct >= 0.95 * len(i):
        names = " ".join(map(shlex.quote, (*labels.order[:2], numeric[0])))
        raise InputError(
            f"The file looks like a list of cells, with ids in {listing(labels.order[:2])}. Add "
            f"--cells {names} to complete their table, or name the columns to fill with --columns."
        )
