"""A model with its uncertainty, from the answer of each method."""

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import by_chunks, chunks, outer, unpack
from dyads._completion.identify import Coverage
from dyads._completion.model import CompletionModel, SideEstimates
from dyads._completion.observed import Observed, Pair
from dyads._completion.posterior import LEAST_NOISE, NOISE_CELLS, Side, Sides
from dyads._completion.regressions import population
from dyads._completion.uncertainty import ErrorQuantiles, SidePrior, propagated, sample
from dyads._completion.units import ColumnUnits


def from_posterior(
    data: Observed, sides: Sides, units: ColumnUnits, found: Coverage
) -> tuple[CompletionModel, Array]:
    """The model, and the sum of the noise's squares in each column. `data` is standardised."""
    (rows, columns), known = sides, [SidePrior(s.means, s.prior[0], s.known[0]) for s in sides]
    noise = 1 / (rows.precisions[data.coords(0)] * columns.precisions[data.coords(1)])
    covariances, variances = propagated(data, (known[0], known[1]), noise)
    squares = data.dots(rows.means, columns.means)
    squares -= data.values
    squares *= squares
    errors = _posterior_errors(data, sides, squares, variances)
    # A residual times the error of the same cell left out is, on average, the noise's variance.
    variances += 1
    sizes = data.totals(1, squares * variances) * units.scale**2

    def estimates(side: Side) -> SideEstimates:
        spreads = np.empty((len(side.means) + 1, *side.prior_covariance.shape))

        def fill(part: slice) -> None:
            spreads[part] = unpack(covariances[side.axis][part], side.rank + 2)

        by_chunks(fill, len(side.means), spreads[0].size)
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
    return CompletionModel(by_row, by_column, *levels, errors, columns.moments), sizes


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


def from_penalised(
    data: Observed, means: Pair, ridges: Pair, found: Coverage
) -> tuple[CompletionModel, Array]:
    """The model, and the sum of the noise's squares in each column, under a penalty.

    Each row is a ridge regression on the columns' factors. Such ranks run high, so a row's
    coordinates are taken to be independent.
    """
    r, n = len(ridges[0]), data.shape[1]
    squares, unknowns, inverses = (data.values - data.dots(*means)) ** 2, 0.0, []
    for axis, ridge in enumerate(ridges):
        G = data.sums(axis, means[1 - axis] ** 2)[:, : r + 2]
        inverse = np.zeros((len(G) + 1, r + 2))
        inverse[:, :r] = 1 / (np.vstack([G[:, :r], np.zeros(r)]) + ridge)
        inverse[:-1, r + axis] = 1 / np.where(G[:, r + axis] > 0, G[:, r + axis], np.inf)
        unknowns += np.vdot(G, inverse[:-1])
        inverses.append(inverse)
    squares *= len(data) / max(len(data) - unknowns, len(data) / 10)
    variance = float(squares.mean())

    def estimates(axis: int, noise: float) -> SideEstimates:
        own, seen = means[axis], data.counts[axis] > 0
        spreads = variance * inverses[axis]
        spreads[np.append(~seen, True)] = np.maximum(spreads[-1], own[seen].var(axis=0))
        own, groups = np.vstack([own, own[seen].mean(axis=0)]), np.append(found.groups[axis], -1)
        return SideEstimates(own, spreads, np.full(len(own), noise), groups)

    sides, errors = (estimates(0, variance), estimates(1, 1.0)), ErrorQuantiles.of(np.empty(0))
    model = CompletionModel(
        *sides, np.zeros(n + 1), np.ones(n + 1), errors, np.empty((0, 0)), ridges[0]
    )
    return model, data.totals(1, squares)
