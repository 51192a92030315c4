"""Forecasts, and the variance of their errors in each series' own units.

A differenced series is forecast by summing, so its error has three running parts: that of its
noise, of its slope and of its level. They start from what the panel's ragged end leaves unknown,
and move on together with the error of the factors. The cost is linear in series and steps.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.sparse.linalg import spsolve_triangular

from dyads._base.arrays import Array
from dyads._factors.dynamic.fit import evaluated
from dyads._factors.model import PanelModel
from dyads._factors.state_space.kalman import Smoothed
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.transforms import ORDERS, RELATIVE, transformed

_CELLS_AT_ONCE = 1 << 21
_BY_FACTORS = np.array([0.0, 1, 1])  # which of the three parts the factors' error enters

Band = tuple[Array, Array, Array]  # the forecast, and the lower and upper ends


@dataclass(frozen=True)
class _Series:
    loadings: Array
    noise: Array
    persistence: Array
    orders: Array  # of differencing
    last_change: Array  # the last date on which the transformed value is known
    last_level: Array


def outlook(
    model: PanelModel, core: Parameters, X: Array, steps: int, level: float
) -> tuple[Band, Band]:
    """For the series and for the factors, over the dates after X."""
    names, k = model.settings.transform, core.k
    Y = transformed(X, names)
    smoothed, F = evaluated(core, model.standardised(Y)).smoothed, core.companion
    factors, state = np.empty((steps, k)), smoothed.means[-core.lags :].ravel()
    for step in range(steps):
        factors[step] = (state := F @ state)[-k:]
    longer = np.vstack([X, np.full((steps, X.shape[1]), np.nan)])
    mean = model.filled(longer, np.vstack([smoothed.means, factors]))[len(X) :]
    series = _Series(
        model.by_series(core.loadings, 0),
        model.by_series(core.noise, 1),
        model.by_series(core.persistence, 0),
        np.array([ORDERS[name] for name in names]),
        *(len(X) - 1 - np.argmin(np.isnan(table[::-1]), axis=0) for table in (Y, X)),
    )
    variances, factor_variances = _variances(core, series, smoothed, steps)
    z = -scipy.special.ndtri((1 - level) / 2)
    reach, factor_reach = z * np.sqrt(variances) * model.spread, z * np.sqrt(factor_variances)
    with np.errstate(over="ignore", invalid="ignore"):
        relative = np.isin(names, RELATIVE)
        ends = [np.where(relative, mean * np.exp(x), mean + x) for x in (-reach, reach)]
    bands = mean, np.minimum(*ends), np.maximum(*ends)
    return bands, (factors, factors - factor_reach, factors + factor_reach)


def _variances(
    core: Parameters, series: _Series, smoothed: Smoothed, steps: int
) -> tuple[Array, Array]:
    """The three parts v move as ``v = M v + (0, 1, 1) loadings f + (1, 1, 1) shock``."""
    P, cross, own = _at_the_end(series, smoothed, core.lags)
    L, k, F, J = series.loadings, core.k, core.companion, _BY_FACTORS
    M = np.zeros((len(L), 3, 3))
    M[:, :, 0], M[:, 1:, 1] = series.persistence[:, None], (series.orders == 2)[:, None]
    M[:, 2, 2] = series.orders > 0
    variances, factor_variances = np.empty((steps, len(L))), np.empty((steps, k))
    for step in range(steps):
        P = F @ P @ F.T
        P[-k:, -k:] += core.shocks @ core.shocks.T
        cross, common = M @ cross @ F.T, L @ P[-k:]
        size = np.einsum("na,na->n", common[:, -k:], L)
        mixed = (np.einsum("nia,na->ni", cross[:, :, -k:], L) + size[:, None] * J / 2)[
            :, :, None
        ] * J
        own = M @ own @ M.mT + mixed + mixed.mT + (series.noise**2)[:, None, None]
        cross += J[:, None] * common[:, None]
        variances[step], factor_variances[step] = own[:, 2, 2], P.diagonal()[-k:]
    return np.maximum(variances, 0), factor_variances


def _at_the_end(series: _Series, smoothed: Smoothed, lags: int) -> tuple[Array, Array, Array]:
    """The covariances of the last factors, of the three parts with them, and among the parts.

    Each part is a weighted sum ``c' f`` of past factors, and has the variance ``|L^-1 c|²``.
    """
    (periods, k), n, root = smoothed.means.shape, len(series.noise), smoothed.root()
    cross, own = np.empty((n, 3, lags * k)), np.empty((n, 3, 3))
    state = np.linalg.inv(root[-lags * k :, -lags * k :].toarray())
    for last in np.unique(series.last_change).tolist():
        dates, group = (
            np.arange(min(last, periods - lags), periods),
            np.flatnonzero(series.last_change == last),
        )
        tail = root[dates[0] * k :, dates[0] * k :]
        for part in np.array_split(
            group, min(len(group), 1 + 3 * k * len(dates) * len(group) // _CELLS_AT_ONCE)
        ):
            on_factors, on_shocks = _weights(series, part, dates, last)
            C = np.einsum("tni,na->tani", on_factors, series.loadings[part])
            W = spsolve_triangular(tail, C.reshape(len(dates) * k, -1)).reshape(-1, len(part), 3)
            cross[part] = np.einsum("tni,ta->nia", W[-lags * k :], state)
            own[part] = sum(np.einsum("tni,tnj->nij", x, x) for x in (W, on_shocks))
    return state.T @ state, cross, own


def _weights(series: _Series, part: Array, dates: Array, last: int) -> tuple[Array, Array]:
    """By date, series and part: the weights of the errors in the common part, and of the shocks."""
    t, orders, anchor = dates[:, None], series.orders[part], series.last_level[part]
    on_values = np.zeros((len(dates), len(part), 3))
    on_values[:, :, 1] = t > last
    twice = (t > last) * (dates[-1] + 1 - np.maximum(t, anchor + 1))
    on_values[:, :, 2] = np.where(orders == 2, twice, t > anchor)
    on_noise, carried, shift = on_values.copy(), series.persistence[part, None], 1
    on_noise[-1, :, 0] = 1
    while shift < len(dates):  # b[t] += r b[t + 1] from the end, in steps that double
        on_noise[:-shift] += carried * on_noise[shift:]
        carried, shift = carried * carried, 2 * shift
    on_values[last - dates[0]] = -on_noise[last - dates[0]]  # a known cell: the two errors cancel
    return on_values, on_noise * ((t > last) * series.noise[part])[:, :, None]
