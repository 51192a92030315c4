"""Pictures of a factor model, its forecasts and its backtest, and of the choice of rank."""

import datetime
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import position_of
from dyads._base.tables import numbered
from dyads._factors import dates
from dyads._factors.backtest import Backtest
from dyads._factors.forecast import Forecast
from dyads._factors.result import FactorResult
from dyads._rank.result import RankChoice
from dyads._report import marks
from dyads._report.components import Sides, loading_grid
from dyads._report.gaps import draw_pattern

_MOST_LANES, _MOST_POINTS, _USUAL_STEPS = 5, 1200, 12


def factors(ax: Any, fit: FactorResult, *, steps: int | None = None) -> str:
    ahead = _forecast(fit, steps) if fit.lags or steps is not None else None
    shown, bands = slice(_MOST_LANES), None
    if ahead is not None:
        bands = np.stack([ahead.factor_mean, ahead.factor_lower, ahead.factor_upper])[..., shown]
    names = numbered("F", fit.k)[shown]
    times = _times(fit.row_names, len(fit.factors), ahead)
    _lanes(ax, times, names, fit.factors[:, shown], bands)
    marks.titled(ax, "Factors")
    caption = f"Each factor, on a scale of its own.{_about_bands(ahead)}"
    return caption + marks.some(len(names), fit.k, "strongest")


def forecast(
    ax: Any, result: FactorResult | Forecast, *, series: Any = None, steps: int | None = None
) -> str:
    """A few series in their own units, with enough of their past to judge the forecast by."""
    if isinstance(result, Forecast):
        if steps is not None:
            raise InputError("This forecast has its steps already. Leave steps out.")
        ahead, past, usual = result, result.mean[:0], np.arange(result.mean.shape[1])
        times = _times((), 0, ahead)
    else:
        ahead, usual = _forecast(result, steps), marks.largest(result.r2)
        recent = slice(-max(5 * len(ahead.mean), 40), None)
        past, times = result.observed[recent], _times(result.row_names, len(result.factors), ahead)
        times = times[-len(past) - len(ahead.mean) :]
    shown = usual[: _MOST_LANES - 1] if series is None else _places(series, result, past.shape[1])
    names = [marks.name_of(result.column_names, j, 18) for j in shown]
    bands = np.stack([ahead.mean, ahead.lower, ahead.upper])
    _lanes(ax, times, names, past[:, shown], bands[..., shown])
    marks.titled(ax, "Forecast")
    which = "series that the factors explain best" if len(past) else "first series"
    left_out = marks.some(len(shown), past.shape[1], which) if series is None else ""
    return f"Each series, in its own units.{_about_bands(ahead)}{left_out}"


def loadings(ax: Any, fit: FactorResult, *, components: Any = None) -> str:
    sides = Sides(fit.factors, fit.loadings, numbered("F", fit.k))
    return loading_grid(ax, sides, fit.column_names, components)


def shares(ax: Any, fit: FactorResult) -> str:
    marks.curve(ax, np.arange(1, fit.k + 1), 100 * fit.variance_ratio)
    ax.set_ylim(bottom=0)
    marks.titled(ax, "Spectrum", "factor", "% of the variance")
    return "Each factor's share of the variance."


def explained(ax: Any, fit: FactorResult) -> str:
    order = marks.largest(fit.r2, int(np.isfinite(fit.r2).sum()))
    half = marks.MOST_BARS // 2
    shown = order if len(order) <= marks.MOST_BARS else np.r_[order[:half], order[-half:]]
    marks.bars(ax, [marks.name_of(fit.column_names, j) for j in shown], 100 * fit.r2[shown])
    marks.titled(ax, "Share explained", "% of the series' variance")
    caption = "How much of each series the factors explain."
    return caption + marks.some(len(shown), len(order), "best and worst explained")


def pattern(ax: Any, fit: FactorResult) -> str:
    (rows, columns), names = np.nonzero(~np.isnan(fit.observed)), fit.row_names
    shown = names and [dates.shown(name) for name in names]
    return draw_pattern(ax, rows, columns, fit.observed.shape, shown, fit.column_names)


def backtest(ax: Any, result: FactorResult | Backtest) -> str:
    scored: Any = result if isinstance(result, Backtest) else result.shown_backtest
    pairs = {
        "forecast over last value": (scored.forecast_error, scored.last_value_error),
        "fill over interpolation": (scored.fill_error, scored.interpolation_error),
    }
    for (label, (own, simple)), colour in zip(pairs.items(), marks.COLOURS, strict=False):
        if len(ratios := np.sort(own[own * simple > 0] / simple[own * simple > 0])):
            places = 100 * (np.arange(len(ratios)) + 0.5) / len(ratios)
            ax.plot(places, ratios, "o-" if len(ratios) <= 60 else "-", c=colour, label=label, ms=4)
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    if ax.lines:
        ax.legend(frameon=False)
    marks.rule(ax, y=1)
    marks.titled(ax, "Backtest", "% of the series", "the model's error over the simple method's")
    return "The model wins for the series below the grey line, and the simple method above it."


