"""How a table's columns become predictors: numbers as they are, and text as dummies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, counted, listing
from dyads._lstsq.inputs import numeric_gaps, real_predictors, some_rows, table_of
from dyads._matrices.intake import refuse_placed
from dyads._matrices.protocol import Storage, answer_dtype

GAP = -1  # the code of a missing level

# What R, pandas and spreadsheets write for a gap. Others, such as ND or None, are often levels.
_GAPS_IN_FILES = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "..", ":")
_DENSE_CELLS = 1 << 22  # a larger table that is mostly dummies is kept sparse


@dataclass(frozen=True)
class Coding:
    """The columns that a model uses, in the order of its predictors."""

    count: int  # of predictors
    columns: tuple[Any, ...] | None  # None if the table had no names
    levels: Mapping[Any, tuple[Any, ...]]  # of each text column; the first has no dummy

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The predictors' names, such as ``Division=W``."""
        if self.columns is None:
            return None
        return tuple(
            name
            for c in self.columns
            for name in ([f"{c}={x}" for x in self.levels[c][1:]] if c in self.levels else [c])
        )

    @property
    def sources(self) -> Array:
        """For each predictor, the place in `columns` of the column that it comes from."""
        if self.columns is None:
            return np.arange(self.count)
        widths = [len(self.levels[c]) - 1 if c in self.levels else 1 for c in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def predictors(self, numbers: Any, codes: Mapping[Any, Array]) -> Any:
        """From the numeric columns, in order, and each text column's places in its levels."""
        if not self.levels:
            return numbers
        assert self.columns is not None
        (m, n), sources, dtype = numbers.shape, self.sources, answer_dtype(numbers.dtype)
        is_text = np.array([c in self.levels for c in self.columns])
        starts = np.searchsorted(sources, np.flatnonzero(is_text))
        chosen = np.array([codes[c] for c in self.columns if c in self.levels])
        which, rows = np.nonzero(chosen)
        cells = rows, starts[which] + chosen[which, rows] - 1
        numeric = np.flatnonzero(~is_text[sources])
        few = m * self.count <= _DENSE_CELLS or self.count <= 4 * len(self.columns)
        if few and not sp.issparse(numbers):
            values = np.zeros((m, self.count), dtype, "F")
            values[:, numeric], values[cells] = numbers, 1
            return values
        spread = sp.csr_array((np.ones(n, dtype), (np.arange(n), numeric)), (n, self.count))
        dummies = sp.csr_array((np.ones(len(rows), dtype), cells), (m, self.count))
        return sp.csr_array(numbers, dtype=dtype) @ spread + dummies

    def blanked(
        self, numbers: Any, codes: Mapping[Any, Array], unused: Array
    ) -> tuple[Any, dict[Any, Array]]:
        """The arguments of `predictors`, without gaps in the columns that are wholly `unused`."""
        columns = self.columns or range(self.count)
        idle = np.bincount(self.sources, ~unused, len(columns)) == 0
        text = {c for c, flag in zip(columns, idle, strict=True) if flag and c in codes}
        codes = {c: np.maximum(own, 0) if c in text else own for c, own in codes.items()}
        idle = idle[[c not in codes for c in columns]]
        if sp.issparse(numbers) and np.isnan((cells := numbers.tocoo()).data).any():
            data = np.where(idle[cells.col], 0, cells.data)
            numbers = sp.csr_array((data, (cells.row, cells.col)), cells.shape)
        elif isinstance(numbers, np.ndarray) and not np.isfinite(numbers[:, idle]).all():
            numbers = np.where(idle, 0, numbers)
        return numbers, codes

    def new_rows(self, X: Any) -> tuple[Storage | None, Array]:
        """The predictors of X's complete rows (None if it has none), and which rows those are.

        A frame's columns are matched by name. An array must hold the predictors themselves.
        """
        table = table_of(X, one_row=len(self.columns or range(self.count)) > 1)
        by_name = self.columns is not None and table.labels.column_names is not None
        numbers, labels, codes = self._by_name(table) if by_name else (table.values, Labels(), {})
        if not by_name and numbers.shape[1] != self.count:
            raise InputError(
                f"The model needs {counted(self.count, 'numeric column')}, not {numbers.shape[1]}."
            )
        if not numbers.shape[0]:
            return None, np.zeros(0, bool)
        complete = ~numeric_gaps(numbers, labels)[0]
        for column in codes.values():
            complete &= column != GAP
        if not complete.any():
            return None, complete
        values = some_rows(numbers, complete)
        if by_name:
            values = self.predictors(values, {c: column[complete] for c, column in codes.items()})
        return real_predictors(values), complete

    def placed_rows(self, table: Labelled) -> Storage:
        """The predictors of a table that is not in memory, and so has neither text nor gaps."""
        values = table.values
        if self.columns is not None and table.labels.column_names is not None:
            if self.levels:
                refuse_placed(values, "Predicting from text columns")
            values = self._by_name(table)[0]
        if values.shape[1] != self.count:
            raise InputError(
                f"The model needs {counted(self.count, 'numeric column')}, not {values.shape[1]}."
            )
        return real_predictors(values)

    def _by_name(self, table: Labelled) -> tuple[Any, Labels, dict[Any, Array]]:
        given, values = table.labels, table.values
        places = {name: j for j, name in enumerate(given.column_names or ())}
        numeric = tuple(c for c in self.columns or () if c not in self.levels)
        if absent := [
            c for c in self.columns or () if c not in places and str(c) not in given.label_columns
        ]:
            raise InputError(f"The model needs columns that the data lacks: {listing(absent)}.")
        if text := [c for c in numeric if c not in places]:
            raise InputError(f"The model needs numbers in {listing(text)}, which hold text.")
        codes, names = {}, given.row_names if given.index_names else None
        labels = Labels(names, numeric, lines=given.lines)
        for c, levels in self.levels.items():
            cells = values[:, places[c]].tolist() if c in places else given.label_columns[str(c)]
            codes[c] = level_codes(c, cells, levels, labels)
        if numeric != given.column_names:
            values = values[:, [places[c] for c in numeric]]
        return values, labels, codes


def is_gap(cell: Any, labels: Labels) -> bool:
    if isinstance(cell, str):
        return not cell.strip() or (labels.lines is not None and cell in _GAPS_IN_FILES)
    return cell is None or str(cell) in ("nan", "NaT", "<NA>")


def level_codes(name: Any, cells: Sequence[Any], levels: Sequence[Any], labels: Labels) -> Array:
    """Each cell's place in `levels`, or `GAP`."""
    places = {key: j for j, level in enumerate(levels) for key in (str(level), level)}
    for cell in dict.fromkeys(cells):
        if cell in places:
            continue
        if not is_gap(cell, labels) and str(cell) not in places:
            raise InputError(
                f"Column {name!r} has the level {cell!r} at {labels.row(cells.index(cell))}, "
                f"which the model has not seen. Its levels are {listing(levels)}."
            )
        places[cell] = places.get(str(cell), GAP)
    return np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
