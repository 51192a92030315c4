"""The forecasts and fills that a model has to beat."""

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.columns import average, lagged, slope, unit_sized

LAST_VALUE, INTERPOLATION = "last_value", "interpolation"
SPOKEN = {
    LAST_VALUE: "the last value",
    "mean": "the mean",
    "drift": "the last value with drift",
    "ar1": "an AR(1)",
    "last_season": "the last season",
    INTERPOLATION: "interpolation",
    "mean_fill": "the mean",
}


def simple_forecasts(X: Array, steps: int, periods: Array, season: int) -> dict[str, Array]:
    """Each is steps x series, from the rows of X alone."""
    seen, series, dates = ~np.isnan(X), np.arange(X.shape[1]), len(X) + np.arange(steps)[:, None]
    first, latest = np.argmax(seen, axis=0), len(X) - 1 - np.argmax(seen[::-1], axis=0)
    last, ahead, before = X[latest, series], dates - latest, lagged(X, periods)
    r = np.clip(slope(unit := unit_sized(X), lagged(unit, periods)), -1, 1)
    constant, turns = average(X - r * before), -(-ahead // periods)
    growth = np.where(r == 1, turns, (1 - r**turns) / np.where(r == 1, 1, 1 - r))
    forecasts = {
        LAST_VALUE: np.tile(last, (steps, 1)),
        "mean": np.tile(average(X), (steps, 1)),
        "drift": last + ahead * (last - X[first, series]) / np.maximum(latest - first, 1),
        "ar1": r**turns * last + constant * growth,
    }
    if season > 1:
        rows = dates + (-ahead // season) * season
        forecasts["last_season"] = np.where(rows >= 0, X[np.maximum(rows, 0), series], np.nan)
    return {name: np.where(np.isnan(x), last, x) for name, x in forecasts.items()}


def simple_fills(X: Array) -> dict[str, Array]:
    line, dates = X.copy(), np.arange(len(X))
    for series in line.T:
        if (seen := ~np.isnan(series)).any():
            series[~seen] = np.interp(dates[~seen], dates[seen], series[seen])
    return {INTERPOLATION: line, "mean_fill": np.where(np.isnan(X), average(X), X)}
