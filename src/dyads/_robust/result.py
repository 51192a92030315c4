"""The result of `robust_low_rank`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._data.convert import real_numbers_of
from dyads._data.incomplete import gaps_in
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._matrices.matrix import Matrix
from dyads._read.inputs import in_memory
from dyads._results.applied import applied
from dyads._results.charts import Bars, Plot, largest, names_at, some
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Values
from dyads._results.tables import ResultTable, numbered
from dyads._robust.splitting import coordinates
from dyads._svd import plots

_SHOWN = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RobustLowRankResult(Result):
    """``A = left @ right + outliers``, to the certificate's tolerance.

    Attributes
    ----------
    left : (m, rank) array
        Orthogonal columns, whose lengths are `s`.
    right : (rank, n) array
        Orthonormal rows.
    rank : int
    s : (rank,) array
        The singular values of the low-rank part.
    penalty : float
    outlier_cells, outlier_values : (q, 2) array, (q,) array
        The rows and columns of the cells of `outliers`, and their values.
    """

    _KIND, _MODEL = "robust_low_rank", "right rank s penalty"
    _BY_ROW = "left outlier_cells outlier_values"

    left: Array
    right: Array
    rank: int
    s: Array
    penalty: float
    outlier_cells: Array
    outlier_values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self._row_count(self.left), self.right.shape[1]

    @cached_property
    def outliers(self) -> sp.csr_array:
        """The corrupted cells' differences from the low-rank part."""
        self._require_rows()
        return sp.csr_array((self.outlier_values, tuple(self.outlier_cells.T)), self.shape)

    def to_array(self) -> Array:
        """The low-rank part as a dense array."""
        self._require_rows()
        return self.left @ self.right

    def transform(self, X: Any) -> Array:
        """The coordinates of new rows along `right`, which their corrupted cells do not move.

        Times `right`, they give the cleaned rows. Gaps are allowed.
        """
        needs = self._needs()
        table = in_memory(self._new_rows(X), "transform", needs.reading())
        cells, dtype = cells_of(needs.schema.matched(table), copies=2)
        right, s = self.right.astype(float), self.s.astype(float)
        return coordinates(cells, right, s, self.penalty).astype(dtype)

    def _tables(self) -> dict[str, ResultTable]:
        names, s = numbered("dyad", self.rank), self.s[:, None]
        return {
            "values": ResultTable("dyad", range(1, self.rank + 1), ["singular value"], s),
            "left": self._by_row(names, self.left),
            "right": ResultTable("column", self.column_names, names, self.right.T),
            "outliers": self._largest(len(self.outlier_values)),
        }

    def _largest(self, count: int) -> ResultTable:
        chosen = largest(np.abs(self.outlier_values), count)
        rows, columns = self.outlier_cells[chosen].T.tolist()
        places = {"column": names_at(self.column_names, columns)}
        values = self.outlier_values[chosen, None]
        return ResultTable("row", names_at(self.row_names, rows), ["outlier"], values, places)

    def _named_cells(self, count: int) -> tuple[list[str], Array]:
        table = self._largest(count)
        places = zip(table.index or (), table.extra["column"], strict=True)
        return [f"{row}, {column}" for row, column in places], table.values

    def _summary(self) -> Summary:
        (m, n), count = self.shape, len(self.outlier_values)
        finding = f"The {m:,} x {n:,} table is of rank {self.rank:,}"
        if self.fitted_rows is not None:
            return [f"{finding}, but for its outlying cells."]
        cells = f"{counted(count, 'outlying cell')} ({count / (m * n):.1%})"
        parts: Summary = [f"{finding}, but for {cells}. The penalty was {self.penalty:.3g}."]
        if count:
            names, values = self._named_cells(_SHOWN)
            parts += ["The largest:", ResultTable("row, column", names, ["outlier"], values)]
        return parts

    def _json(self) -> Values:
        return self._named("rank s penalty") | {"outlier_count": len(self.outlier_values)}

    def _plots(self) -> dict[str, Plot]:
        return {
            **({"outliers": self._outlier_bars} if len(self.outlier_values) else {}),
            "spectrum": partial(plots.spectrum, self.s, self.rank),
            **Decomposition(self, numbered("dyad", self.rank), self.left, self.right).plots(),
        }

    def _outlier_bars(self) -> Bars:
        names, values = self._named_cells(3 * _SHOWN)
        return Bars(
            title="Outlying cells",
            x_label="difference from the low-rank part",
            caption=f"By row and column.{some(len(names), len(self.outlier_values), 'largest')}",
            names=names,
            values=values[:, 0],
        )

    def _needs(self) -> Needs:
        return Needs(Schema(self.shape[1], self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        rows, vectors = counted(table.shape[0], "row"), counted(self.rank, "right vector")
        finding, names = (
            f"Robust coordinates of {rows} along {vectors}.",
            numbered("dyad", self.rank),
        )
        return applied(self, table, "scores", finding, names, self.transform(table))


def cells_of(table: Table, copies: int) -> tuple[Array, np.dtype[Any]]:
    """A copy in float64, with NaN for the gaps, and the type of answers."""
    storage = real_numbers_of(table, "robust_low_rank", "put the two parts side by side")
    m, n = storage.shape
    job = f"Splitting a {m:,} x {n:,} table, which takes dense work,"
    require_memory(8 * copies * m * n, job, "Use fewer rows or columns.")
    cells = np.require(Matrix(storage, Meter()).to_array(), float, ["C", "W", "O"])
    gaps_in(Table(cells, table.labels))  # refuses an infinity
    return cells, storage.dtype
