"""Scoring a model's forecasts and fills against the best of the simple methods."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
from dyads._factors.grid import Grid
from dyads._factors.model import PanelModel
from dyads._factors.outlook import Outlook
from dyads._factors.settings import Settings
from dyads._factors.simple_methods import (
    INTERPOLATION,
    LAST_VALUE,
    SPOKEN,
    simple_fills,
    simple_forecasts,
)
from dyads._factors.transforms import outside_domain
from dyads._results.charts import Plot
from dyads._results.result import Result, Summary
from dyads._results.tables import ResultTable

_HIDDEN = 0.1
_TIE = 1.03  # a ratio of errors that chance alone often gives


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
    simple_errors : mapping
        Those of each simple method: "last_value", "mean", "drift", "ar1" and "last_season" for the
        forecasts, and "interpolation" and "mean_fill" for the fills.
    forecast_method, fill_method : str
        The simple methods that did best.
    forecast_ratio, fill_ratio : float
        The median over the series of the model's error over that method's. Above 1, the simple
        method wins.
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
        "step_ratios coverage level forecasts actual simple_errors forecast_method fill_method"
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
    simple_errors: Mapping[str, Array] = field(default_factory=dict)
    forecast_method: str = LAST_VALUE
    fill_method: str = INTERPOLATION

    def _errors(self) -> dict[str, Array]:
        own = ["forecast", LAST_VALUE, "fill", INTERPOLATION]
        return {name: getattr(self, f"{name}_error") for name in own} | dict(self.simple_errors)

    def _by_series(self, names: list[str]) -> ResultTable:
        errors = np.column_stack([self._errors()[name] for name in names])
        return ResultTable("series", self.column_names, names, errors)

    def _contests(self) -> list[tuple[str, Array, Array]]:
        """For the forecasts and the fills: the simple method in words, and the two errors."""
        errors, pairs = self._errors(), {"forecast": self.forecast_method, "fill": self.fill_method}
        return [(SPOKEN[method], errors[own], errors[method]) for own, method in pairs.items()]

    def _tables(self) -> dict[str, ResultTable]:
        steps, by_step = range(1, len(self.coverage) + 1), np.c_[self.step_ratios, self.coverage]
        return {
            "backtest": self._by_series(list(self._errors())),
            "backtest_steps": ResultTable("step", steps, ["ratio", "coverage"], by_step),
        }

    def _summary(self) -> Summary:
        (ahead, within), origins = self._contests(), counted(len(self.forecasts), "origin")
        fills, names = _verdict("Fills", *within), ["fill", self.fill_method]
        if not len(self.forecasts):
            return [fills, self._by_series(names)]
        forecasts = _verdict(f"Forecasts from {origins}", *ahead)
        errors = self._by_series(["forecast", self.forecast_method, *names])
        return [f"{forecasts} {fills}", errors, self._tables()["backtest_steps"]]

    def _plots(self) -> dict[str, Plot]:
        return {"backtest": partial(plots.backtest, self)}


def _verdict(what: str, simple: str, own: Array, other: Array) -> str:
    if np.isnan(ratio := _ratio(own, other)):
        return f"{what}: nothing could be scored."
    winner = "the model wins" if ratio < 1 / _TIE else f"{simple} wins" if ratio > _TIE else "a tie"
    return (
        f"{what}: {winner}. The best simple method is {simple}. The model has {ratio:.2f} times "
        f"its error for the median series, and less for {np.sum(own < other):,} of "
        f"{np.sum(own + other > 0):,}."
    )


@dataclass
class Trial:
    """Every fit starts afresh, from the cells that it may see."""

    grid: Grid
    labels: Labels
    settings: Settings
    listener: Listener
    certificates: list[Certificate] = field(default_factory=list)
    simple_errors: dict[str, Array] = field(default_factory=dict)

    def forecasts(
        self, origins: range, every: int, steps: int, level: float, season: int
    ) -> dict[str, Any]:
        """Between fits, the model only takes in the new dates."""
        grid, n = replace(self.grid, shifts=0 * self.grid.shifts), len(self.grid.shifts)
        periods, model = np.array(self.settings.frequencies.periods), None
        mean, lower, upper = bands = np.empty((3, len(origins), steps, n))
        simple = {LAST_VALUE: np.empty(mean.shape)}
        for i, origin in enumerate(origins):
            known = grid.until(origin)
            if (
                not (model and i % every)
                or outside_domain(known.values, model.preparation.names).any()
            ):
                model = self._fitted(known, "the dates before an origin. Use fewer origins")
            bands[:, i] = Outlook(model, known).series(origin + np.arange(steps), level)
            for name, x in simple_forecasts(known.values, steps, periods, season).items():
                simple.setdefault(name, np.empty(mean.shape))[i] = x
        places = np.array(origins, int)[:, None] + np.arange(steps)
        actual = grid.until(len(grid.ticks) + steps).values[places]
        own, best, method = self._compared(mean, simple, actual)
        scored = (lower < upper) & ~np.isnan(own)
        inside = scored & (lower <= actual) & (actual <= upper)
        with np.errstate(invalid="ignore"):
            coverage = inside.sum(axis=(0, 2)) / scored.sum(axis=(0, 2))
        return {
            "forecast_error": (error := _rms(own.reshape(-1, n))),
            "last_value_error": self.simple_errors[LAST_VALUE],
            "forecast_method": method,
            "forecast_ratio": _ratio(error, self.simple_errors[method]),
            "step_ratios": np.array(list(map(_ratio, _rms(own), _rms(best)))),
            "coverage": coverage,
            "forecasts": mean,
            "actual": actual,
        }

    def fills(self, gap: int) -> dict[str, Any]:
        X = self.grid.values
        hidden = _hidden(X, gap, np.random.default_rng([self.settings.seed, 2]))
        rest = replace(self.grid, values=np.where(hidden, np.nan, X))
        filled = self._fitted(rest, "the cells that are not hidden").filled(rest, len(X))
        own, _, method = self._compared(
            filled, simple_fills(rest.values), np.where(hidden, X, np.nan)
        )
        return {
            "fill_error": (error := _rms(own)),
            "interpolation_error": self.simple_errors[INTERPOLATION],
            "fill_method": method,
            "fill_ratio": _ratio(error, self.simple_errors[method]),
            "simple_errors": self.simple_errors,
        }

    def _compared(
        self, own: Array, simple: dict[str, Array], actual: Array
    ) -> tuple[Array, Array, str]:
        """The misses of the model and of the best simple method, on the same cells, and which."""
        actual, n = np.where(np.isnan(own + sum(simple.values())), np.nan, actual), own.shape[-1]
        errors = {name: _rms((x - actual).reshape(-1, n)) for name, x in simple.items()}
        error = _rms((own - actual).reshape(-1, n))
        method = max(errors, key=lambda name: np.nan_to_num(_ratio(error, errors[name])))
        self.simple_errors |= errors
        return own - actual, simple[method] - actual, method

    def certificate(self) -> Certificate:
        worst = max(self.certificates, key=lambda found: np.nan_to_num(found.error, nan=np.inf))
        return summarised(
            worst,
            f"The worst of {counted(len(self.certificates), 'fit')}:",
            status="unfinished" if worst.status == "unfinished" else "converged",
            passes=sum(found.passes for found in self.certificates),
        )

    def _fitted(self, grid: Grid, what: str) -> PanelModel:
        try:
            with taking_notes():  # those of a trial are dropped
                model, certificate = fitted(grid, self.labels, self.settings, self.listener)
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


def _rms(errors: Array) -> Array:
    with np.errstate(invalid="ignore"):
        lengths = np.hypot.reduce(np.where(np.isnan(errors), 0, errors), axis=0, initial=0)
        return lengths / np.sqrt((~np.isnan(errors)).sum(axis=0))


def _ratio(own: Array, simple: Array) -> float:
    scored = own + simple > 0
    with np.errstate(divide="ignore"):
        return float(np.median(own[scored] / simple[scored])) if scored.any() else np.nan
