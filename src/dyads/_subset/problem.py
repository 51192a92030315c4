"""The problem as the searches see it: ``|y - Z x|² + sum(penalty x²)`` over subsets of terms.

A term, as in a model formula, is a column or a group of columns that enter together. Each column of
Z, with the square root of its penalty below it, has length 1, and so has y.
"""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._kernels.threads import run_each, split, threads_for
from dyads._linalg.qr import r_factor, triangular_factor
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import scaled
from dyads._subset.charge import Charge

Terms = tuple[int, ...]

_GRAM_DRIFT = 1e-10  # the most that a Gram matrix may change any objective, relatively
_TILE = 1024  # columns
SMALL_QR = 1e7  # multiply-adds that are not worth saving


@dataclass(frozen=True)
class ColumnView:
    """Some columns of the standardised data, which stays in the caller's storage."""

    A: Matrix
    columns: Array
    plain: Array | None = None  # A's storage, if that is an array that BLAS can read as it is

    @property
    def shape(self) -> tuple[int, int]:
        return self.A.shape[0], len(self.columns)

    @property
    def held_rows(self) -> int:
        """The length of the columns that a search can hold, or 0 if it must compress them first."""
        n, p = self.shape
        return n if n <= max(self.A.traits.held_rows, p + 1) else 0

    def take(self, chosen: Array) -> Array:
        columns = self.columns[chosen]
        if self.plain is None:
            return self.A.take_columns(columns)
        return self.A.adjustment.on_columns(columns).apply(self.plain[:, columns], 0)

    def triangular_factor(self, y: Array) -> Array:
        """R of ``[Z y]``."""
        return triangular_factor(
            self.A, lambda block, b: np.hstack([block[:, self.columns], b]), y[:, None]
        )

    def cross(self, V: Array) -> Array:
        """V'Z."""
        X, by = self.plain, self.A.adjustment
        if X is None:
            return np.take(self.A.adjoint_product(V).T, self.columns, axis=1)
        self.A.meter.passes += 1
        X = X[:, : self.columns.max(initial=0) + 1]
        W, product = scaled(V, by.row_scale).T, np.empty((V.shape[1], X.shape[1]))
        totals = W.sum(axis=1)

        def task(tile: slice) -> None:  # BLAS is twice as fast on tiles that stay in cache
            part = np.matmul(W, X[:, tile], out=product[:, tile])
            if by.right is not None:
                part -= np.outer(totals, by.right[tile])
            if by.column_scale is not None:
                part *= by.column_scale[tile]

        threads = threads_for(X.size)
        tiles = split(X.shape[1], max(X.shape[1] // _TILE, threads))
        run_each(task, [slice(*tile) for tile in tiles], threads)
        return np.take(product, self.columns, axis=1)


@dataclass(frozen=True)
class SubsetProblem:
    Z: Array | ColumnView
    y: Array
    penalty: Array
    floor: Array  # how far rounding may have moved each column
    starts: Array  # term u has the columns starts[u] to starts[u + 1]
    forced: int  # the first terms are in every subset
    room: int  # the most independent columns that the rows allow, without a ridge
    grouped: bool
    correlations: Array  # Z'y
    eps: float = EPS  # of a product with Z
    drift: float = 0.0  # the relative change in any objective that compression may have caused
    positive: bool = False  # no coefficient may be negative
    charge: Charge | None = None

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def needs_dependent(self) -> bool:
        """Whether a term in the span of others may help, by freeing the sign of one that stays."""
        return self.positive and bool(self.forced or self.grouped)

    def charged(self, objective: Any, size: Any, rank: Any) -> Any:
        """What a subset with this objective is ranked by."""
        return objective if self.charge is None else self.charge.charged(objective, size, rank)

    def uncharged(self, charged: Any, size: Any, rank: Any) -> Any:
        return charged if self.charge is None else self.charge.uncharged(charged, size, rank)

    @cached_property
    def recent_fits(self) -> dict[Terms, Any]:
        """The searches and the certificate come back to the same few subsets."""
        return {}

    @cached_property
    def additions(self) -> dict[Terms, Any]:
        """What each term would add to a subset. No charge changes that, so all charges share it."""
        return {}

    def under(self, charge: Charge) -> "SubsetProblem":
        """The same problem, with what is known of it."""
        charged = replace(self, charge=charge)
        vars(charged).update(additions=self.additions, group_grams=self.group_grams)
        return charged

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def group_grams(self) -> list[tuple[Array, Array, Array]]:
        """For each width above 1: its terms, their columns, and the Gram matrix of each."""
        classes = []
        for width in np.unique(self.widths[self.widths > 1]):
            terms, diagonal = np.flatnonzero(self.widths == width), np.arange(width)
            columns = self.starts[terms, None] + diagonal
            grams = np.array([block.T @ block for block in map(self.take, columns)])
            grams[:, diagonal, diagonal] += self.penalty[columns]
            classes.append((terms, columns, grams))
        return classes

    def columns_of(self, terms: Iterable[int] | Array) -> Array:
        chosen = np.asarray(terms, np.intp)
        if not self.grouped:
            return chosen
        widths = self.widths[chosen]
        return np.repeat(self.starts[chosen + 1] - widths.cumsum(), widths) + np.arange(sum(widths))

    def take(self, columns: Array) -> Array:
        """A copy of some columns."""
        return self.Z.take(columns) if isinstance(self.Z, ColumnView) else self.Z[:, columns]

    def cross(self, V: Array, end: int | None = None) -> Array:
        """V'Z, on the columns before `end`."""
        if isinstance(Z := self.Z, ColumnView):
            return replace(Z, columns=Z.columns[:end]).cross(V)
        return V.T @ Z[:, :end]

    def restricted(self, terms: Array) -> "SubsetProblem":
        """The problem on some terms, in ascending order and with the forced ones, held densely."""
        columns = self.columns_of(terms)
        return replace(
            self,
            Z=np.asfortranarray(self.take(columns)),
            penalty=self.penalty[columns],
            floor=self.floor[columns],
            correlations=self.correlations[columns],
            starts=np.r_[0, self.widths[terms].cumsum()],
        )

    def gram_shift(self, columns: int) -> float:
        """More than rounding can move an eigenvalue of a unit Gram matrix and its elimination.

        With this taken off the diagonal, positive pivots prove that the last one, which is the
        objective, is not overstated (the test for positive definiteness of Rump, 2006).
        """
        return (columns + 1) * (columns + len(self.y) + 8) * EPS


def compressed(problem: SubsetProblem) -> SubsetProblem:
    """A tall problem as the triangular factor of ``[Z y]``, which has the same objectives."""
    Z, y, (n, p) = problem.Z, problem.y, problem.Z.shape
    if n <= p + 1:
        return problem
    R, drift = None, 0.0
    if n * p * p > SMALL_QR and (not isinstance(Z, ColumnView) or 2 * p > Z.A.shape[1]):
        G = Z.A.gram[np.ix_(Z.columns, Z.columns)] if isinstance(Z, ColumnView) else Z.T @ Z
        c = problem.correlations[None, :]
        G = np.block([[G, c.T], [c, y @ y]])
        rounding = 4 * math.sqrt(p + math.sqrt(n)) * problem.eps**2 / EPS
        with contextlib.suppress(np.linalg.LinAlgError):
            # An error E in G changes x'Gx by at most |E| over the least eigenvalue, relatively.
            np.linalg.cholesky(G - rounding / _GRAM_DRIFT * np.diag(np.diag(G)))
            R, drift = np.linalg.cholesky(G).T, _GRAM_DRIFT
    if R is None:
        R = Z.triangular_factor(y) if isinstance(Z, ColumnView) else r_factor(np.c_[Z, y])
    drift += problem.drift
    return replace(problem, Z=np.asfortranarray(R[:, :p]), y=R[:, p].copy(), drift=drift)
