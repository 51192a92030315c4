"""The result of `complete`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dyads._base.arguments import fraction, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.progress import Meter
from dyads._completion import plots, views
from dyads._completion.bounds import Bounds
from dyads._completion.model import CompletionModel
from dyads._completion.new_rows import NewRows, applied_to, filled_rows, new_rows_of
from dyads._completion.observed import Observed
from dyads._completion.places import Places
from dyads._completion.recommend import Preferences
from dyads._completion.stored import flattened, rebuilt
from dyads._data.cells import has_columns
from dyads._data.ids import Ids, id_array
from dyads._data.schema import Schema
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._read.inputs import in_memory, is_path
from dyads._read.options import ReadOptions
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values, restored_schema, stored_schema, taken
from dyads._results.tables import ResultTable, numbered

_BY_COLUMN = "noise_by_column error_by_column baseline_by_column"
_PREFERENCES = "pattern_directions high_value value_spread"


class MeanInterval(NamedTuple):
    mean: float
    lower: float
    upper: float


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
    penalty : float or None
        That on the nuclear norm, as given or as chosen.
    noise : float
        The estimated standard deviation of an observation about the model.
    noise_by_column : (n,) array
        The same for each column.
    mixed_units : bool
        Whether the columns are in unlike units. Only the figures by column mean much then.
    bounds : Bounds
        Its `lower` and `upper` hold each column's ends. All but `to_array` stays within them.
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
    error_by_column, baseline_by_column : (n,) arrays
        The first and the last of those for each column. NaN where none was held out.
    blockwise : bool
        Whether the gaps form a block, so that the held-out cells did too.
    observed : (cells, 3) array
        The row, column and value of each observed cell.
    cells : tuple or None
        The columns of a long table. `row_names` and `column_names` are then its ids, in order.
    dense : bool
        Whether the input was a whole table. Only then does `tables` include the filled one.
    model, schema, preferences
        What is behind `interval`, `transform` and `recommend`. Their layout is not public.
    """

    _KIND, _BY_ROW = "completion", "left row_offsets undetermined_rows observed"
    _MODEL = (
        "right rank column_offsets shrink noise identifiable undetermined_columns held_out_cells "
        "held_out_error offsets_error column_means_error cells dense penalty mixed_units "
        f"blockwise {_BY_COLUMN}"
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
    noise_by_column: Array
    error_by_column: Array
    baseline_by_column: Array
    penalty: float | None = None
    mixed_units: bool = False
    blockwise: bool = False
    bounds: Bounds | None = None
    schema: Schema | None = None  # only with categories
    preferences: Preferences | None = None  # only once the rows are gone

    @property
    def shape(self) -> tuple[int, int]:
        return self._row_count(self.left), len(self.column_offsets)

    def to_array(self) -> Array:
        """The model's value in every cell, with no regard to the bounds."""
        self._require_factors()
        views.require_dense(self.shape, self.left.itemsize)
        whole = self.left @ self.right
        whole += self.row_offsets[:, None]
        whole += self.column_offsets
        return whole

    def filled(self) -> Array:
        """The observed cells as they were given, and the model in the gaps."""
        self._require_rows()
        whole, (rows, columns, values) = self.to_array(), self.observed.T
        np.clip(whole, self._limits.lower, self._limits.upper, out=whole)
        whole[rows.astype(np.intp), columns.astype(np.intp)] = values
        return whole

    def predict(self, rows: Any, columns: Any) -> Array:
        """The model's value in the cells ``(rows[p], columns[p])``. The two are broadcast.

        They are the user's ids if the fit had `cells`, and else positions, or a frame's labels
        where those are not integers. An id that the fit never saw gets what is typical of the
        others, with a warning.
        """
        i, j = self._cells(rows, columns)
        return self._shaped(self.model.predict(i.ravel(), j.ravel()), j)

    def interval(self, rows: Any, columns: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper bounds that hold a new observation of each cell with this chance."""
        quantile = self.model.errors.reach(fraction("level", level))
        i, j = self._cells(rows, columns)
        middle = self._limits_with_unseen.clipped(
            self.model.predict(i.ravel(), j.ravel()), j.ravel()
        )
        reach = quantile * self.model.deviations(i.ravel(), j.ravel())
        return self._shaped(middle - reach, j), self._shaped(middle + reach, j)

    def mean_interval(self, rows: Any, columns: Any, level: float = 0.9) -> MeanInterval:
        """The mean of the predictions for these cells, and bounds on that of new observations.

        Cells of one row or column err together, so this is wider than independent errors imply.
        """
        quantile = self.model.errors.reach(fraction("level", level))
        i, j = (places.ravel() for places in self._cells(rows, columns))
        if not len(i):
            raise InputError("There are no cells to take the mean of. Give at least one.")
        limits, reach = self._limits_with_unseen, quantile * self.model.deviation_of_mean(i, j)
        mean = float(limits.clipped(self.model.predict(i, j), j).mean())
        least, most = limits.lower[j].mean(), limits.upper[j].mean()
        return MeanInterval(mean, float(max(mean - reach, least)), float(min(mean + reach, most)))

    def transform(self, new_rows: Any) -> Any:
        """New rows with their gaps filled and their observed cells kept. Nothing is refitted.

        A frame's columns are matched by name. After a fit with `cells`, a long table with the same
        three columns gives one row for each of its row ids, in sorted order. The answer is an
        array, or a frame if the fit had categories.
        """
        whole, gaps = filled_rows(self, new := new_rows_of(self, new_rows))
        if self.schema is None:
            return whole
        table = views.filled_table(self, whole, gaps, new.labels)
        return table.to_frame(new.labels.library or self.frame_library)

    def recommend(self, rows: Any, n: int = 10) -> list[Any]:
        """For each row, a list of the n best columns that it lacks, best first.

        `rows` names fitted rows as for `predict`, or holds new ones as for `transform`. A single
        id gives a single list, and a file must be a `Path`. A column is good if the row is likely
        both to have it and to give it a high value, so the order is not that of the predictions.
        """
        named = not (
            isinstance(rows, Table | Mapping | PathLike)
            or hasattr(rows, "columns")
            or sp.issparse(rows)
        )
        names = self.column_names or range(self.shape[1])
        if named and (ids := id_array(rows)).ndim < 2:
            chosen: Array | NewRows = self._places.on_axis(0, ids.ravel())
        else:
            chosen, named = new_rows_of(self, rows), False
        lists = [[names[j] for j in columns] for columns, _ in self._best(chosen, n)]
        return lists[0] if named and not ids.ndim else lists

    def _best(self, rows: "Array | NewRows", count: int) -> Iterator[tuple[Array, Array]]:
        """The columns to recommend, and the predictions in them."""
        count = whole_number("n", count)
        if isinstance(rows, NewRows):
            x = self.model.new_factors(rows.data, self.shrink)
            pattern = rows.data.to_sparse(np.ones(len(rows.data))).tocsr()
        elif self.fitted_rows is not None:
            raise InputError(
                "This model was saved without its rows' cells, so it cannot tell what a row lacks. "
                "Pass those cells in place of the ids."
            )
        else:
            x, pattern = self.model.rows.means[rows], self._pattern[rows]
        for columns, values in self._preferences.best(pattern, x, self.model, count):
            yield columns, self._limits.clipped(values, columns)

    @cached_property
    def _pattern(self) -> Any:
        """With one more row, which is empty, for an id that was never seen."""
        places, (m, n) = self.observed[:, :2].T.astype(np.intp), self.shape
        return sp.csr_array((np.ones(len(self.observed)), tuple(places)), (m + 1, n))

    @cached_property
    def _preferences(self) -> Preferences:
        if self.preferences is not None:
            return self.preferences
        places = tuple(self.observed[:, :2].T.astype(np.intp))
        stored = sp.coo_array((self.observed[:, 2], places), self.shape)
        return Preferences.of(Observed.of(stored, Meter()), self.noise)

    def _recommendations(self, count: int) -> ResultTable:
        every = np.arange(self.shape[0])
        return views.recommendation_table(
            self, self.row_names or every.tolist(), self._best(every, count)
        )

    def _mean_sentence(self, rows: Any, columns: Any, level: float) -> str:
        return views.mean_sentence(self, rows, columns, level)

    def _read(self, rows: Any) -> Any:
        """New rows as a `Table`, unless they are a long table that is in memory already."""
        if is_path(rows) and self.cells is not None:
            reading = ReadOptions(needed_text=tuple(map(str, self.cells[:2])), job=Job.AS_READ)
            rows = in_memory(rows, "Filling", reading)
        rows = self._new_rows(rows)
        if self.cells is not None and has_columns(rows, self.cells):
            return rows
        return in_memory(rows, "Filling", self._needs().reading())

    def _require_factors(self) -> None:
        if not len(self.left):
            self._require_rows()

    @property
    def _limits(self) -> Bounds:
        return self.bounds or Bounds.none(self.shape[1])

    @cached_property
    def _limits_with_unseen(self) -> Bounds:
        lower, upper = self._limits.lower, self._limits.upper
        return Bounds(np.append(lower, lower.min()), np.append(upper, upper.max()))

    @property
    def _columns(self) -> Schema:
        return self.schema or Schema(self.shape[1], self.column_names)

    @cached_property
    def _places(self) -> Places:
        ids = Ids(self.row_names or ()), Ids(self.column_names or ())
        return Places(self.shape, ids, self.cells is not None)

    def _cells(self, rows: Any, columns: Any) -> tuple[Array, ...]:
        self._require_factors()
        return self._places.of_cells(rows, columns)

    def _shaped(self, values: Array, columns: Array) -> Array:
        values = self._limits_with_unseen.clipped(values.reshape(columns.shape), columns)
        return values.astype(self.left.dtype, copy=False)[()]

    def _tables(self) -> dict[str, ResultTable]:
        return views.tables(self)

    def _summary(self) -> Summary:
        return views.summary(self)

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
            return Needs(self._columns, recommends=self._columns)
        return Needs(
            Schema.of(self.cells[:2], {}), text=self.cells[:2], recommends=Schema.of(self.cells, {})
        )

    def _applied(self, table: Table, asked: Asked) -> Result:
        return applied_to(self, table, asked)

    def _without_rows(self) -> Self:
        """Predictions for a long table need its ids and their factors, but not its values."""
        bare = replace(super()._without_rows(), preferences=self._preferences)
        if self.cells is None:
            return replace(bare, model=self.model.for_new_rows())
        return replace(bare, **self._named("row_names left row_offsets undetermined_rows"))

    def _stored(self) -> Stored:
        parts = self._limits.stored() | (stored_schema(self.schema) if self.schema else {})
        if self.preferences is not None:
            parts |= zip(_PREFERENCES.split(), self.preferences, strict=True)
        return super()._stored().adding(*flattened(self.model)).adding(parts)

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields: Values = super()._fields_from(values) | {"model": rebuilt(values)}
        count, preferences = len(fields["column_offsets"]), taken(values, _PREFERENCES).values()
        unknown = {name: np.full(count, np.nan) for name in _BY_COLUMN.split()}
        return (
            unknown
            | fields
            | {
                "bounds": Bounds.restored(values, count),
                "schema": restored_schema(values, count) if "levels" in values else None,
                "preferences": Preferences(*preferences) if preferences else None,
            }
        )
