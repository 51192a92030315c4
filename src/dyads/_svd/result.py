"""The results of `svd`, `iter_dyads` and `low_rank`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._outofcore.arrays import library_of
from dyads._results.applied import applied, product
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Storable
from dyads._results.tables import ResultTable, numbered
from dyads._svd import plots


def _values_table(s: Array) -> ResultTable:
    return ResultTable("dyad", range(1, len(s) + 1), ["singular value"], s[:, None])


def _factor_tables(result: Result, left: Array, right: Array) -> dict[str, ResultTable]:
    return {
        "left": result._by_row(numbered("dyad", left.shape[1]), left),
        "right": ResultTable("column", result.column_names, numbered("dyad", len(right)), right.T),
    }


def _coordinates(fit: Result, right: Array, table: Table) -> Result:
    values = product(Schema(right.shape[1], fit.column_names).matched(table), right.conj().T)
    finding = (
        f"Coordinates of {counted(len(values), 'row')} along {counted(len(right), 'right vector')}."
    )
    return applied(fit, table, "scores", finding, numbered("dyad", len(right)), values)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SVDResult(Result):
    """``A ~ U @ diag(s) @ Vt``. It unpacks to ``U, s, Vt``.

    Attributes
    ----------
    U : (m, k) array
        Left singular vectors, as columns; (m, m) with ``full=True``.
    s : (k,) array
        Singular values, largest first.
    Vt : (k, n) array
        Conjugated right singular vectors, as rows; (n, n) with ``full=True``.
    rank : int
        How many of `s` are above the noise floor.
    smallest : bool
        Whether these are the last triplets of A, and not the first.
    """

    _KIND, _MODEL, _BY_ROW = "svd", "s Vt rank smallest", "U"

    U: Array
    s: Array
    Vt: Array
    rank: int
    smallest: bool = False

    def __iter__(self) -> Iterator[Array]:
        return iter((self.U, self.s, self.Vt))

    def __len__(self) -> int:
        return 3

    def __getitem__(self, index: int | slice) -> Any:
        return (self.U, self.s, self.Vt)[index]

    def _tables(self) -> dict[str, ResultTable]:
        return {"values": _values_table(self.s), **_factor_tables(self, self.U, self.Vt)}

    def _summary(self) -> Summary:
        m, n, k = self._row_count(self.U), self.Vt.shape[1], len(self.s)
        if self.smallest:
            finding = (
                f"The least singular value of a {m:,} x {n:,} matrix is {float(self.s[-1]):.6g}. "
                f"Zero to rounding: {k - self.rank:,} of the {k:,} smallest."
            )
            return [finding, _values_table(self.s)]
        found = counted(k, "singular value")
        known = self.rank < k or k == min(m, n)
        return [
            f"SVD of a {m:,} x {n:,} matrix: {found}; "
            f"the rank is {'' if known else 'at least '}{self.rank:,}.",
            _values_table(self.s),
        ]

    def _plots(self) -> dict[str, Plot]:
        k, whole = len(self.s), len(self.s) == min(self._row_count(self.U), self.Vt.shape[1])
        error = partial(plots.error_by_rank, self.s, 0 if whole else np.nan)
        return {
            "spectrum": partial(plots.spectrum, self.s, self.rank),
            **({} if self.smallest else {"error": error}),
            **Decomposition(self, numbered("dyad", k), self.U, self.Vt, strengths=self.s).plots(),
        }

    def _needs(self) -> Needs:
        return Needs(Schema(self.Vt.shape[1], self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        return _coordinates(self, self.Vt[: len(self.s)], table)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Dyad(Storable):
    """One term ``strength * outer(left, right)`` of the SVD. It unpacks to those three.

    Attributes
    ----------
    strength : float
        The singular value.
    left : (m,) array
        A column of U.
    right : (n,) array
        A row of Vt.
    certificate : Certificate
        What is proven about this term and those before it.
    """

    _KIND, _MODEL, _BY_ROW = "dyad", "strength right", "left"

    strength: float
    left: Array
    right: Array

    def __iter__(self) -> Iterator[Any]:
        return iter((self.strength, self.left, self.right))

    def __repr__(self) -> str:
        shape = f"{len(self.left):,} x {len(self.right):,}"
        return f"Dyad of strength {self.strength:.6g} ({shape}, {self.certificate.status})"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LowRankResult(Result):
    """``A ~ left @ right``. With ``@`` on either side it multiplies without forming the matrix.

    Attributes
    ----------
    left : (m, rank) array
        Orthogonal columns, whose lengths are `s`.
    right : (rank, n) array
        Orthonormal rows.
    rank : int
    s : (rank,) array
        The singular values that were kept.
    frobenius_error, spectral_error : float
        The two norms of ``A - left @ right``.
    relative_error : float
        `frobenius_error` over the Frobenius norm of A.
    """

    _KIND, _BY_ROW = "low_rank", "left"
    _MODEL = "right rank s frobenius_error spectral_error relative_error"

    left: Array
    right: Array
    rank: int
    s: Array
    frobenius_error: float
    spectral_error: float
    relative_error: float

    __array_ufunc__ = None  # makes ``array @ result`` come here

    @property
    def shape(self) -> tuple[int, int]:
        return self._row_count(self.left), self.right.shape[1]

    def to_array(self) -> Array:
        """The approximation as a dense array."""
        self._require_rows()
        m, n = self.shape
        remedy = "Multiply with @, or use the factors left and right."
        if library_of(self.left) is None:
            require_memory(m * n * self.left.itemsize, f"A dense {m:,} x {n:,} array", remedy)
        return self.left @ self.right

    def __matmul__(self, other: Any) -> Array:
        return self.left @ (self.right @ self._operand(other, 0, self.shape[1]))

    def __rmatmul__(self, other: Any) -> Array:
        return (self._operand(other, -1, self.shape[0]) @ self.left) @ self.right

    def _operand(self, other: Any, axis: int, size: int) -> Any:
        self._require_rows()
        other = other if sp.issparse(other) or library_of(other) else np.asarray(other)
        if other.ndim not in (1, 2) or other.shape[axis] != size:
            raise InputError(
                f"An approximation of shape {self.shape} cannot be multiplied with shape "
                f"{other.shape}: the shared side must be {size}."
            )
        return other

    def _tables(self) -> dict[str, ResultTable]:
        return {"values": _values_table(self.s), **_factor_tables(self, self.left, self.right)}

    def _summary(self) -> Summary:
        m, n = self.shape
        finding = (
            f"Rank-{self.rank:,} approximation of a {m:,} x {n:,} matrix: relative error "
            f"{self.relative_error:.4g} (Frobenius error {self.frobenius_error:.6g}, spectral "
            f"error {self.spectral_error:.6g})."
        )
        return [finding, _values_table(self.s)] if self.rank else [finding]

    def _plots(self) -> dict[str, Plot]:
        return {
            "error": partial(plots.error_by_rank, self.s, self.frobenius_error, self.rank),
            "spectrum": partial(plots.spectrum, self.s, self.rank, self.spectral_error),
            **Decomposition(self, numbered("dyad", self.rank), self.left, self.right).plots(),
        }

    def _needs(self) -> Needs:
        return Needs(Schema(self.shape[1], self.column_names))

    def _applied(self, table: Table, asked: Asked) -> Result:
        return _coordinates(self, self.right, table)
