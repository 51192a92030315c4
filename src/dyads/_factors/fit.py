"""Transform, standardise, choose k, and fit."""

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.errors import InputError, noted
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter
from dyads._factors.dynamic import fit_dynamic
from dyads._factors.model import PanelModel
from dyads._factors.parameters import Parameters
from dyads._factors.settings import Settings
from dyads._factors.static import Components, fit_static
from dyads._factors.transforms import rounding, transformed
from dyads._matrices.centring import measure_columns
from dyads._matrices.dense import Dense
from dyads._pca.gaps import Gaps, measured
from dyads._pca.rank import at_least_one, drawn, rank_of
from dyads._svd.solver import Options


_SPARE_FACTORS = 2  # in the model that fills the gaps


class TooFewDates(InputError):
    """The caller knows the series' names and dates, and adds them."""


def fitted(
    X: Array, settings: Settings, meter: Meter, notes: list[str]
) -> tuple[PanelModel, Certificate]:
    """X has one row for each step in time."""
    with np.errstate(over="ignore"):
        Y = transformed(X, settings.transform)
    if np.isinf(Y).any():
        raise InputError("The transformed values are too large for float64. Change their units.")
    counts = (~np.isnan(Y)).sum(axis=0)
    dates = int(np.count_nonzero(~np.isnan(Y).all(axis=1)))
    _require_dates(dates, settings.k or 1, settings.lags)
    mean, spread, used = _units(Y, counts, rounding(X, settings.transform, settings.eps), settings)
    if not used.any():
        raise InputError("Every series is constant or empty, so there are no factors to find.")

    def standardised() -> tuple[Array, Array]:
        sizes = np.ones(used.sum()) if settings.scale else spread[used] / spread[used].max()
        return (Y[:, used] - mean[used]) / spread[used], sizes

    (Z, sizes), k, gaps = standardised(), settings.k, None
    if k is None or not settings.lags:
        Z = Z[~np.isnan(Z).all(axis=1)]
        k, gaps = _count(Z, sizes, settings, meter, notes)
    if settings.k is None and settings.lags:
        k = _lowered(k, (dates - settings.lags - 1) // (settings.lags + 1), "dates", notes)
    k = _lowered(k, min(Z.shape), "series and dates that vary", notes)
    core: Components | Parameters
    if not settings.lags:
        core, certificate = fit_static(Z, sizes, gaps, k, settings, meter)
        return PanelModel(settings, mean, spread, used, core), certificate
    # So few cells would be fitted exactly, and would then dictate the factors on their dates.
    few = used & (counts <= k + 1 + (settings.noise == "ar1"))
    if (used := used & ~few).sum() < k:
        raise InputError(f"Too few series have enough values for {counted(k, 'factor')}.")
    mean[few], spread[few], _ = _units(Y[:, few], counts[few], np.zeros(few.sum()), None)
    core, certificate = fit_dynamic(*standardised(), k, settings, meter, notes)
    return PanelModel(settings, mean, spread, used, core), certificate


def least_dates(k: int, lags: int) -> int:
    """An autoregression needs dates to start from, for its coefficients, and for its shocks."""
    return (k + 1) * lags + k + 1 if lags else 2


def _require_dates(dates: int, k: int, lags: int) -> None:
    if dates < (least := least_dates(k, lags)):
        raise TooFewDates(
            f"{counted(dates, 'date')} with values, where k={k} and lags={lags} need at least "
            f"{least:,}. Use fewer lags or factors."
        )


def _units(
    Y: Array, counts: Array, rounding: Array, settings: Settings | None
) -> tuple[Array, Array, Array]:
    """Each series' centre, its spread about that (divisor T - 1), and whether the fit uses it."""
    with np.errstate(invalid="ignore"):
        unit = np.ldexp(0.5, np.frexp(np.fmax.reduce(np.abs(Y)))[1])  # squares stay in range
        Y, divisors = Y / unit, np.maximum(counts - 1, 1)
        mean = np.nansum(Y, axis=0) / counts
        mean += np.nansum(Y - mean, axis=0) / counts
        spread = np.sqrt(np.nansum((Y - mean) ** 2, axis=0) / divisors)
    used = spread * unit > rounding
    if settings and not settings.center:
        used = used if settings.lags else used | (np.abs(mean) * unit > rounding)
        spread = np.hypot(spread, mean * np.sqrt(counts / divisors))
        mean = np.where(used, 0, mean)
    return mean * unit, np.where(used, spread * unit, 0), used


def _count(
    Z: Array, sizes: Array, settings: Settings, meter: Meter, notes: list[str]
) -> tuple[int, Gaps | None]:
    """The number of factors, and the model of the gaps, which choosing it also needs."""
    options = Options("auto", settings.tol, False, settings.max_passes, settings.seed)
    storage, labels = Dense(Z), Labels()
    if settings.k is not None:
        most = settings.k + _SPARE_FACTORS
        return settings.k, measured(storage, None, labels, options, meter, most)[1]
    gaps = measured(storage, None, labels, options, meter)[1]
    whole = drawn(storage, gaps, labels, meter, settings.seed) if gaps else Z
    columns = measure_columns(Dense(whole * sizes), None, labels, meter)
    choice = rank_of(columns, labels, Meter(meter.listener), settings.seed, settings.center, False)
    return at_least_one(choice, "factor", notes), gaps


def _lowered(k: int, most: int, what: str, notes: list[str]) -> int:
    if k > most:
        notes.append(noted(f"The {what} allow only {counted(most, 'factor')}, not {k}."))
    return min(k, most)
