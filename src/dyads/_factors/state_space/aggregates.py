"""What slower series say about the factors: each value is a weighted sum over latent dates.

A value is ``y[t] = sum w[j] (loadings f[t - j] + e[t - j])`` (Mariano and Murasawa, 2003). Less
``r^g`` times the value g dates before it, for noise of persistence r, it is ``d = A f + u``, where
u shares shocks with its nearest neighbours alone. So the covariance C of u is banded, but its
inverse is not. The filter therefore gets the bordered system

    [H  A'] [f ]   [b]
    [A  -C] [mu] = [d]

with one multiplier for each value, which keeps the cost linear in the dates and the likelihood
exact. With M the inverse of that matrix plus the outer square of its solution, the gradient is
``-M / 2`` for the matrix and the solution itself for the right side.

A, C and d are polynomials in r. Each is kept as a sparse matrix that acts on the powers of r.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._factors.state_space.collapse import SeriesScore
from dyads._factors.state_space.kalman import Smoothed, Ties
from dyads._factors.state_space.parameters import FLOOR, Parameters


class _Terms(NamedTuple):
    """Entry (row, column) of a matrix gains ``size * r^power``."""

    row: Any
    column: Any
    power: Any
    size: Any


class _Entries(NamedTuple):
    rows: Array
    columns: Array
    polynomials: Any  # entries x (series x power)


class Aggregates:
    """The values of the slower series, numbered in the order of their dates."""

    def __init__(self, Z: Array, weights: Mapping[int, Array], k: int, ar1: bool) -> None:
        self.series, self.k, self.periods = np.array(list(weights)), k, len(Z)
        self.dates, self.owners = np.nonzero(~np.isnan(Z[:, self.series]))
        cells = [np.flatnonzero(self.owners == i) for i in range(len(weights))]
        parts = [
            _terms(own, self.dates[own], w, ar1)
            for own, w in zip(cells, weights.values(), strict=True)
        ]
        kinds = [_joined(kind) for kind in zip(*parts, strict=True)]
        self.degree = 1 + max(int(terms.power.max()) for terms in kinds)
        self.taps, self.covariances, self.carry = map(self._entries, kinds)
        self.values = Z[self.dates, self.series[self.owners]]
        count = len(self.dates)
        blocks = np.arange(0, count, k)
        self.after = self.dates[np.minimum(blocks + k, count) - 1]
        self.reach = np.minimum.reduceat(self.taps.columns, self.taps.rows.searchsorted(blocks))
        self._diagonal = self.covariances.rows == self.covariances.columns
        self._by_value = _sums(self.taps.rows, count)
        self._by_series = _sums(self.owners, len(weights))

    def _entries(self, terms: _Terms) -> _Entries:
        width = int(terms.column.max()) + 1
        keys, entry = np.unique(terms.row * width + terms.column, return_inverse=True)
        places = entry, self.owners[terms.row] * self.degree + terms.power
        shape = len(keys), len(self.series) * self.degree
        return _Entries(*np.divmod(keys, width), sp.csr_array((terms.size, places), shape))

    def place(self, ties: Ties) -> None:
        """Find where the filter keeps the entries of A and C."""

        def lanes(cells: Array) -> tuple[Array, Array]:
            return self.periods + cells // self.k, cells % self.k

        nodes, lane = lanes(self.taps.rows)
        self._of_taps = ties.slot(self.taps.columns, nodes), slice(None), lane
        (later, b), (earlier, a) = map(lanes, self.covariances[:2])
        self._of_covariances = ties.slot(earlier, later), a, b
        last, spare = lanes(np.arange(len(self.dates), len(self.after) * self.k))
        self._of_spares = ties.slot(last, last), spare, spare

    def _powers(self, model: Parameters) -> Array:
        return np.vander(model.persistence[self.series], self.degree, True)

    def _noise(self, model: Parameters) -> Array:
        """For each entry of C, the stationary variance of its series' noise."""
        variances = model.noise[self.series] ** 2 / (1 - model.persistence[self.series] ** 2)
        return variances[self.owners[self.covariances.rows]]

    def _matrix(self, entries: _Entries, powers: Array, width: int) -> sp.csr_array:
        values = entries.polynomials @ powers.ravel()
        return sp.csr_array((values, entries[:2]), (len(self.dates), width))

    def on_noise(self, model: Parameters, j: int) -> sp.csr_array:
        """The matrix that makes u of the noise of series j at all dates."""
        own = sp.diags_array(1.0 * (self.series[self.owners] == j))
        return own @ self._matrix(self.taps, self._powers(model), self.periods)

    def on_values(self, model: Parameters) -> sp.csr_array:
        """The matrix that makes d of the values."""
        return self._matrix(self.carry, self._powers(model), len(self.dates))

    def _changes(self, powers: Array) -> Array:
        terms = self.carry.polynomials @ powers * self.values[self.carry.columns]
        return np.bincount(self.carry.rows, terms)

    def collapse(self, model: Parameters, H: Array, b: Array) -> float:
        """Write the border. Returns the terms of -2 loglik that the filter has no part in."""
        powers, count = self._powers(model).ravel(), len(self.dates)
        L = model.loadings[self.series[self.owners[self.taps.rows]]]
        H[self._of_taps] = (self.taps.polynomials @ powers)[:, None] * L
        H[self._of_covariances] = -self._noise(model) * (self.covariances.polynomials @ powers)
        H[self._of_spares] = -1
        b[self.periods :].reshape(-1)[:count] = self._changes(powers)
        return float(count * np.log(2 * np.pi))

    def precision(self, model: Parameters) -> Array:
        """By series, the sum of its shocks' precision over its values. The floor acts on that."""
        return np.bincount(self.owners) / model.noise[self.series] ** 2

    def score(self, model: Parameters, smoothed: Smoothed, sums: SeriesScore) -> None:
        """Add the gradient. The information is that of independent u, and known factors."""
        taps, pairs, V, j = self.taps, self.covariances, smoothed.covariances, self.series
        mu, f = smoothed.multipliers.ravel()[: len(self.dates)], smoothed.means[taps.columns]
        powers, noise, diagonal = self._powers(model), self._noise(model), self._diagonal
        A, C = taps.polynomials @ powers.ravel(), noise * (pairs.polynomials @ powers.ravel())
        by_taps = -V[self._of_taps] - mu[taps.rows, None] * f
        inverse = V[self._of_covariances]
        by_C = (inverse + mu[pairs.rows] * mu[pairs.columns]) / (1 + diagonal)

        def total(rows: Array, values: Array) -> Array:
            return np.bincount(self.owners[rows], values, len(j))

        sums.by_loadings[j] += self._by_series @ (self._by_value @ (A[:, None] * by_taps))
        sums.by_variance[j] += total(pairs.rows, by_C * C) + FLOOR * self.precision(model) / 2
        own, g = C[diagonal], self._by_value @ (A[:, None] * f)
        spread = smoothed.ties.band(V)[:, 0].mean(axis=0)
        second = g[:, :, None] * g[:, None] + (self._by_value @ (A * A))[:, None, None] * spread
        second = self._by_series @ (second.reshape(len(g), -1) / own[:, None])
        sums.of_loadings[j] += second.reshape(-1, self.k, self.k)
        sums.leverage[j] += self._by_series @ np.maximum(1 + own * inverse[diagonal], 0)
        if not model.fisher_z.size:
            return
        # Slopes with respect to artanh r.
        r, slopes = model.persistence[j], np.zeros_like(powers)
        slopes[:, 1:] = powers[:, :-1] * np.arange(1, self.degree) * (1 - r * r)[:, None]
        slopes, L = slopes.ravel(), model.loadings[j[self.owners[taps.rows]]]
        dC = noise * (pairs.polynomials @ slopes) + 2 * r[self.owners[pairs.rows]] * C
        sums.by_fisher_z[j] += (
            total(taps.rows, np.einsum("ea,ea->e", by_taps, L) * (taps.polynomials @ slopes))
            + total(pairs.rows, by_C * dC)
            + self._by_series @ (mu * self._changes(slopes))
        )
        growth, shape = dC[diagonal] / own, dC - C * (dC[diagonal] / own)[pairs.rows]
        carried = np.bincount(self.carry.rows, self.carry.polynomials @ slopes)
        correlation = np.bincount(pairs.rows, shape) / own - carried
        sums.of_fisher_z[j] += self._by_series @ (correlation**2 + growth**2 / 2)
        sums.of_both[j] += self._by_series @ growth / 2


