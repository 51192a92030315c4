"""The columns that a model reads, and how a table's columns become its matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._data.categories import GAP, Levels, level_codes
from dyads._data.convert import Vector
from dyads._data.dates import shown
from dyads._data.names import Lookup
from dyads._data.table import Table, relabelled, with_columns
from dyads._matrices.protocol import answer_dtype
from dyads._outofcore.places import refuse_placed

_DENSE_CELLS = 1 << 22  # a larger table that is mostly dummies is kept sparse


def is_dense(shape: tuple[int, int], entries: int) -> bool:
    """Whether to hold a matrix with so many entries in a row as an array."""
    return shape[0] * shape[1] <= _DENSE_CELLS or shape[1] <= 4 * entries


@dataclass(frozen=True)
class Schema:
    """A column of numbers is taken as it is, and one of categories as a dummy for each level but
    the first."""

    count: int  # of the matrix's columns
    columns: tuple[Any, ...] | None = None  # of the table, in that order; None if it had no names
    levels: Levels = field(default_factory=dict)

    @staticmethod
    def of(columns: Sequence[Any], levels: Levels) -> "Schema":
        count = sum(len(levels[c]) - 1 if c in levels else 1 for c in columns)
        return Schema(count, tuple(columns), {c: levels[c] for c in columns if c in levels})

    @property
    def names(self) -> tuple[Any, ...] | None:
        """Of the matrix's columns, such as ``Division=W``."""
        if self.columns is None:
            return None
        return tuple(
            name
            for c in self.columns
            for name in (
                [f"{c}={shown(x)}" for x in self.levels[c][1:]] if c in self.levels else [c]
            )
        )

    @property
    def vector(self) -> Vector:
        """What a single vector of new values stands for."""
        return "row" if len(self.columns or range(self.count)) > 1 else "column"

    @property
    def sources(self) -> Array:
        """For each column of the matrix, the place in `columns` of the one that it comes from."""
        if self.columns is None:
            return np.arange(self.count)
        widths = [len(self.levels[c]) - 1 if c in self.levels else 1 for c in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def behind(self, used: Array) -> "Schema":
        """Only the table's columns that these columns of the matrix come from."""
        if self.columns is None:
            return self
        return Schema.of([self.columns[j] for j in np.unique(self.sources[used])], self.levels)

    def matched(self, table: Table, used: Array | None = None) -> Table:
        """New rows as the model's matrix, or as its `used` columns, with NaN for the gaps.

        Where both sides have names, columns are found by name and others are ignored. Otherwise
        the table must be the matrix itself.
        """
        if not self.goes_by_name(table):
            if table.shape[1] != self.count:
                raise InputError(
                    f"The model needs {counted(self.count, 'column')} of numbers, not "
                    f"{table.shape[1]:,}."
                )
            return table if used is None else with_columns(table, used)
        if used is None:
            return self._by_name(table)
        made = np.flatnonzero(np.isin(self.sources, self.sources[used]))
        return with_columns(self.behind(used)._by_name(table), np.searchsorted(made, used))

    def goes_by_name(self, table: Table) -> bool:
        if self.columns is None or table.column_names is None:
            return False
        return not table.labels.headless or set(map(str, self.columns)) <= set(table.labels.order)

    def _by_name(self, table: Table) -> Table:
        assert self.columns is not None
        numbers, labels = table.column_names or (), table.labels
        if self.columns == numbers and not self.levels:
            return table
        if self.levels:
            refuse_placed(table.values, "Predicting from text columns")
        places = self._places((*numbers, *labels.label_columns))
        numeric = {c: j for c, j in places.items() if c not in self.levels}
        if text := [c for c, j in numeric.items() if j >= len(numbers)]:
            raise InputError(f"The model needs numbers in {listing(text)}, which hold text.")
        # A message names a row by its index or its line, since the first text may be a category.
        rows = replace(labels, row_names=labels.row_names if labels.index_names else None)
        codes = {c: self._codes(c, table, places[c], rows) for c in self.levels}
        values = self.matrix(with_columns(table, list(numeric.values())).values, codes)
        return relabelled(Table(values, labels), column_names=self.names)

    def _places(self, given: Sequence[Any]) -> dict[Any, int]:
        assert self.columns is not None
        lookup, own = Lookup(given), set(self.columns)
        counts = Counter(self.columns) | Counter(given)
        if repeated := [c for c in dict.fromkeys(self.columns) if counts[c] > 1]:
            raise InputError(
                f"Several columns share the names {listing(repeated)}, so they cannot be matched. "
                "Give the model's columns alone and in its order, or make the names unique."
            )
        found = {c: lookup.find(c) for c in self.columns}
        # A column that has the very name of another of the model's cannot stand in for this one.
        places = {
            c: j
            for c, j in found.items()
            if j is not None and (given[j] == c or given[j] not in own)
        }
        if absent := [c for c in self.columns if c not in places]:
            raise InputError(f"The model needs columns that the data lacks: {listing(absent)}.")
        return places

    def _codes(self, column: Any, table: Table, place: int, rows: Labels) -> Array:
        """The levels may have come as numbers."""
        if place >= table.shape[1]:
            cells: Any = list(table.labels.label_columns.values())[place - table.shape[1]]
        else:
            values = with_columns(table, [place]).values
            cells = (values.toarray() if sp.issparse(values) else values)[:, 0].tolist()
            if names := table.labels.value_names.get(column):
                cells = list(map(names.get, cells))
        return level_codes(column, cells, self.levels[column], rows)

    def matrix(self, numbers: Any, codes: Mapping[Any, Array], *, dense: bool = False) -> Any:
        """From the columns of numbers, in order, and each other column's `level_codes`.

        A missing level makes the first of its dummies NaN.
        """
        if not self.levels:
            return numbers
        assert self.columns is not None
        (m, n), sources, dtype = numbers.shape, self.sources, answer_dtype(numbers.dtype)
        coded = [j for j, c in enumerate(self.columns) if len(self.levels.get(c, ())) > 1]
        chosen = np.array([codes[self.columns[j]] for j in coded], np.intp).reshape(len(coded), m)
        which, rows = np.nonzero(chosen)
        level = chosen[which, rows]
        cells = rows, np.searchsorted(sources, coded)[which] + np.maximum(level, 1) - 1
        ones = np.where(level == GAP, np.nan, 1).astype(dtype)
        numeric = np.flatnonzero(~np.isin(sources, coded))
        if (dense or is_dense((m, self.count), len(self.columns))) and not sp.issparse(numbers):
            values = np.zeros((m, self.count), dtype, "F")
            values[:, numeric], values[cells] = numbers, ones
            return values
        spread = sp.csr_array((np.ones(n, dtype), (np.arange(n), numeric)), (n, self.count))
        dummies = sp.csr_array((ones, cells), (m, self.count))
        return sp.csr_array(numbers, dtype=dtype) @ spread + dummies
