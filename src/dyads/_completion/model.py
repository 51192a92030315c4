"""A fitted model in the form that predicts cells, gives their uncertainty and fills new rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import chunks, outer, solve_rows, unpack
from dyads._completion.identify import Coverage
from dyads._completion.observed import Observed, cell_products
from dyads._completion.posterior import (
    LEAST_NOISE,
    NOISE_CELLS,
    Side,
    Sides,
    SufficientStatistics,
    noise_precisions,
)
from dyads._completion.regressions import nearest_fit, population
from dyads._completion.uncertainty import ErrorQuantiles, SidePrior, propagated, sample
from dyads._completion.units import ColumnUnits, Factors

_MOST_ROUNDS = 30


class SideEstimates(NamedTuple):
    """The rows, or the columns. An extra one at the end stands for any that was never seen."""

    means: Array  # x_i or z_j of `posterior`
    covariances: Array
    noise: Array  # a cell's noise variance is its row's times its column's
    groups: Array  # see `Coverage`


@dataclass(frozen=True)
class CompletionModel:
    """Cell (i, j) is ``centre[j] + scale[j] * (x_i . z_j + noise)``."""

    rows: SideEstimates
    columns: SideEstimates
    centre: Array
    scale: Array
    errors: ErrorQuantiles
    column_moments: Array  # packed, as the fit's own rows saw them; none after least squares

    @property
    def rank(self) -> int:
        return self.rows.means.shape[1] - 2

    def factors(self) -> Factors:
        units = ColumnUnits(self.centre[:-1], self.scale[:-1], False, False)
        return units.factors(self.rows.means[:-1], self.columns.means[:-1])

    def for_new_rows(self) -> "CompletionModel":
        """With one typical row in place of those that were fitted."""
        means, covariances, _, groups = (part[[-1, -1]] for part in self.rows)
        noise = np.array([1 / np.mean(1 / self.rows.noise[:-1]), self.rows.noise[-1]])
        return replace(self, rows=type(self.rows)(means, covariances, noise, groups))

    def predict(self, i: Array, j: Array) -> Array:
        return self.centre[j] + self.scale[j] * cell_products(
            self.rows.means, self.columns.means, i, j
        )

    def deviations(self, i: Array, j: Array) -> Array:
        """The standard deviation of a new observation of each cell."""
        rows, columns = self.rows, self.columns
        variances = rows.noise[i] * columns.noise[j]
        for part in chunks(len(i), rows.covariances[0].size):
            x, z = rows.means[i[part]], columns.means[j[part]]
            Sx, Sz = rows.covariances[i[part]], columns.covariances[j[part]]
            # Blocks that share no cell could be turned any way against each other.
            g, h = rows.groups[i[part]], columns.groups[j[part]]
            apart = (g != h) & (np.minimum(g, h) >= 0)
            Sx[apart] = rows.covariances[-1] + np.einsum(
                "pa,pb->pab", *[x[apart] - rows.means[-1]] * 2
            )
            of_model = (
                np.einsum("pab,pab->p", Sx, Sz)
                + np.vecdot(z, np.vecdot(Sx, z[:, None]))
                + np.vecdot(x, np.vecdot(Sz, x[:, None]))
            )
            variances[part] += np.maximum(of_model, 0)
        return self.scale[j] * np.sqrt(variances)

    def new_rows(self, data: Observed, shrink: bool) -> Array:
        """Every cell of new rows, with the columns held as they are."""
        z = self.columns.means[:-1]
        data = ColumnUnits(self.centre[:-1], self.scale[:-1], False, False).standardised(data)
        if shrink:
            x = self._posterior_means(data)
        else:
            z, r = z[:, : self.rank], self.rank
            prior = self.rows.means[-1, :r], self.rows.covariances[-1, :r, :r]
            x = nearest_fit(data, 0, z, *prior)
        return self.centre[:-1] + x @ (z.T * self.scale[:-1])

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


def from_posterior(
    data: Observed, sides: Sides, units: ColumnUnits, found: Coverage
) -> tuple[CompletionModel, float]:
    """The model and its typical noise. `data` is standardised."""
    (rows, columns), known = sides, [SidePrior(s.means, s.prior[0], s.known[0]) for s in sides]
    noise = 1 / (rows.precisions[data.coords(0)] * columns.precisions[data.coords(1)])
    covariances, variances = propagated(data, (known[0], known[1]), noise)
    squares = data.dots(rows.means, columns.means)
    squares -= data.values
    squares *= squares
    errors = _posterior_errors(data, sides, squares, variances)
    # A residual times the error of the same cell left out is, on average, the noise's variance.
    variances += 1
    size = np.sqrt(data.totals(1, squares * variances) @ units.scale**2 / max(len(data), 1))

    def estimates(side: Side) -> SideEstimates:
        spreads = np.empty((len(side.means) + 1, *side.prior_covariance.shape))
        for part in chunks(len(side.means), spreads[0].size):
            spreads[part] = unpack(covariances[side.axis][part], side.rank + 2)
        spreads[-1] = side.prior_covariance
        means, groups = np.vstack([side.means, side.prior_mean]), found.groups[side.axis]
        noises = np.append(1 / side.precisions, np.mean(1 / side.precisions))
        return SideEstimates(means, spreads, noises, np.append(groups, -1))

    by_row, by_column = estimates(rows), estimates(columns)
    # An unseen column gets the mean offset, and no factors: they would have no unit.
    centre, scale = units.centre.mean(), units.scale.max()
    if units.centred and scale:
        by_column.covariances[-1, -1, -1] += np.var(units.centre / scale)
    levels = np.append(units.centre, centre), np.append(units.scale, scale)
    return CompletionModel(by_row, by_column, *levels, errors, columns.moments), float(size)


def _posterior_errors(
    data: Observed, sides: Sides, squares: Array, variances: Array
) -> ErrorQuantiles:
    """From the squared residuals. A cell left out would not have raised the noise either."""
    some = sample(data)
    coords, variances = (data.coords(0)[some], data.coords(1)[some]), variances[some]
    precisions = sides[0].precisions[coords[0]] * sides[1].precisions[coords[1]]
    squares = squares[some] * precisions
    surprise = squares + variances / (1 + variances)  # the cell's part in the estimates of noise
    for side, places in zip(sides, coords, strict=True):
        cells = NOISE_CELLS + side.counts[places]
        squares *= (cells - 1) / np.maximum(cells - surprise, NOISE_CELLS / 2)
    return ErrorQuantiles.of(
        np.sqrt(squares * (1 + variances))[precisions < (10 * LEAST_NOISE) ** -2]
    )


def from_factors(
    data: Observed, U: Array, V: Array, noise: float, found: Coverage, measured: bool
) -> CompletionModel:
    """A least-squares fit. `measured` says that its residual is a sample of the noise.

    Rows and columns with too few cells get the spread of the others, less what their cells settle.
    """
    r, n = U.shape[1], len(V)
    sure = [groups >= 0 for groups in found.groups]
    flat = [np.diag(1e-12 * data.density * np.sum(F**2, axis=0) + 1e-150) for F in (V, U)]
    inverses, variances = propagated(data, (SidePrior(U, flat[0]), SidePrior(V, flat[1])), 1.0)
    variances = variances[sample(data)]
    scores = (data.values - data.dots(U, V))[sample(data)] * np.sqrt(1 + variances) / noise
    errors = ErrorQuantiles.of(scores[measured & (variances < 100)])

    def estimates(axis: int, own: Array, other: Array, noise_factor: float) -> SideEstimates:
        means, spreads = np.zeros((len(own) + 1, r + 2)), np.zeros((len(own) + 1, r + 2, r + 2))
        for part in chunks(len(own), r * r + 1):
            spreads[part, :r, :r] = noise**2 * unpack(inverses[axis][part], r)
        means[:-1, :r] = own
        means[-1, :r], spreads[-1, :r, :r] = population(own, found.groups[axis])
        if r and (few := ~sure[axis]).any():
            root = np.linalg.cholesky(spreads[-1, :r, :r])
            G = data.only(axis, few).sums(axis, outer(other @ root), None, sure[1 - axis] * 1.0)
            values, Q = np.linalg.eigh(unpack(G, r))
            values[values < 1e-13 * values[:, -1:]] = 0
            left = noise**2 / (noise**2 + values)
            spreads[np.flatnonzero(few), :r, :r] = (root @ Q * left[:, None]) @ (root @ Q).mT
        groups = np.append(found.groups[axis], -1)
        return SideEstimates(means, spreads, np.full(len(means), noise_factor), groups)

    sides = estimates(0, U, V, noise**2), estimates(1, V, U, 1.0)
    return CompletionModel(*sides, np.zeros(n + 1), np.ones(n + 1), errors, np.empty((0, 0)))
