"""Scoring a model's forecasts against the last value, and its fills against interpolation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.progress import Meter
from dyads._base.result import Result
from dyads._base.tables import Table
from dyads._factors.collapse import previous_dates
from dyads._factors.fit import fitted
from dyads._factors.outlook import outlook
from dyads._factors.parameters import Parameters
from dyads._factors.settings import Settings

_HIDDEN = 0.1


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Backtest(Result):
    """How a model does on values that it did not see, beside the simplest methods.

    Errors are root mean squares in each series' own units, and NaN where nothing could be scored.
    The certificate is the worst of those of the fits.

    Attributes
    ----------
    forecast_error, last_value_error : (N,) array
        Over all origins and steps.
    fill_error, interpolation_error : (N,) array
        On the hidden cells. The interpolation is linear.
    forecast_ratio, fill_ratio : float
        The median over the series of the model's error over the simple method's. Above 1, the
        simple method wins.
    step_ratios, coverage : (steps,) array
        For each step ahead: that ratio, and the share of values inside their intervals.
    level : float
        What the coverage should be.
    forecasts, actual : (origins, steps, N) array
        The last origin is the date before the panel's last.
    """

    forecast_error: Array
    last_value_error: Array
    fill_error: Array
    interpolation_error: Array
    forecast_ratio: float
    fill_ratio: float
    step_ratios: Array
    coverage: Array
    level: float
    forecasts: Array
    actual: Array

    def _tables(self) -> dict[str, Table]:
        names = ["forecast", "last_value", "fill", "interpolation"]
        errors = np.column_stack([getattr(self, f"{name}_error") for name in names])
        steps, by_step = range(1, len(self.coverage) + 1), np.c_[self.step_ratios, self.coverage]
        return {
            "backtest": Table("series", self.column_names, names, errors),
            "backtest_steps": Table("step", steps, ["ratio", "coverage"], by_step),
        }

    def _summary(self) -> list[str | Table]:
        tables, origins = self._tables(), counted(len(self.forecasts), "origin")
        fills = _verdict("Fills", "interpolation", self.fill_error, self.interpolation_error)
        if not len(self.forecasts):
            return [fills, tables["backtest"]]
        errors = self.forecast_error, self.last_value_error
        forecasts = _verdict(f"Forecasts from {origins}", "the last value", *errors)
        return [f"{forecasts} {fills}", tables["backtest"], tables["backtest_steps"]]


def _verdict(what: str, simple: str, own: Array, other: Array) -> str:
    if np.isnan(ratio := _ratio(own, other)):
        return f"{what}: nothing could be scored."
    winner = "the model wins" if ratio < 1 else f"{simple} wins" if ratio > 1 else "a tie"
    return (
        f"{what}: {winner}. The model's error is {ratio:.2f} times that of {simple} for the median "
        f"series, and smaller for {np.sum(own < other):,} of {np.sum(own + other > 0):,}."
    )


def scores(
    X: Array,
    settings: Settings,
    steps: int,
    origins: range,
    every: int,
    gap: int,
    level: float,
    meter: Meter,
) -> dict[str, Any]:
    """The fields of a `Backtest`. Every fit starts afresh from the cells that it may see."""
    certificates: list[Certificate] = []
    bands = _rolling(X, settings, steps, origins, every, level, meter, certificates)
    starts, padded = np.array(origins, int), np.vstack([X, np.full((steps, X.shape[1]), np.nan)])
    latest = previous_dates(~np.isnan(X))[starts]
    last = np.take_along_axis(padded, latest, axis=0)[:, None]  # row -1 is empty
    actual = padded[starts[:, None] + np.arange(steps)]
    own, simple = _paired(bands[0] - actual, last - actual)

    hidden = _hidden(X, gap, np.random.default_rng([settings.seed, 2]))
    rest = np.where(hidden, np.nan, X)
    model, certificate = fitted(rest, settings, meter, [])
    fills, lines = _paired(
        np.where(hidden, model.filled(rest) - X, np.nan), _interpolated(rest) - X
    )

    worst = max(
        [*certificates, certificate], key=lambda found: np.nan_to_num(found.error, nan=np.inf)
    )
    errors = [_rms(x.reshape(-1, X.shape[1])) for x in (own, simple, fills, lines)]
    with np.errstate(invalid="ignore"):
        inside = (
            (bands[1] <= actual) & (actual <= bands[2]) & (bands[1] < bands[2]) & ~np.isnan(own)
        )
        coverage = inside.sum(axis=(0, 2)) / ((bands[1] < bands[2]) & ~np.isnan(own)).sum(
            axis=(0, 2)
        )
    return {
        "forecast_error": errors[0],
        "last_value_error": errors[1],
        "fill_error": errors[2],
        "interpolation_error": errors[3],
        "forecast_ratio": _ratio(*errors[:2]),
        "fill_ratio": _ratio(*errors[2:]),
        "step_ratios": np.array(
            [_ratio(*pair) for pair in zip(_rms(own), _rms(simple), strict=True)]
        ),
        "coverage": coverage,
        "forecasts": bands[0],
        "actual": actual,
        "certificate": replace(
            worst,
            status="unfinished" if worst.status == "unfinished" else "converged",
            claim=f"The worst of {counted(len(certificates) + 1, 'fit')}: {worst.claim}",
            passes=meter.passes,
        ),
    }


def _rolling(
    X: Array,
    settings: Settings,
    steps: int,
    origins: range,
    every: int,
    level: float,
    meter: Meter,
    certificates: list[Certificate],
) -> Array:
    """The forecasts and their ends. Between fits, the model only takes in the new dates."""
    bands = np.empty((3, len(origins), steps, X.shape[1]))
    for i, origin in enumerate(origins):
        if i % every == 0:
            try:
                model, certificate = fitted(X[:origin], settings, meter, [])
            except InputError as error:
                raise InputError(
                    f"Use fewer origins: the first has too little before it. {error}"
                ) from None
            certificates.append(certificate)
        assert isinstance(model.core, Parameters)
        bands[:, i] = outlook(model, model.core, X[:origin], steps, level)[0]
    return bands


def _hidden(X: Array, gap: int, random: np.random.Generator) -> Array:
    """Runs of `gap` cells, in about a tenth of each series. Its two ends are kept."""
    seen, blocks = ~np.isnan(X), -(-len(X) // (gap + 1))
    chosen = random.random((blocks, X.shape[1])) < _HIDDEN * (gap + 1) / gap
    dates = np.arange(len(X))[:, None] + random.integers(gap + 1, size=X.shape[1])
    hidden = np.take_along_axis(chosen, dates // (gap + 1) % blocks, axis=0) & (
        dates % (gap + 1) > 0
    )
    before = np.cumsum(seen, axis=0)
    return hidden & seen & (before > 1) & (before < before[-1])


def _interpolated(X: Array) -> Array:
    lines, dates = X.copy(), np.arange(len(X))
    for series in lines.T:
        if (seen := ~np.isnan(series)).any():
            series[~seen] = np.interp(dates[~seen], dates[seen], series[seen])
    return lines


def _paired(own: Array, simple: Array) -> tuple[Array, Array]:
    """Both methods are scored on the same cells."""
    either = np.isnan(own) | np.isnan(simple)
    return np.where(either, np.nan, own), np.where(either, np.nan, simple)


def _rms(errors: Array) -> Array:
    with np.errstate(invalid="ignore"):
        lengths = np.hypot.reduce(np.where(np.isnan(errors), 0, errors), axis=0, initial=0)
        return lengths / np.sqrt((~np.isnan(errors)).sum(axis=0))


def _ratio(own: Array, simple: Array) -> float:
    scored = own + simple > 0
    with np.errstate(divide="ignore"):
        return float(np.median(own[scored] / simple[scored])) if scored.any() else np.nan
