"""Choosing each series' transform and seasonal terms, and the kind of noise, before the fit.

One regression decides most of it: that of Dickey and Fuller (1979), of a series' change on its last
change and its last level. An AR(1) in levels and an AR(1) in changes are both special cases, and
those are the two models that the series' own noise can become.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._factors.columns import (
    average,
    by_phase,
    lagged,
    less_means,
    slope,
    unit_sized,
    usual_range,
)
from dyads._factors.grid import Grid
from dyads._factors.preparation import DIFFERENCE, FAR, MEANS, NONE, Preparation
from dyads._factors.settings import AUTO, Settings
from dyads._factors.state_space.likelihood import affords_ar1
from dyads._factors.transforms import DIFFERENCED, ORDERS, RELATIVE
from dyads._svd.api import svd

# Twice the log likelihood that levels gain over changes. A random walk passes the middle figure
# one time in ten. Between the outer two a series goes with its panel, whose factors it shares.
_WANDERS, _DOUBTFUL, _RETURNS = 2.0, 6.5, 14.0
_BY_CHANCE = 0.002  # that some season is found in a series with none
_LEAST_DATES, _SHORT = 5, 40
_CLEARLY = 1.1  # as a ratio of squared errors


@dataclass(frozen=True)
class _Regression:
    """Residual sums of squares, with a mean for each phase of a season."""

    levels: Array
    changes: Array
    both: Array
    rows: Array  # dates x series: those that it could use
    means: Array  # how many

    @property
    def counts(self) -> Array:
        return self.rows.sum(axis=0)


def chosen(grid: Grid, settings: Settings) -> Preparation:
    names, periods = np.array(settings.transform, object), settings.frequencies.periods
    growth = np.array(settings.frequencies.aggregation) == "growth"
    names[(names == AUTO) & growth] = "level"
    seasonal, season, free = np.full(len(names), NONE, object), 1, names == AUTO
    if free.any() or settings.seasons:
        X, strides, logs = unit_sized(grid.values), np.array(periods), np.isin(names, RELATIVE)
        X = _without_spikes(X, strides, logs) if settings.outliers == AUTO else X
        season, periodic = _season(_in_logs(X, logs), strides, grid.ticks, settings)
        phases = grid.ticks % season
        logs[free] = _are_amounts(X[:, free], strides[free], phases)
        X = _in_logs(X, logs)
        if season > 1:  # a season that grows with its series may show only now
            periodic |= _season(X, strides, grid.ticks, settings, season)[1]
        wanders, moving = np.array([ORDERS.get(name, 0) > 0 for name in names]), periodic & False
        for group, own in (periodic, phases), (~periodic, 0 * phases):
            if group.any():
                errors = _recent_errors(X[:, group], strides[group], own)
                found = _wandering(X[:, group], strides[group], own, errors, free[group])
                wanders[group] |= found & free[group]
                moving[group] = errors[2] < np.where(wanders[group], errors[1], errors[0])
        moving &= periodic & (strides == 1) & (free | ~wanders)
        moving &= np.sum(np.diff(grid.ticks) != 1) < 0.01 * len(
            X
        )  # holidays would put it out of step
        plain = np.where(logs & (wanders | moving), "log", "level")
        changed = [DIFFERENCED[name] for name in plain]
        names[free] = np.where(wanders & ~moving, changed, plain)[free]
        seasonal[periodic], seasonal[moving] = MEANS, DIFFERENCE
        season = season if periodic.any() else 1
    kinds = tuple(map(str, names)), tuple(seasonal)
    unmeasured = Preparation(*kinds, periods, np.zeros((season, len(names))))
    return unmeasured.measured(grid, settings.outliers == AUTO)


def _in_logs(X: Array, logs: Array) -> Array:
    with np.errstate(divide="ignore"):
        X = np.where(logs, np.log(np.abs(X)), X)
    return np.where(np.isinf(X), np.nan, X)


def _without_spikes(X: Array, strides: Array, logs: Array) -> Array:
    changes = (Y := _in_logs(X, logs)) - lagged(Y, strides)
    median, spread = usual_range(changes, FAR)
    spikes = (np.abs(changes - median) > FAR * spread) & ~(X <= 0)  # those rule out a log
    return np.where(spikes, np.nan, X)


def _regression(X: Array, strides: Array, phases: Array) -> _Regression:
    before = lagged(X, strides)
    V = np.array([X - before, lagged(X - before, strides), before])
    rows = ~np.isnan(V).any(axis=0)
    V[:, ~rows] = np.nan
    V = np.nan_to_num([less_means(v, phases) for v in V])
    (yy, ya, yb), (_, aa, ab), (_, _, bb) = np.einsum("atn,btn->abn", V, V)
    least = 1e-12 * yy + 1e-28 * len(X)  # rounding
    aa, bb = aa + least, bb + least
    changes = yy - ya * ya / aa
    both = changes - (yb - ya * ab / aa) ** 2 / np.maximum(bb - ab * ab / aa, least)
    means = (by_phase(np.where(rows, 1.0, np.nan), phases)[1] > 0).sum(axis=0)
    levels, changes, both = np.maximum([yy - yb * yb / bb, changes, both], least)
    return _Regression(levels, changes, both, rows, means)


def _season(
    X: Array, strides: Array, ticks: Array, settings: Settings, length: int | None = None
) -> tuple[int, Array]:
    """The length that gains most by Akaike's criterion, and the series that pass its F test."""
    best = -1.0, 1, np.zeros(X.shape[1], bool)
    plain = _regression(X, strides, 0 * ticks) if settings.seasons else None
    for season in [length] if length else settings.seasons:
        assert plain is not None
        fit = _regression(X, strides, ticks % season)
        extra, left = np.maximum(fit.means - 1, 1), np.maximum(fit.counts - fit.means - 2, 1)
        ratio = np.maximum(plain.both / fit.both, 1)
        chance = scipy.special.fdtrc(extra, left, (ratio - 1) * left / extra)
        gain = fit.counts * np.log(ratio) - 2 * extra
        possible = (fit.means > 1) & (season % strides == 0) & (fit.counts + 2 >= 2 * fit.means)
        possible &= (strides == 1) | [ORDERS.get(name, 0) < 2 for name in settings.transform]
        enough = possible & (gain > 0.02 * fit.counts)
        found = enough & (chance < _BY_CHANCE / len(settings.seasons) ** 3)
        if 2 * found.sum() >= max(possible.sum(), 1):  # the others are then likely to have it too
            found = enough
        found = possible if settings.all_seasonal else found
        if found.any() and (settings.all_seasonal or gain[found].sum() > best[0]):
            best = gain[found].sum(), season, found
    return best[1:]


