"""A fitted model in the form that predicts cells, gives their uncertainty and fills new rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._completion.blocks import chunks, outer, solve_rows
from dyads._completion.observed import Observed, cell_products
from dyads._completion.posterior import Side, SufficientStatistics, noise_precisions
from dyads._completion.regressions import nearest_fit
from dyads._completion.uncertainty import ErrorQuantiles
from dyads._completion.units import ColumnUnits, Factors

_MOST_ROUNDS = 30


class SideEstimates(NamedTuple):
    """The rows, or the columns. An extra one at the end stands for any that was never seen."""

    means: Array  # x_i or z_j of `posterior`
    covariances: Array  # or their diagonals alone
    noise: Array  # a cell's noise variance is its row's times its column's
    groups: Array  # see `Coverage`

    def spreads(self, places: Array) -> Array:
        """A copy of these covariances, in full."""
        own = self.covariances[places]
        return own if own.ndim == 3 else own[:, :, None] * np.eye(own.shape[1])

    def variances(self, places: Array, others: Array) -> Array:
        """Those of ``x[places[p]] . others[p]``."""
        found = np.empty(len(places))
        for part in chunks(len(places), others.shape[1] ** 2):
            z = others[part]
            found[part] = np.vecdot(z, np.vecdot(self.spreads(places[part]), z[:, None]))
        return found


class BlockErrors(NamedTuple):
    """Where the gaps form a block, and by how much errors there exceed what the model expects."""

    rows: Array  # a truth value for each, and for one that was never seen
    columns: Array
    stretch: float
    axis: int  # 0 if it is rows that lose runs of cells, so that errors in a row go together


@dataclass(frozen=True)
class CompletionModel:
    """Cell (i, j) is ``centre[j] + scale[j] * (x_i . z_j + noise)``."""

    rows: SideEstimates
    columns: SideEstimates
    centre: Array
    scale: Array
    errors: ErrorQuantiles
    column_moments: Array  # packed, as the fit's own rows saw them; none after least squares
    ridge: Array | None = None  # on a row's factors, in a fit with a penalty
    block: BlockErrors | None = None

    @property
    def rank(self) -> int:
        return self.rows.means.shape[1] - 2

    def factors(self) -> Factors:
        units = ColumnUnits(self.centre[:-1], self.scale[:-1], False, False)
        return units.factors(self.rows.means[:-1], self.columns.means[:-1])

    def for_new_rows(self) -> "CompletionModel":
        """With one typical row in place of those that were fitted."""
        means, covariances, _, groups = (part[[-1, -1]] for part in self.rows)
        with np.errstate(divide="ignore"):
            noise = np.array([1 / np.mean(1 / self.rows.noise[:-1]), self.rows.noise[-1]])
        return replace(self, rows=SideEstimates(means, covariances, noise, groups), block=None)

    def predict(self, i: Array, j: Array) -> Array:
        return self.centre[j] + self.scale[j] * cell_products(
            self.rows.means, self.columns.means, i, j
        )

    def deviations(self, i: Array, j: Array) -> Array:
        """The standard deviation of a new observation of each cell."""
        return self._deviations(i, j) * self._stretches(i, j)

    def deviation_of_mean(self, i: Array, j: Array) -> float:
        """That of the mean of these cells. Cells of one row share the error in its factors."""
        own, scale = self._deviations(i, j), self.scale[j]
        variance = own @ own
        for side, places, other, crossing in (
            (self.rows, i, self.columns, j),
            (self.columns, j, self.rows, i),
        ):
            distinct, groups = np.unique(places, return_inverse=True)
            crossed = groups, crossing % len(other.means)
            sums = sp.csr_array((scale, crossed), (len(distinct), len(other.means))) @ other.means
            variance += side.variances(distinct, sums).sum()
            for part in chunks(len(i), self.rank + 2):  # what `own` has counted already
                variance -= (
                    side.variances(places[part], other.means[crossing[part]]) @ scale[part] ** 2
                )
        if self.block is not None:  # the excess is a drift, which does not average out along a run
            excess = own * np.sqrt(self._stretches(i, j) ** 2 - 1)
            variance += np.sum(np.bincount((i, j)[self.block.axis] + 1, excess) ** 2)
        return float(np.sqrt(np.maximum(variance, 0)) / len(i))

    def _stretches(self, i: Array, j: Array) -> Array | float:
        if self.block is None:
            return 1.0
        return np.where(self.block.rows[i] & self.block.columns[j], self.block.stretch, 1.0)

    def _deviations(self, i: Array, j: Array) -> Array:
        rows, columns = self.rows, self.columns
        variances = rows.noise[i] * columns.noise[j]
        for part in chunks(len(i), (self.rank + 2) ** 2):
            x, z = rows.means[i[part]], columns.means[j[part]]
            Sx, Sz = rows.spreads(i[part]), columns.spreads(j[part])
            # Blocks that share no cell could be turned any way against each other.
            g, h = rows.groups[i[part]], columns.groups[j[part]]
            apart = (g != h) & (np.minimum(g, h) >= 0)
            Sx[apart] = rows.spreads(np.array([-1])) + np.einsum(
                "pa,pb->pab", *[x[apart] - rows.means[-1]] * 2
            )
            of_model = (
                np.einsum("pab,pab->p", Sx, Sz)
                + np.vecdot(z, np.vecdot(Sx, z[:, None]))
                + np.vecdot(x, np.vecdot(Sz, x[:, None]))
            )
            variances[part] += np.maximum(of_model, 0)
        return self.scale[j] * np.sqrt(variances)

    def whole_rows(self, x: Array) -> Array:
        """Every cell of the rows that have these means."""
        return self.centre[:-1] + (x @ self.columns.means[:-1].T) * self.scale[:-1]

    def new_factors(self, data: Observed, shrink: bool) -> Array:
        """The means of new rows, with the columns held as they are."""
        data = ColumnUnits(self.centre[:-1], self.scale[:-1], False, False).standardised(data)
        if self.ridge is not None:
            return self._ridge_regressions(data, self.ridge)
        if shrink:
            return self._posterior_means(data)
        r = self.rank
        prior = self.rows.means[-1, :r], self.rows.covariances[-1, :r, :r]
        return np.pad(nearest_fit(data, 0, self.columns.means[:-1, :r], *prior), ((0, 0), (0, 2)))

    def _ridge_regressions(self, data: Observed, ridge: Array) -> Array:
        z, r = self.columns.means[:-1], self.rank
        prior = np.diag(np.append(ridge, [1e-12, 0])), np.zeros(r + 2)
        sums = data.sums(0, outer(z)), data.sums(0, z, data.values)
        return solve_rows(sums, np.ones(data.shape[0]), prior, data.compiled, (r + 1, 1.0)).means

    def _posterior_means(self, data: Observed) -> Array:
        def side(axis: int, own: SideEstimates, moments: Array) -> Side:
            prior, ones = (own.means[-1], own.covariances[-1]), np.ones(len(own.means) - 1)
            return Side(axis, own.means[:-1], moments, 1 / own.noise[:-1], *prior, ones, ones)

        rows = side(0, self.rows, self.column_moments[:0])
        G, h, q = SufficientStatistics(data).sums(side(1, self.columns, self.column_moments))
        typical = rows.typical_precision
        precisions = np.full(len(q), typical)
        for _ in range(_MOST_ROUNDS):  # a row's noise and its factors depend on each other
            sums = G.copy(), h.copy()
            found = solve_rows(sums, precisions, rows.prior, data.compiled, rows.known)
            before, errors = precisions, np.maximum(q + found.misfits, 0)
            precisions = noise_precisions(errors, data.counts[0], typical)
            if np.allclose(precisions, before, rtol=1e-9, atol=0):
                break
        return found.means
