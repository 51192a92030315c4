"""The result of `lstsq`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._linalg.signs import sign_factors
from dyads._lstsq import plots
from dyads._outofcore.arrays import on_host
from dyads._outofcore.places import like
from dyads._results.applied import predicted, product
from dyads._results.charts import Plot
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values, taken
from dyads._results.tables import ResultTable, numbered

_NULL_SPACE = "zero_columns basis_columns basis basis_of_row_space"  # as it is stored


class NullSpace(NamedTuple):
    """Enough to build an orthonormal basis on request, in no more room than the data took."""

    empty: Array  # the columns of zeros
    places: Array  # the other columns that take part
    basis: Array  # on those places: independent vectors
    of_rows: bool  # they span the row space, and the null space is their complement

    def orthonormal(self, size: int) -> Array:
        (rows, count), empty = self.basis.shape, len(self.empty)
        count = rows - count if self.of_rows else count
        cells = size * (count + empty) + self.of_rows * 2 * rows * rows
        job = f"A null space of {count + empty:,} vectors of length {size:,}"
        require_memory(2 * cells * self.basis.itemsize, job, "Solve for fewer columns.")
        N = np.zeros((size, count + empty), self.basis.dtype)
        if count:
            Q = np.linalg.qr(self.basis, mode="complete" if self.of_rows else "reduced")[0]
            N[self.places, :count] = Q[:, Q.shape[1] - count :]
        N[self.empty, count + np.arange(empty)] = 1
        return np.asarray(N * sign_factors(N))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RankedResult(Result):
    """A result with a decision on the rank. Its figures are for columns of unit length.

    Attributes
    ----------
    rank : int or None
        None if the matrix was too large to factor, and iterating did not settle it.
    condition : float
        The largest singular value over the smallest that was kept. Iterating only estimates it.
    cutoff : float
        Singular values up to this one count as zero.
    smallest_kept, largest_dropped : float
        The values on each side of `cutoff`, or NaN. The further from it, the clearer the rank.
    """

    _MODEL = "rank condition cutoff smallest_kept largest_dropped"

    rank: int | None
    condition: float
    cutoff: float
    smallest_kept: float
    largest_dropped: float

    def _rank_sentence(self, columns: int) -> str:
        rank = "not known" if self.rank is None else f"{self.rank:,} of {columns:,}"
        parts = [f"The rank is {rank}"]
        if not math.isnan(self.condition):
            parts.append(f", and the condition number of the unit columns is {self.condition:.3g}")
        if not math.isnan(self.smallest_kept + self.largest_dropped):
            parts.append(
                f". The cut-off of {self.cutoff:.1e} lies between the singular values "
                f"{self.smallest_kept:.1e} and {self.largest_dropped:.1e}"
            )
        return "".join(parts) + "."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LstsqResult(RankedResult):
    """The shortest x that minimises ``|b - A x|``. See `RankedResult` for the rank.

    Attributes
    ----------
    x : (n,) or (n, q) array
        Shaped after b.
    rss : float or (q,) array
        The weighted sum of squared residuals, without the ridge.
    rows : int
        Those of positive weight.
    """

    _KIND, _MODEL = "lstsq", f"{RankedResult._MODEL} x rss rows"

    x: Array
    rss: float | Array
    rows: int
    null: NullSpace | None

    def null_space(self) -> Array:
        """(n, n - rank): orthonormal columns N. Every solution is ``x + N @ t`` for some t."""
        self._require_rows()
        if self.null is None:
            raise InputError(
                "The null space is not known: the matrix was solved by iterating, with a ridge or "
                'with many dependent columns. Use method="qr" if it fits in memory.'
            )
        N = self.null.orthonormal(len(self.x))
        x = on_host(self.x)
        N = N.astype(x.dtype if np.iscomplexobj(N) else x.real.dtype, copy=False)
        return like(self.x, N)

    def _tables(self) -> dict[str, ResultTable]:
        x = self.x.reshape(len(self.x), -1)
        headings = ["x"] if self.x.ndim == 1 else numbered("x", x.shape[1])
        return {"solution": ResultTable("column", self.column_names, headings, x)}

    def _summary(self) -> Summary:
        n = len(self.x)
        return [
            f"Least squares on {counted(self.rows, 'row')} and {counted(n, 'column')}: residual "
            f"sum of squares {np.sum(self.rss):.6g}. {self._rank_sentence(n)}",
            self._tables()["solution"],
        ]

    def _plots(self) -> dict[str, Plot]:
        return {"solution": partial(plots.solution, self)}

    def _needs(self) -> Needs:
        return Needs(Schema(len(self.x), self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        values = product(self._needs().schema.matched(table), self.x.reshape(len(self.x), -1))
        headings = None if self.x.ndim == 1 else numbered("b", values.shape[1])
        return predicted(self, table, values, headings=headings)

    def _without_rows(self) -> Self:
        """The null space of a wide matrix is held as the span of its rows."""
        return replace(super()._without_rows(), null=None)

    def _stored(self) -> Stored:
        return (
            super()._stored().adding(dict(zip(_NULL_SPACE.split(), self.null or (), strict=False)))
        )

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        parts = taken(values, _NULL_SPACE).values()
        return super()._fields_from(values) | {"null": NullSpace(*parts) if parts else None}