def _are_amounts(X: Array, strides: Array, phases: Array) -> Array:
    """A log suits what is positive and grows steadily. A rate falls back, and may turn negative."""
    positive = np.fmin.reduce(X, initial=np.inf) > 0
    logs, dates = _in_logs(X, positive), np.arange(len(X))[:, None] + 0 * X
    growth = slope(logs, dates)
    trend = growth * (dates - average(dates))
    rest = less_means(logs - trend, phases)
    path = np.sign(growth) * (trend + rest)
    setback = np.fmax.reduce(np.fmax.accumulate(path) - path, initial=0)
    whole = 2 * np.fmax.reduce(np.abs(trend), initial=0)
    steady = setback < np.maximum(np.log(2), whole / 3)
    own, relative = _regression(X, strides, phases), _regression(logs, strides, phases)
    # Twice the gain in log likelihood, with the Jacobian (Box and Cox, 1964).
    gain = own.counts * np.log(own.both / relative.both) - 2 * np.nansum(logs * own.rows, axis=0)
    strength = average(trend**2) / (average(rest**2) + 1e-300)
    rises = positive & steady & (growth > 0) & (strength > 2)
    # A short series needs evidence, which its panel may give. A long one only needs none against.
    usual = np.median(gain[rises]) if rises.any() else 0
    likely = (gain > -4) & ((own.counts >= _SHORT) | ((gain + usual) / 2 > 2 * (whole < 1)))
    return (rises & likely) | (positive & steady & (growth < 0) & (strength > 20) & (gain > 4))


