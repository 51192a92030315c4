"""Predictors and responses as users pass them, gaps included."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arguments import require_same_order
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.frames import labelled
from dyads._base.labels import Labelled, Labels, position_of
from dyads._matrices.intake import as_array, storage_of
from dyads._matrices.protocol import Adjustment, Storage
from dyads._outofcore.tall import Tall


def table_of(data: Any, *, one_row: bool = False) -> Labelled:
    """Numbers in two dimensions, with NaN for gaps. A vector is a column, unless `one_row`."""
    if one_row and hasattr(data, "reindex") and data.ndim == 1:  # one row of a pandas frame
        data = data.to_frame().T.infer_objects()
    table = labelled(data.to_frame() if hasattr(data, "to_frame") else data, categories=True)
    values = table.values
    if np.ma.is_masked(values):
        values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    if not (sp.issparse(values) or hasattr(values, "matvec")):
        values = as_array(values)
    if len(values.shape) == 1:
        values = values.reshape((1, -1) if one_row else (-1, 1))
    if len(values.shape) != 2:
        raise InputError(f"The data must have rows and columns, but its shape is {values.shape}.")
    return Labelled(values, table.labels)


def responses(name: str, data: Any, rows: int, labels: Labels) -> Labelled:
    """Dense numbers with a row for each of the data's, and NaN for gaps."""
    if isinstance(data, Tall):
        return Labelled(data if data.ndim == 2 else data[:, None], Labels())
    try:
        table = table_of(data)
    except InputError as error:
        raise InputError(f"{name} cannot be used. {error}") from None
    if table.labels.label_columns and not table.values.shape[1]:
        cells = next(iter(table.labels.label_columns.values()))
        odd = next((cell for cell in cells if not str(cell)[-1:].isdigit()), cells[0])
        raise InputError(f"{name} must be numbers, but holds {odd!r}. Convert it.")
    if table.values.shape[0] != rows or not table.values.shape[1]:
        raise InputError(
            f"{name} has shape {np.shape(data)}, but the data has {rows:,} rows. "
            "Give one value for each row."
        )
    require_same_order(name, data, rows, labels)
    values = table.values.toarray() if sp.issparse(table.values) else np.asarray(table.values)
    return Labelled(values, table.labels)


def take_column(table: Labelled, name: str, role: str) -> tuple[Labelled, Array]:
    """The table without a numeric column, and that column. Arrays' columns go by their numbers."""
    labels, values = table.labels, table.values
    names = labels.column_names
    if names is None:
        names = tuple(map(str, range(values.shape[1])))
    if name in labels.label_columns or name in labels.levels:
        raise InputError(f"The {role} must be numbers, but column {name!r} holds text.")
    j = position_of(name, (*names, *labels.label_columns))
    values = values.tocsc() if sp.issparse(values) else values
    column = values[:, [j]].toarray()[:, 0] if sp.issparse(values) else values[:, j]
    rest = replace(labels, column_names=names[:j] + names[j + 1 :])
    return Labelled(values[:, np.delete(np.arange(len(names)), j)], rest), column


def real_predictors(values: Any) -> Storage:
    storage = storage_of(values)[0]
    if storage.dtype.kind == "c":
        raise InputError("Regression takes real data. For complex data, call lstsq.")
    return storage


def numeric_gaps(values: Any, labels: Labels) -> tuple[Array, Array]:
    """Which rows hold a NaN, and how many each column holds. An infinity is refused."""
    m, n = values.shape
    rows, counts = np.zeros(m, bool), np.zeros(n, int)
    if not n or (storage := real_predictors(values)).traits.opaque:
        return rows, counts
    with np.errstate(all="ignore"):
        if np.isfinite(storage.moments(Adjustment())[1]).all():
            return rows, counts
    if sp.issparse(values):
        cells = values.tocoo()
        odd = ~np.isfinite(cells.data)
        i, j, found = cells.row[odd], cells.col[odd], cells.data[odd]
    else:
        i, j = np.nonzero(~np.isfinite(values))
        found = values[i, j]
    for p in np.flatnonzero(np.isinf(found))[:1]:
        raise InputError(
            f"The cell at {labels.row(i[p])}, {labels.column(j[p])} is {found[p]}. "
            "Replace it, or drop its row or column."
        )
    rows[i] = True
    return rows, np.bincount(j, minlength=n)


def some_rows(values: Any, kept: Array) -> Any:
    if kept.all():
        return values
    if hasattr(values, "matvec"):
        raise InputError("Rows with gaps cannot be left out of an operator. Give them weight 0.")
    return (values.tocsr() if sp.issparse(values) else values)[kept]
