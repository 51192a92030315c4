"""Why a nowcast changed between two releases (Bańbura and Modugno, 2014).

The revisions come first. With I the errors of the model's forecasts of the new values, the impacts
are then the terms of ``Cov(target, I) Var(I)^-1 I``. Those weights are the smoother's own, on the
newer panel, so one solve with its factorisation gives them all.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.grid import Grid
from dyads._factors.model import PanelModel


def decomposed(
    model: PanelModel, old: Grid, new: Grid, series: int, place: int
) -> tuple[dict[str, Any], tuple[Array, ...]]:
    """The fields of `News`, and the new values' cells. The grids have the same dates."""
    rows, preparation = max(place + 1, len(new.ticks)), model.preparation
    old, new, target = old.until(rows), new.until(rows), (place, series)

    def standardised(grid: Grid) -> Array:
        Y = preparation.stationary(grid)
        Y[target] = preparation.stationary(grid, keep=True)[target]
        return model.standardised(Y)

    released = ~np.isnan(new.values) & np.isnan(old.values)
    cells, Z = np.nonzero(released), standardised(new)
    sources = _sources(released, preparation.orders, preparation.strides)
    news = (sources >= 0) & ~np.isnan(Z)
    before, revised, after = map(model.posterior, (standardised(old), np.where(news, np.nan, Z), Z))
    means = [posterior.expected(rows) for posterior in (before, revised, after)]
    on_values, taps = np.zeros(rows), model.structure.weights.get(series, np.ones(1))
    on_values[place - np.arange(len(taps))] = taps
    weights = after.influence(series, on_values) * model.spread[series]
    if not np.isnan(Z[target]):  # it is out, so the other weights are only rounding
        weights = np.zeros(Z.shape)
        weights[target] = model.spread[series]
    impacts = np.bincount(sources[news], (weights * (Z - means[1]))[news], len(cells[0]))
    first, expected, last = (model.transformed(new, z) for z in means)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = np.where(news, weights / model.spread, 0)
    return {
        "old": float(first[target]),
        "new": float(last[target]),
        "revisions": float(expected[target] - first[target]),
        "impacts": impacts.astype(float),
        "actual": preparation.transformed(new.values)[cells],
        "expected": expected[cells],
        "weights": weights[cells],
    }, cells


def _sources(released: Array, orders: Array, strides: Array) -> Array:
    """For each transformed cell, the number of the latest new value that it rests on, or -1."""
    sources, (dates, series) = np.full(released.shape, -1), np.nonzero(released)
    for back in range(orders.max(), -1, -1):
        later = dates + back * strides[series]
        kept = np.flatnonzero((back <= orders[series]) & (later < len(released)))
        sources[later[kept], series[kept]] = kept
    return sources
