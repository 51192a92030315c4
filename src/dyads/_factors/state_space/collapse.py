"""What the series say about the factors, and what the factors then say about each series.

With AR(1) noise of persistence r, a cell that comes g dates after its series' last one gives
``x[t] - r^g x[t - g] = loadings (f[t] - r^g f[t - g]) + error``, and these errors are independent.
The two dates are its taps, with coefficients 1 and ``-r^g``. White noise has one tap. The cells of
one series and one g form a run, and everything here is a matrix product over dates and runs.

Collapsing the series to the size of the factors follows Jungbacker and Koopman (2015).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._factors.state_space.kalman import Smoothed, Ties
from dyads._factors.state_space.parameters import FLOOR, Parameters

_FIRST = 1 << 40  # the g of a series' first cell, for which r^g is zero


@dataclass(frozen=True)
class DatePairs:
    """Which runs have a cell on each of some pairs of dates. Equal patterns are stored once."""

    earlier: Array
    later: Array
    slots: Array
    patterns: Any  # pattern x run
    which: Array  # the pattern of each pair
    members: Any  # pattern x pair


@dataclass(frozen=True)
class Runs:
    series: Array
    distances: Array
    counts: Array
    squares: Array  # tap x tap x run: the sums of products of the cells
    pairs: dict[tuple[int, int], DatePairs]  # by two taps
    cells: dict[tuple[int, int], tuple[Any, Any]]  # tap a's dates, and tap b's cells on them

    def errors(self, model: Parameters) -> tuple[list[Array], Array]:
        """The taps' coefficients, and the precision of the error."""
        precision, one = model.noise[self.series] ** -2.0, np.ones(len(self.series))
        if len(self.squares) == 1:
            return [one], precision
        r = model.persistence[self.series]
        carried = r**self.distances
        return [one, -carried], precision * (1 - r * r) / (1 - carried * carried)

    def collapse(self, model: Parameters, H: Array, b: Array) -> float:
        """Add to the factors' precision and information vector.

        Returns the terms of -2 loglik that the factors have no part in.
        """
        (taps, weights), L = self.errors(model), model.loadings[self.series]
        outer = (L[:, :, None] * L[:, None]).reshape(len(L), -1)
        for (i, j), pairs in self.pairs.items():
            blocks = pairs.patterns @ ((weights * taps[i] * taps[j])[:, None] * outer)
            H[pairs.slots] += blocks.reshape(-1, *H.shape[1:])[pairs.which]
        total = self.counts @ np.log(2 * np.pi / weights)
        for (i, j), (dates, X) in self.cells.items():
            factors = weights * taps[i] * taps[j]
            b[dates] += X @ (factors[:, None] * L)
            total += factors @ self.squares[i, j]
        return float(total)

    def score(self, model: Parameters, smoothed: Smoothed, sums: "SeriesScore") -> None:
        """Add the gradient and information of the expected log likelihood of the cells."""
        (taps, weights), L = self.errors(model), model.loadings[self.series]
        f, k = smoothed.means, model.k
        second, variance, slope = np.zeros((len(L), k, k)), np.zeros(len(L)), np.zeros(L.shape)
        noise = self.squares.copy()  # becomes the expected products of the taps' noise
        for (i, j), pairs in self.pairs.items():
            blocks = np.empty((len(pairs.slots), 2, k, k))
            blocks[:, 0] = smoothed.covariances[pairs.slots]
            np.einsum(
                "ta,tb->tab", f.take(pairs.earlier, 0), f.take(pairs.later, 0), out=blocks[:, 1]
            )
            blocks = pairs.patterns.T @ (pairs.members @ blocks.reshape(len(blocks), -1))
            V, S = blocks.reshape(-1, 2, k, k).swapaxes(0, 1)
            S, both = S + V, taps[i] * taps[j]
            second += both[:, None, None] * (S if i == j else S + S.mT)
            variance += (1 + (i != j)) * both * _form(V, L)
            noise[i, j] = noise[j, i] = noise[i, j] + _form(S, L)
        for (i, j), (dates, X) in self.cells.items():
            cross = (f[dates].T @ X).T
            slope += (taps[i] * taps[j])[:, None] * cross
            fitted = np.einsum("ra,ra->r", cross, L)
            noise[i, j] -= fitted
            noise[j, i] -= fitted
        slope -= np.einsum("rab,rb->ra", second, L)
        squares = sum(taps[i] * taps[j] * noise[i, j] for i, j in self.cells)
        by_variance = (weights * (squares + FLOOR * self.counts) - self.counts) / 2
        self._add(sums.by_loadings, weights[:, None] * slope)
        self._add(sums.of_loadings, weights[:, None, None] * second)
        self._add(sums.by_variance, by_variance)
        self._add(sums.leverage, weights * variance)
        if len(taps) == 1:
            return
        # The slopes of r^g and of the error's log variance, with respect to artanh r.
        r, carried = model.persistence[self.series], -taps[1]
        turn = self.distances * r ** (self.distances - 1) * (1 - r * r)
        growth = 2 * r - 2 * carried * turn / (1 - carried * carried)
        by_carried = weights * (noise[0, 1] - carried * noise[1, 1])
        of_carried = weights * np.maximum(noise[1, 1], 0)
        self._add(sums.by_fisher_z, by_carried * turn + by_variance * growth)
        self._add(sums.of_fisher_z, of_carried * turn**2 + self.counts * growth**2 / 2)
        self._add(sums.of_both, self.counts * growth / 2)

    def _add(self, total: Array, values: Array) -> None:
        """Sum over the runs of each series. Runs are sorted by series, and none is without."""
        if len(values) > len(total):
            values = np.add.reduceat(values, np.searchsorted(self.series, np.arange(len(total))))
        total += values


