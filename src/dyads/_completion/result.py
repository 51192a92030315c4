"""The result of `complete`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from dyads._base.arguments import fraction
from dyads._base.arrays import Array
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import counted, listing
from dyads._base.memory import require_memory
from dyads._base.notes import alert
from dyads._base.progress import Meter
from dyads._completion import plots
from dyads._completion.model import CompletionModel
from dyads._completion.observed import Observed
from dyads._completion.stored import flattened, rebuilt
from dyads._data.cells import cells_of_long_table, cells_of_table, has_columns, id_columns
from dyads._data.ids import Ids, id_array
from dyads._data.schema import Schema
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._read.inputs import in_memory, is_path
from dyads._read.options import ReadOptions
from dyads._results.applied import LEVEL, applied, predicted
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values
from dyads._results.tables import ResultTable, numbered

_NOUNS = ("row", "column")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CompletionResult(Result):
    """A model of every cell: ``left @ right + row_offsets[:, None] + column_offsets``.

    Attributes
    ----------
    left, right : (m, r) and (r, n) arrays
        The factors, strongest first. `right` carries the data's units.
    rank : int
    row_offsets, column_offsets : (m,) and (n,) arrays
        Zero without `shrink`. The column offsets include the overall level.
    shrink : bool
        Which method ran.
    noise : float
        The estimated standard deviation of an observation about the model.
    identifiable : bool or None
        True: no nearby matrix of this rank agrees with the fit on the observed cells. False: the
        cells are too few or disconnected. None: not established.
    undetermined_rows, undetermined_columns : arrays of int
        The positions of those with too few cells, or outside the largest connected block.
    held_out_cells : int
        How many cells a second fit was scored on.
    held_out_error, offsets_error, column_means_error : float
        The root mean square error on those cells of this kind of model, of offsets alone, and of
        column means. NaN if no cell was held out.
    observed : (cells, 3) array
        The row, column and value of each observed cell.
    cells : tuple or None
        The columns of a long table. `row_names` and `column_names` are then its ids, in order.
    dense : bool
        Whether the input was a whole table. Only then does `tables` include the filled one.
    model : CompletionModel
        The arrays behind `interval` and `transform`. Its layout is not public.
    """

    _KIND, _BY_ROW = "completion", "left row_offsets undetermined_rows observed"
    _MODEL = (
        "right rank column_offsets shrink noise identifiable undetermined_columns held_out_cells "
        "held_out_error offsets_error column_means_error cells dense"
    )

    left: Array
    right: Array
    rank: int
    row_offsets: Array
    column_offsets: Array
    shrink: bool
    noise: float
    identifiable: bool | None
    undetermined_rows: Array
    undetermined_columns: Array
    held_out_cells: int
    held_out_error: float
    offsets_error: float
    column_means_error: float
    observed: Array
    cells: tuple[Any, ...] | None
    dense: bool
    model: CompletionModel

    @property
    def shape(self) -> tuple[int, int]:
        return self._row_count(self.left), len(self.column_offsets)

    def to_array(self) -> Array:
        """The model's value in every cell."""
        self._require_factors()
        _require_dense(self.shape, self.left.itemsize)
        whole = self.left @ self.right
        whole += self.row_offsets[:, None]
        whole += self.column_offsets
        return whole

    def filled(self) -> Array:
        """The observed cells as they were given, and the model in the gaps."""
        self._require_rows()
        whole, (rows, columns, values) = self.to_array(), self.observed.T
        whole[rows.astype(np.intp), columns.astype(np.intp)] = values
        return whole

    def predict(self, rows: Any, columns: Any) -> Array:
        """The model's value in the cells ``(rows[p], columns[p])``. The two are broadcast.

        They are the user's ids if the fit had `cells`, and else positions, or a frame's labels
        where those are not integers. An id that the fit never saw gets what is typical of the
        others, with a warning.
        """
        i, j = self._places(rows, columns)
        return self._shaped(self.model.predict(i.ravel(), j.ravel()), i)

    def interval(self, rows: Any, columns: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper bounds that hold a new observation of each cell with this chance."""
        quantile = self.model.errors.reach(fraction("level", level))
        i, j = self._places(rows, columns)
        middle = self.model.predict(i.ravel(), j.ravel())
        reach = quantile * self.model.deviations(i.ravel(), j.ravel())
        return self._shaped(middle - reach, i), self._shaped(middle + reach, i)

    def transform(self, new_rows: Any) -> Array:
        """New rows with their gaps filled and their observed cells kept. Nothing is refitted.

        A frame's columns are matched by name. After a fit with `cells`, a long table with the same
        three columns gives one row for each of its row ids, in sorted order.
        """
        if is_path(new_rows) and self.cells is not None:
            reading = ReadOptions(needed_text=tuple(map(str, self.cells[:2])), job=Job.AS_READ)
            new_rows = in_memory(new_rows, "Filling", reading)
        new_rows = self._new_rows(new_rows)
        if self.cells is not None and has_columns(new_rows, self.cells):
            given = cells_of_long_table(new_rows, self.cells)
            data = Observed.of(given.stored, Meter())
            data = self._in_own_columns(data, given.labels.column_names or ())
        else:
            schema = Schema(self.shape[1], self.column_names)
            given = cells_of_table(
                schema.matched(in_memory(new_rows, "Filling", self._needs().reading()))
            )
            data = Observed.of(given.stored, Meter())
        _require_dense(data.shape, 16)
        needed = min(self.rank + self.model.columns.means[:, self.rank].any(), self.shape[1])
        if (few := np.flatnonzero(data.counts[0] < needed)).size:
            alert(
                f"Too few cells at rank {self.rank} leave {counted(len(few), 'new row')} "
                f"undetermined, first {given.labels.row(few[0])}. The gaps there lean on what is "
                "typical of the fitted rows.",
                DataWarning,
            )
        whole = self.model.new_rows(data, self.shrink)
        whole[data.coords(0), data.coords(1)] = data.values
        return whole.astype(given.dtype, copy=False)

    def _require_factors(self) -> None:
        if not len(self.left):
            self._require_rows()

    def _in_own_columns(self, data: Observed, ids: tuple[Any, ...]) -> Observed:
        j = self._positions(1, np.fromiter(ids, object))[data.coords(1)]
        cells = data.values[j >= 0], (data.coords(0)[j >= 0], j[j >= 0])
        return Observed.of(sp.coo_array(cells, (data.shape[0], self.shape[1])), data.meter)

    def _shaped(self, values: Array, like: Array) -> Array:
        return values.astype(self.left.dtype, copy=False).reshape(like.shape)[()]

    @cached_property
    def _ids(self) -> tuple[Ids, Ids]:
        return Ids(self.row_names or ()), Ids(self.column_names or ())

    def _places(self, rows: Any, columns: Any) -> tuple[Array, ...]:
        self._require_factors()
        ids = id_array(rows), id_array(columns)
        try:
            np.broadcast_shapes(ids[0].shape, ids[1].shape)
        except ValueError:
            raise InputError(
                f"rows has shape {ids[0].shape} and columns has shape {ids[1].shape}. Give a row "
                "and a column for each cell."
            ) from None
        return np.broadcast_arrays(self._positions(0, ids[0]), self._positions(1, ids[1]))

    def _positions(self, axis: int, ids: Array) -> Array:
        """-1 stands for an id that was never seen."""
        noun, size = _NOUNS[axis], self.shape[axis]
        if self.cells is None and ids.dtype.kind in "iu":
            found = np.where((ids >= 0) & (ids < size), ids.astype(np.intp), -1)
        else:
            found = self._ids[axis].positions(ids)
        if not (unknown := list(dict.fromkeys(ids[found < 0].tolist()))):
            return found
        if self.cells is None:
            raise InputError(
                f"There is no single {noun} {unknown[0]!r}. Give whole positions from 0 to "
                f"{size - 1}" + (", or labels." if self._ids[axis].known else ".")
            )
        alert(
            f"The fit has never seen {counted(len(unknown), noun + ' id')} "
            f"({listing(unknown, 5)}). Such a {noun} is taken as a typical one, with a wide "
            "interval.",
            DataWarning,
        )
        return found

    def _held_out(self) -> ResultTable:
        errors = np.array([[self.held_out_error], [self.offsets_error], [self.column_means_error]])
        return ResultTable(
            "prediction", ["this model", "offsets only", "column means"], ["RMSE"], errors
        )

    def _tables(self) -> dict[str, ResultTable]:
        names = [*numbered("factor", self.rank), "offset"]
        tables = {
            "held_out": self._held_out(),
            "rows": self._by_row(names, np.c_[self.left, self.row_offsets]),
            "columns": ResultTable(
                "column", self.column_names, names, np.c_[self.right.T, self.column_offsets]
            ),
        }
        if self.dense and self.fitted_rows is None:
            headings = self.column_names or [str(j) for j in range(self.shape[1])]
            tables["filled"] = self._by_row(headings, self.filled())
        if self.cells is not None:  # its rows are ids, and not those of the frame
            tables["rows"] = replace(tables["rows"], positions=None)
        return tables

    def _summary(self) -> Summary:
        (m, n), cells = self.shape, len(self.observed)
        kind = "with offsets and shrinkage" if self.shrink else "by least squares"
        exact = self.certificate.status == "optimal"
        unique = " No nearby matrix of this rank fits as it does." if self.identifiable else ""
        source = f" from {counted(cells, 'cell')} ({100 * cells / (m * n):.3g}%)" if cells else ""
        finding = (
            f"Completion of {counted(m, 'row')} and {counted(n, 'column')}{source}: "
            f"rank {self.rank} {kind}, "
            + ("an exact fit." if exact else f"and noise of {self.noise:.3g}.")
            + unique
        )
        if not self.held_out_cells:
            return [finding, "No cells were held out, so the error in the gaps was not estimated."]
        return [
            finding,
            f"Error on {counted(self.held_out_cells, 'held-out cell')}:",
            self._held_out(),
        ]

    def _plots(self) -> dict[str, Plot]:
        return {
            "gaps": partial(plots.gaps, self),
            **({"held_out": partial(plots.held_out, self)} if self.held_out_cells else {}),
            "residuals": partial(plots.residuals, self),
            **({"spectrum": partial(plots.spectrum, self)} if self.rank and len(self.left) else {}),
            **Decomposition(self, numbered("factor", self.rank), self.left, self.right).plots(),
        }

    def _needs(self) -> Needs:
        if self.cells is None:
            return Needs(Schema(self.shape[1], self.column_names))
        return Needs(Schema.of(self.cells[:2], {}), text=self.cells[:2])

    def _applied(self, table: Table, asked: Asked) -> Result:
        if self.cells is None:
            finding = f"Filled the gaps of {counted(table.shape[0], 'row')}."
            headings = self.column_names or range(self.shape[1])
            return applied(self, table, "filled", finding, headings, self.transform(table))
        if not has_columns(table, ids := self.cells[:2]):
            raise InputError(
                f"The model needs the columns {listing(ids)}, with the ids to predict."
            )
        (rows, columns), level = id_columns(table, ids), asked.level or LEVEL
        values = np.c_[self.predict(rows, columns), *self.interval(rows, columns, level)]
        return predicted(self, table, values, level=level)

    def _without_rows(self) -> Self:
        """Predictions for a long table need its ids and their factors, but not its values."""
        bare = super()._without_rows()
        if self.cells is None:
            return replace(bare, model=self.model.for_new_rows())
        return replace(bare, **self._named("row_names left row_offsets undetermined_rows"))

    def _stored(self) -> Stored:
        return super()._stored().adding(*flattened(self.model))

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        return super()._fields_from(values) | {"model": rebuilt(values)}


def _require_dense(shape: tuple[int, int], size: int) -> None:
    job = f"A dense {shape[0]:,} x {shape[1]:,} array"
    require_memory(size * shape[0] * shape[1], job, "Ask for fewer cells, with predict.")
