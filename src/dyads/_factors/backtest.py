"""Scoring a model's forecasts against the last value, and its fills against interpolation."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, summarised
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import taking_notes
from dyads._factors import plots
from dyads._factors.fit import Listener, fitted
from dyads._factors.model import PanelModel
from dyads._factors.outlook import outlook
from dyads._factors.settings import Settings
from dyads._factors.state_space.collapse import previous_dates
from dyads._factors.state_space.parameters import Parameters
from dyads._results.charts import Plot
from dyads._results.result import Result, Summary
from dyads._results.tables import ResultTable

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

    _KIND = "backtest"
    _MODEL = (
        "forecast_error last_value_error fill_error interpolation_error forecast_ratio fill_ratio "
        "step_ratios coverage level forecasts actual"
    )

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

    def _tables(self) -> dict[str, ResultTable]:
        names = ["forecast", "last_value", "fill", "interpolation"]
        errors = np.column_stack([getattr(self, f"{name}_error") for name in names])
        steps, by_step = range(1, len(self.coverage) + 1), np.c_[self.step_ratios, self.coverage]
        return {
            "backtest": ResultTable("series", self.column_names, names, errors),
            "backtest_steps": ResultTable("step", steps, ["ratio", "coverage"], by_step),
        }

    def _summary(self) -> Summary:
        tables, origins = self._tables(), counted(len(self.forecasts), "origin")
        fills = _verdict("Fills", "interpolation", self.fill_error, self.interpolation_error)
        if not len(self.forecasts):
            return [fills, tables["backtest"]]
        errors = self.forecast_error, self.last_value_error
        forecasts = _verdict(f"Forecasts from {origins}", "the last value", *errors)
        return [f"{forecasts} {fills}", tables["backtest"], tables["backtest_steps"]]

    def _plots(self) -> dict[str, Plot]:
        return {"backtest": partial(plots.backtest, self)}


def _verdict(what: str, simple: str, own: Array, other: Array) -> str:
    if np.isnan(ratio := _ratio(own, other)):
        return f"{what}: nothing could be scored."
    winner = "the model wins" if ratio < 1 else f"{simple} wins" if ratio > 1 else "a tie"
    return (
        f"{what}: {winner}. The model's error is {ratio:.2f} times that of {simple} for the median "
        f"series, and smaller for {np.sum(own < other):,} of {np.sum(own + other > 0):,}."
    )


@dataclass
class Trial:
    """Every fit starts afresh, from the cells that it may see."""

    X: Array
    labels: Labels
    settings: Settings
    listener: Listener
    certificates: list[Certificate] = field(default_factory=list)

    def forecasts(self, origins: range, every: int, steps: int, level: float) -> dict[str, Any]:
        """Between fits, the model only takes in the new dates."""
        X, n = self.X, self.X.shape[1]
        mean, lower, upper = bands = np.empty((3, len(origins), steps, n))
        for i, origin in enumerate(origins):
            if i % every == 0:
                model = self._fitted(X[:origin], "the dates before an origin. Use fewer origins")
            assert isinstance(model.core, Parameters)
            bands[:, i] = outlook(model, model.core, X[:origin], steps, level)[0]
        starts, padded = np.array(origins, int), np.vstack([X, np.full((steps, n), np.nan)])
        latest = previous_dates(~np.isnan(X))[starts]
        last = np.take_along_axis(padded, latest, axis=0)[:, None]  # row -1 is empty
        actual = padded[starts[:, None] + np.arange(steps)]
        own, simple = _paired(mean - actual, last - actual)
        errors = [_rms(x.reshape(-1, n)) for x in (own, simple)]
        scored = (lower < upper) & ~np.isnan(own)
        inside = scored & (lower <= actual) & (actual <= upper)
        with np.errstate(invalid="ignore"):
            coverage = inside.sum(axis=(0, 2)) / scored.sum(axis=(0, 2))
        return {
            "forecast_error": errors[0],
            "last_value_error": errors[1],
            "forecast_ratio": _ratio(*errors),
            "step_ratios": np.array(list(map(_ratio, _rms(own), _rms(simple)))),
            "coverage": coverage,
            "forecasts": mean,
            "actual": actual,
        }

    def fills(self, gap: int) -> dict[str, Any]:
        hidden = _hidden(self.X, gap, np.random.default_rng([self.settings.seed, 2]))
        rest = np.where(hidden, np.nan, self.X)
        filled = self._fitted(rest, "the cells that are not hidden").filled(rest)
        misses = np.where(hidden, filled - self.X, np.nan), _interpolated(rest) - self.X
        own, simple = map(_rms, _paired(*misses))
        return {"fill_error": own, "interpolation_error": simple, "fill_ratio": _ratio(own, simple)}

    def certificate(self) -> Certificate:
        worst = max(self.certificates, key=lambda found: np.nan_to_num(found.error, nan=np.inf))
        return summarised(
            worst,
            f"The worst of {counted(len(self.certificates), 'fit')}:",
            status="unfinished" if worst.status == "unfinished" else "converged",
            passes=sum(found.passes for found in self.certificates),
        )

    def _fitted(self, X: Array, what: str) -> PanelModel:
        try:
            with taking_notes():  # those of a trial are dropped
                model, certificate = fitted(X, self.labels, self.settings, self.listener)
        except InputError as error:
            raise InputError(f"No model can be fitted to {what}. The cause: {error}") from None
        self.certificates.append(certificate)
        return model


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
    filled, dates = X.copy(), np.arange(len(X))
    for series in filled.T:
        if (seen := ~np.isnan(series)).any():
            series[~seen] = np.interp(dates[~seen], dates[seen], series[seen])
    return filled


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
