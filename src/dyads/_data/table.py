"""The user's table, as every function sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError, imported
from dyads._base.labels import Labels, counted
from dyads._base.memory import require_memory
from dyads._data.names import position_of


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Columns of numbers, with the text and the dates that label their rows.

    `dyads.read` returns one, and every function takes one in place of a frame.

    Attributes
    ----------
    values : (m, n) array or sparse matrix
        The columns of numbers, with NaN for a gap.
    column_names, row_names : tuple or None
        Those of `values`.
    notes : tuple of str
        What the reader had to guess, each with the option that overrides it.
    """

    values: Any
    labels: Labels = field(default_factory=Labels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def column_names(self) -> tuple[Any, ...] | None:
        return self.labels.column_names

    @property
    def row_names(self) -> tuple[Any, ...] | None:
        return self.labels.row_names

    @property
    def notes(self) -> tuple[str, ...]:
        return self.labels.notes

    def to_polars(self) -> Any:
        """Every column, in the order of the file. A gap is null."""
        import polars as pl

        return pl.DataFrame(
            pl.Series(str(name), cells, nan_to_null=True, strict=False)
            for name, cells in self._columns().items()
        )

    def to_pandas(self) -> Any:
        """Every column, in the order of the file. This needs pandas."""
        return imported("pandas", "pandas").DataFrame(self._columns())

    def __repr__(self) -> str:
        (m, n), text = self.shape, len(self.labels.label_columns)
        size = (
            f"Table of {counted(m, 'row')}: {counted(n, 'column')} of numbers, {text:,} of labels."
        )
        return "\n".join([size, *(f"Note: {note}" for note in self.notes)])

    def _columns(self) -> dict[Any, Any]:
        (m, n), values, labels = self.shape, self.values, self.labels
        require_memory(16 * m * n, f"A frame of {m:,} x {n:,} numbers", "Use table.values.")
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
        columns = dict(zip(numeric_names(self), values.T, strict=True))
        for name, cells in labels.label_columns.items():
            columns[name] = [None if cell == "" else cell for cell in cells]
        return {name: columns[name] for name in (*labels.order, *columns) if name in columns}


def numeric_names(table: Table) -> tuple[Any, ...]:
    """The columns of an array go by their numbers, from 0."""
    names = table.column_names
    return tuple(map(str, range(table.shape[1]))) if names is None else names


def relabelled(table: Table, **changes: Any) -> Table:
    return Table(table.values, replace(table.labels, **changes))


def with_columns(table: Table, places: Sequence[int] | Array) -> Table:
    """Only these columns of numbers, in this order. They keep their names, or their numbers."""
    names, values = numeric_names(table), table.values
    flags = table.labels.highly_variable
    flags = tuple(flags[j] for j in places) if len(flags) == len(names) else ()
    chosen = relabelled(table, column_names=tuple(names[j] for j in places), highly_variable=flags)
    if np.array_equal(places, np.arange(len(names))):
        return chosen
    if hasattr(values, "matvec"):
        raise InputError("Columns cannot be taken out of an operator. Pass only those it needs.")
    values = values.tocsc() if sp.issparse(values) and values.format != "csr" else values
    return Table(values[:, np.asarray(places, np.intp)], chosen.labels)


def without_column(table: Table, name: object, role: str) -> tuple[Table, Any, Any]:
    """The table without a column of numbers, that column, and its name as the table spells it."""
    names, labels = numeric_names(table), table.labels
    text = (*labels.label_columns, *labels.levels)
    if (j := position_of(name, (*names, *text))) >= len(names):
        raise InputError(f"The {role} must be numbers, but column {name!r} holds text.")
    values = table.values
    column = values.tocsc()[:, [j]].toarray()[:, 0] if sp.issparse(values) else values[:, j]
    return with_columns(table, np.delete(np.arange(len(names)), j)), column, names[j]


def with_rows(table: Table, rows: Sequence[int] | Array) -> Table:
    """Only these rows, in this order, with their labels."""
    places, labels, values = np.asarray(rows, np.intp), table.labels, table.values
    if np.array_equal(places, np.arange(table.shape[0])):
        return table
    if hasattr(values, "matvec"):
        raise InputError("Rows with gaps cannot be left out of an operator. Give them weight 0.")

    def picked(cells: Any) -> Any:
        return None if cells is None else tuple(map(cells.__getitem__, places.tolist()))

    names = picked(labels.row_names)
    text = {
        name: names if cells is labels.row_names else picked(cells)
        for name, cells in labels.label_columns.items()
    }
    labels = replace(labels, row_names=names, label_columns=text, lines=picked(labels.lines))
    return Table((values.tocsr() if sp.issparse(values) else values)[places], labels)