def _form(S: Array, L: Array) -> Array:
    return np.einsum("ra,ra->r", np.einsum("rab,rb->ra", S, L), L)


class SeriesScore:
    """For each series: `by_` a parameter is the gradient, and `of_` it is EM's information."""

    def __init__(self, series: int, k: int) -> None:
        self.by_loadings, self.of_loadings = np.zeros((series, k)), np.zeros((series, k, k))
        self.by_variance, self.by_fisher_z, self.of_fisher_z, self.of_both = np.zeros((4, series))
        self.leverage = np.zeros(series)  # how many of its cells the factors merely follow


def previous_dates(seen: Array) -> Array:
    """For each cell, the last earlier date on which its series was seen, or -1."""
    dates = np.where(seen, np.arange(len(seen))[:, None], -1)
    return np.vstack([np.full(seen.shape[1], -1), np.maximum.accumulate(dates[:-1], axis=0)])


def reach_of(Z: Array, ar1: bool) -> Array:
    """The earliest date that the series tie each date to."""
    dates, seen = np.arange(len(Z)), ~np.isnan(Z)
    if not ar1:
        return dates
    previous = previous_dates(seen)
    return np.where(seen & (previous >= 0), previous, dates[:, None]).min(axis=1)


def runs_of(Z: Array, ties: Ties, ar1: bool) -> list[Runs]:
    seen = ~np.isnan(Z)
    if not ar1:
        return [_dense_runs(Z, [slice(None)], seen, ties)]
    steady = seen[1:] & seen[:-1]
    rest = seen.copy()
    rest[1:] &= ~steady
    taps = [slice(1, None), slice(None, -1)]
    return [_dense_runs(Z, taps, steady, ties), _sparse_runs(Z, rest, previous_dates(seen), ties)]


def _dense_runs(Z: Array, taps: list[slice], mask: Array, ties: Ties) -> Runs:
    """One run for each series: all its cells, or those that follow another directly."""
    n, dates, count = Z.shape[1], np.arange(len(Z)), range(len(taps))
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    members = sp.csr_array((np.ones(len(which)), (which, np.arange(len(which)))))
    patterns, X = mask[firsts].astype(float), [np.where(mask, Z[tap], 0) for tap in taps]
    pairs = {}
    for i, j in combinations_with_replacement(count, 2):
        ends = dates[taps[j]], dates[taps[i]]
        pairs[i, j] = DatePairs(*ends, ties.slot(*ends), patterns, which, members)
    squares = np.array([[np.einsum("tn,tn->n", a, b) for b in X] for a in X])
    cells = {(i, j): (taps[i], X[j]) for i, j in product(count, count)}
    return Runs(np.arange(n), np.ones(n, int), mask.sum(axis=0), squares, pairs, cells)


def _sparse_runs(Z: Array, mask: Array, previous: Array, ties: Ties) -> Runs:
    """The cells that start a series or follow a gap. A series with no cell gets an empty run."""
    (periods, n), (now, series) = Z.shape, np.nonzero(mask)
    first = previous[now, series] < 0
    dates = now, np.where(first, now, previous[now, series])
    keys = np.r_[series * periods + now - dates[1], np.arange(n) * periods]
    keys, run = np.unique(keys, return_inverse=True)
    run, values = run[: len(now)], [Z[tap, series] for tap in dates]

    def by_run(rows: Array, entries: Array) -> tuple[Array, Any]:
        rows, row = np.unique(rows, return_inverse=True)
        return rows, sp.csr_array((entries, (row, run)), shape=(len(rows), len(keys)))

    pairs = {}
    for i, j in combinations_with_replacement(range(2), 2):
        ends, patterns = by_run(dates[j] * periods + dates[i], np.ones(len(run)))
        earlier, later = np.divmod(ends, periods)
        same = np.arange(len(ends)), sp.eye_array(len(ends), format="csr")
        pairs[i, j] = DatePairs(earlier, later, ties.slot(earlier, later), patterns, *same)
    squares = np.array([[np.bincount(run, a * b, len(keys)) for b in values] for a in values])
    cells = {(i, j): by_run(dates[i], values[j]) for i, j in product(range(2), range(2))}
    owners, distances = np.divmod(keys, periods)
    counts = np.bincount(run, minlength=len(keys))
    return Runs(owners, np.where(distances, distances, _FIRST), counts, squares, pairs, cells)
