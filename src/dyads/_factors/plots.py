"""What a factor model, its forecast and its backtest draw."""

import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data import dates
from dyads._data.moments import moments_of
from dyads._data.names import Lookup
from dyads._results.charts import (
    MOST_BARS,
    Bars,
    Curve,
    GapPattern,
    Names,
    Ratios,
    TimeSeries,
    largest,
    largest_bars,
    names_at,
    some,
)

if TYPE_CHECKING:
    from dyads._factors.backtest import Backtest
    from dyads._factors.forecast import Forecast
    from dyads._factors.nowcast import News, Nowcast
    from dyads._factors.result import FactorResult

_MOST_FACTORS, _MOST_SERIES, _USUAL_STEPS = 5, 4, 12


def factors(fit: "FactorResult", *, steps: int | None = None) -> TimeSeries:
    ahead = _ahead(fit, steps) if fit.lags or steps is not None else None
    shown, bands = slice(_MOST_FACTORS), None
    if ahead is not None:
        bands = np.stack([ahead.factor_mean, ahead.factor_lower, ahead.factor_upper])[..., shown]
    names = fit.factor_names[shown]
    return TimeSeries(
        title="Factors",
        caption=f"Each factor, on a scale of its own.{_about_bands(ahead)}"
        + some(len(names), fit.k, "strongest"),
        names=names,
        times=_times(fit.row_names, len(fit.factors), ahead),
        past=fit.factors[:, shown],
        bands=bands,
    )


def forecast(fit: "FactorResult", *, series: Any = None, steps: int | None = None) -> TimeSeries:
    """With enough of the series' past to judge the forecast by."""
    ahead = _ahead(fit, steps)
    past = fit.observed[-max(5 * len(ahead.mean), 40) :]
    times = _times(fit.row_names, len(fit.factors), ahead)[-len(past) - len(ahead.mean) :]
    usual = largest(fit.r2, _MOST_SERIES), "series that the factors explain best"
    return _series(ahead, times, past, series, *usual)


def forecast_alone(
    ahead: "Forecast", *, series: Any = None, steps: int | None = None
) -> TimeSeries:
    if steps is not None:
        raise InputError("This forecast has its steps already. Leave steps out.")
    usual = np.arange(ahead.mean.shape[1])[:_MOST_SERIES], "first series"
    return _series(ahead, _times((), 0, ahead), ahead.mean[:0], series, *usual)


def _series(
    ahead: "Forecast", times: Array, past: Array, series: Any, usual: Array, which: str
) -> TimeSeries:
    count, caption = past.shape[1], f"Each series, in its own units.{_about_bands(ahead)}"
    if series is None:
        shown, caption = usual.tolist(), caption + some(len(usual), count, which)
    else:
        given = series if isinstance(series, list | np.ndarray | range) else [series]
        shown = list(map(Lookup(ahead.column_names or range(count)).position_or_index, given))
    if not shown:
        raise InputError("series must name at least one series.")
    return TimeSeries(
        title="Forecast",
        caption=caption,
        names=names_at(ahead.column_names, shown),
        times=times,
        past=past[:, shown],
        bands=np.stack([ahead.mean, ahead.lower, ahead.upper])[..., shown],
    )


def nowcast(found: "Nowcast") -> TimeSeries:
    names = (*(found.row_names or ()), found.date)
    return TimeSeries(
        title="Nowcast",
        caption=f"The last values, and in orange the nowcast with its {found.level:.0%} interval.",
        names=[found.series],
        times=_times(names, len(names), None),
        past=found.earlier[:, None],
        bands=np.reshape([found.mean, found.lower, found.upper], (3, 1, 1)),
    )


def news(found: "News") -> Bars:
    cells = zip(found.released, found.row_names or (), strict=True)
    return largest_bars(
        ["revisions", *(f"{series}, {dates.shown(date)}" for series, date in cells)],
        np.r_[found.revisions, found.impacts],
        title="News",
        x_label=f"change in the nowcast ({found.transform})",
        caption=f"What moved the nowcast of {found.series} at {dates.shown(found.date)}.",
    )


def spectrum(fit: "FactorResult") -> Curve:
    return Curve(
        title="Spectrum",
        x_label="factor",
        y_label="% of the variance",
        caption="Each factor's share of the variance.",
        x=np.arange(1, fit.k + 1),
        y=100 * fit.variance_ratio,
        scale="from zero",
    )


def explained(fit: "FactorResult") -> Bars:
    order, half = largest(fit.r2, int(np.isfinite(fit.r2).sum())), MOST_BARS // 2
    shown = order if len(order) <= MOST_BARS else np.r_[order[:half], order[-half:]]
    return Bars(
        title="Share explained",
        x_label="% of the series' variance",
        caption="How much of each series the factors explain."
        + some(len(shown), len(order), "best and worst explained"),
        names=names_at(fit.column_names, shown),
        values=100 * fit.r2[shown],
    )


def gaps(fit: "FactorResult") -> GapPattern:
    return GapPattern(
        shape=fit.observed.shape,
        cells=np.nonzero(~np.isnan(fit.observed)),
        row_names=fit.row_names and [dates.shown(name) for name in fit.row_names],
        column_names=fit.column_names,
    )


def backtest(scored: "Backtest") -> Ratios:
    contests = zip(("forecast", "fill"), scored._contests(), strict=True)
    pairs = {f"{what} over {method}": errors for what, (method, *errors) in contests}
    return Ratios(
        title="Backtest",
        x_label="% of the series",
        y_label="the model's error over the simple method's",
        caption="The model wins for series below the grey line, and the simple method above it.",
        ratios={
            label: own[own * simple > 0] / simple[own * simple > 0]
            for label, (own, simple) in pairs.items()
        },
    )


def _ahead(fit: "FactorResult", steps: int | None) -> Any:
    """By default the forecast that came with the model."""
    if steps is None and "forecast" in fit.companions:
        return fit.companions["forecast"]
    return fit.forecast(_USUAL_STEPS if steps is None else steps)


def _about_bands(ahead: "Forecast | None") -> str:
    if ahead is None:
        return ""
    return f" Orange is the forecast of {len(ahead.mean):,} steps, with its {ahead.level:.0%} band."


def _times(names: Names | None, count: int, ahead: "Forecast | None") -> Array:
    """The places along the axis of `count` rows, and then of the forecast's."""
    later = ahead.dates if ahead else ()
    found = moments_of([*names, *later]) if names is not None else None
    if found is None or (moments := found.values) != sorted(moments):
        return np.arange(count + len(later))
    if isinstance(moments[0], datetime.datetime):
        return np.array([when.replace(tzinfo=None) for when in moments], "M8[us]")
    return np.array(moments)