def rank_spectrum(ax: Any, choice: RankChoice) -> str:
    values = 100 * choice.variance_ratio
    marks.curve(ax, np.arange(1, len(values) + 1), values)
    marks.log_if_wide(ax, values)
    lines = [ax.axvline(choice.k, color=marks.ACCENT, linestyle="--", linewidth=1)]
    for place, k in enumerate(choice.by_rule.values()):
        look = {"color": marks.COLOURS[2 + place], "transform": ax.get_xaxis_transform()}
        lines += ax.plot([k], [0.55 - 0.05 * place], "v", **look)
    answers = {"chosen": choice.k, **choice.by_rule}
    ax.legend(lines, [f"{rule}: {k}" for rule, k in answers.items()], **marks.INSET)
    marks.titled(ax, "Spectrum", "component", "% of the variance")
    return "Each component's share of the variance. A triangle marks each rule's answer."


def rank_error(ax: Any, choice: RankChoice) -> str:
    marks.curve(ax, np.arange(len(choice.held_out_error)), choice.held_out_error, choice.k)
    marks.titled(ax, "Error against rank", "rank", "relative error on held-out cells")
    return "The error rises again once the factors begin to fit noise."


def _forecast(fit: FactorResult, steps: int | None) -> Forecast:
    if steps is None and fit.shown_forecast is not None:
        return fit.shown_forecast
    return fit.forecast(_USUAL_STEPS if steps is None else steps)


def _about_bands(ahead: Forecast | None) -> str:
    if ahead is None:
        return ""
    return f" Orange is the forecast of {len(ahead.mean):,} steps, with its {ahead.level:.0%} band."


def _places(series: Any, result: Any, count: int) -> list[int]:
    """Names, or positions where they are not names."""
    names, places = result.column_names or (), []
    for given in series if isinstance(series, list | np.ndarray | range) else [series]:
        position = isinstance(given, Integral) and given not in names and 0 <= int(given) < count
        places.append(int(given) if position else position_of(given, names or range(count)))
    if not places:
        raise InputError("series must name at least one series.")
    return places


def _times(names: Sequence[Any] | None, count: int, ahead: Forecast | None) -> Array:
    """The places along the axis of `count` rows, and then of the forecast's."""
    later = ahead.dates if ahead else ()
    moments = dates.moments([*names, *later]) if names is not None else None
    if moments is None or moments != sorted(moments):
        return np.arange(count + len(later))
    if isinstance(moments[0], datetime.datetime):
        return np.array([when.replace(tzinfo=None) for when in moments], "M8[us]")
    return np.array(moments)


def _lanes(ax: Any, times: Array, names: Sequence[str], past: Array, bands: Array | None) -> None:
    """Series one above the other, each stretched to its lane, whose ends the right side gives."""
    ends: dict[float, str] = {}
    for lane, values in enumerate(past.T.astype(float)):
        band = np.zeros((3, 0)) if bands is None else bands[..., lane].astype(float)
        known = (every := np.append(values, band))[np.isfinite(every)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        values, band = (0.8 * (x - low) / (high - low or 1) - 0.4 - lane for x in (values, band))
        rows = _outline(values)
        ax.plot(times[rows], values[rows], color=marks.MAIN, linewidth=0.9)
        if band.size:  # from the last value, so that a single step has a width too
            band = np.c_[np.tile(values[-1:], (3, 1)), band]
            later = times[len(times) - band.shape[1] :][rows := _outline(band[0])]
            ax.fill_between(later, *band[1:, rows], color=marks.ACCENT, alpha=0.25, linewidth=0)
            ax.plot(later, band[0, rows], color=marks.ACCENT, linewidth=1.2)
            ax.vlines(later[-1], *band[1:, -1], color=marks.ACCENT, linewidth=0.6)
        if lane:
            marks.rule(ax, y=0.5 - lane)
        digits = next((d for d in range(4, 17) if f"{low:.{d - 1}g}" != f"{high:.{d - 1}g}"), 4)
        ends |= {-0.4 - lane: f"{low:.{digits}g}", 0.4 - lane: f"{high:.{digits}g}"}
    ax.set_yticks(-np.arange(len(names)), names)
    ax.set_ylim(0.5 - len(names), 0.5)
    ax.secondary_yaxis("right").set_ticks(list(ends), ends.values(), size="x-small")
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        marks.whole_numbers(ax.xaxis)


def _outline(values: Array) -> Array:
    """The rows that draw a long line as all would: the lowest and the highest of each run."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    runs, plain = np.array_split(np.arange(len(values)), _MOST_POINTS // 2), np.nan_to_num(values)
    peaks = [run[pick(plain[run])] for run in runs for pick in (np.argmin, np.argmax)]
    return np.unique([0, *peaks, len(values) - 1])