def _terms(cells: Array, t: Array, w: Array, ar1: bool) -> list[list[_Terms]]:
    """Those of A without the loadings, of C without the noise's variance, and of d."""
    before, m = np.maximum(np.arange(len(t)) - 1, 0), len(w)
    sides = [(np.arange(len(t)), 0 * t, np.ones(len(t)))]  # the value, its power of r, its sign
    if ar1:
        sides.append((before, t - t[before], -1.0 * (t > t[0])))
    taps = [
        _Terms(cells[:, None], t[i, None] - np.arange(m), power[:, None], sign[:, None] * w)
        for i, power, sign in sides
    ]
    carry = [_Terms(cells, cells[i], power, sign) for i, power, sign in sides]
    oldest = t[before] - m + 2 if ar1 else t - m + 1  # of the shocks in u
    counts = np.arange(len(t)) + 1 - np.searchsorted(t, np.minimum(oldest, t))
    c = np.repeat(np.arange(len(t)), counts)[:, None]
    d = c - (np.arange(len(c)) - np.repeat(np.cumsum(counts) - counts, counts))[:, None]
    lags, products = np.arange(1 - m, m), np.correlate(w, w, "full")
    covariances = [
        _Terms(
            cells[c], cells[d], p[c] + q[d] + abs(t[i[c]] - t[j[d]] + lags), a[c] * b[d] * products
        )
        for i, p, a in sides
        for j, q, b in sides
    ]
    return [taps, covariances, carry]


def _joined(by_series: Any) -> _Terms:
    flat = [[x.ravel() for x in np.broadcast_arrays(*terms)] for own in by_series for terms in own]
    return _Terms(*map(np.concatenate, zip(*flat, strict=True)))


def _sums(groups: Array, count: int) -> sp.csr_array:
    return sp.csr_array(
        (np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups))
    )