def _wandering(X: Array, strides: Array, phases: Array, errors: Array, free: Array) -> Array:
    fit = _regression(X, strides, phases)
    dates = fit.counts - fit.means + 1
    evidence = dates * np.log(fit.changes / np.sqrt(fit.levels * fit.both))
    evidence *= np.maximum(1, 15 / np.maximum(dates, 1))  # a short series cannot gather much
    evidence[errors[0] > _CLEARLY * errors[1]] = 0  # it no longer returns to its old mean
    enough = dates >= _LEAST_DATES
    usual = np.median(evidence[free & enough]) if (free & enough).any() else 0
    wanders = evidence < (_RETURNS if usual < _DOUBTFUL else _WANDERS)
    # With next to no dates, by the ratio of von Neumann (1941), which is 2 for noise.
    changes = X - lagged(X, strides)
    smooth = average(changes**2) < average((X - average(X)) ** 2)
    varies = np.fmax.reduce(X, initial=-np.inf) > np.fmin.reduce(X, initial=np.inf)
    return varies & np.where(enough, wanders, smooth & ((~np.isnan(changes)).sum(axis=0) > 3))


def _recent_errors(X: Array, strides: Array, phases: Array) -> Array:
    """Of an AR(1) in levels, in changes and in seasonal changes: the squared errors of forecasts
    up to a season ahead, with the later dates weighing more."""
    season, counts = int(phases.max()) + 1, (~np.isnan(X)).sum(axis=0)
    horizons = (1, 2, 4) if season == 1 else (1, max(season // 4, 1), season // 2, season)
    weights = 0.5 ** (np.arange(len(X))[::-1, None] / max(len(X) / 6, season))
    means = season / strides if season > 1 else 1.0
    optimism = (counts + means) / np.maximum(counts - means, 1)
    errors = np.zeros((3, X.shape[1]))
    changes, yearly = X - lagged(X, strides), X - lagged(X, season)
    candidates = less_means(X, phases), less_means(changes, phases), yearly - average(yearly)
    for i, Y in enumerate(candidates):
        r, total = np.clip(slope(Y, lagged(Y, strides)), -1, 1), np.nancumsum(Y, axis=0) + 0 * Y
        for h in horizons:
            if i == 1:
                carried = np.sum(r ** np.arange(1, h + 1)[:, None], axis=0)
                missed = total - lagged(total + carried * Y, h * strides)
            else:
                missed = Y - r**h * lagged(Y, h * strides)
            errors[i] += np.log(average(missed**2, weights) + 1e-28) / len(horizons)
    errors = np.exp(errors) * np.array([optimism, optimism, _CLEARLY + 0 * optimism])
    complete = (by_phase(yearly, phases)[1] >= 2).all(axis=0)
    errors[2, ~complete] = np.inf
    return errors


def credible_share(drifts: Array, counts: Array) -> Array:
    """Of each drift, in units of its series' spread: the positive part of James and Stein's factor.

    A drift that chance could give only adds error. Half of the evidence is the panel's.
    """
    squares = counts * drifts**2
    return 1 - 1 / np.maximum((squares + np.median(squares)) / 2, 1)


def chosen_noise(Z: Array, k: int, lags: int) -> str:
    """AR(1) if what k principal components leave is correlated in time, in any series or in all."""
    seen = ~np.isnan(Z)
    U, s, Vt = svd(X := np.where(seen, Z, 0), min(k, *Z.shape), tol=1e-3)
    E = np.where(seen, X - (U * s) @ Vt, np.nan)
    pairs, left = (seen[1:] & seen[:-1]).sum(axis=0), average(E * E)
    evidence = (pairs * np.clip(slope(E[1:], E[:-1]), -1, 1) ** 2)[left > 1e-10]
    n = max(len(evidence), 1)
    found = evidence.sum() > n + 3 * np.sqrt(2 * n) or evidence.max(initial=0) > 8 + 2 * np.log(n)
    return "ar1" if found and affords_ar1(Z, k, lags) else "white"
