"""Time series one above the other, with their forecasts."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from dyads._base.arrays import Array
from dyads._report.plots.marks import ACCENT, MAIN, rule, text, whole_numbers
from dyads._results.charts import TimeSeries

_MOST_POINTS = 1200


def time_series(ax: Any, chart: TimeSeries) -> None:
    """Each is stretched to its lane, whose ends the right side gives."""
    times, past, bands = chart.times, chart.past, chart.bands
    names = [text(name, 18) for name in chart.names]
    ends: dict[float, str] = {}
    for lane, values in enumerate(past.T.astype(float)):
        band = np.zeros((3, 0)) if bands is None else bands[..., lane].astype(float)
        known = (every := np.append(values, band))[np.isfinite(every)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        values, band = (0.8 * (x - low) / (high - low or 1) - 0.4 - lane for x in (values, band))
        rows = _outline(values)
        ax.plot(times[rows], values[rows], color=MAIN, linewidth=0.9)
        if band.size:  # from the last value, so that a single step has a width too
            band = np.c_[np.tile(values[-1:], (3, 1)), band]
            later = times[len(times) - band.shape[1] :][rows := _outline(band[0])]
            ax.fill_between(later, *band[1:, rows], color=ACCENT, alpha=0.25, linewidth=0)
            ax.plot(later, band[0, rows], color=ACCENT, linewidth=1.2)
            ax.vlines(later[-1], *band[1:, -1], color=ACCENT, linewidth=0.6)
        if lane:
            rule(ax, y=0.5 - lane)
        digits = next((d for d in range(4, 17) if f"{low:.{d - 1}g}" != f"{high:.{d - 1}g}"), 4)
        ends |= {-0.4 - lane: f"{low:.{digits}g}", 0.4 - lane: f"{high:.{digits}g}"}
    ax.set_yticks(-np.arange(len(names)), names)
    ax.set_ylim(0.5 - len(names), 0.5)
    ax.secondary_yaxis("right").set_ticks(list(ends), ends.values(), size="x-small")
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        whole_numbers(ax.xaxis)


def _outline(values: Array) -> Array:
    """The rows that draw a long line as all would: the lowest and the highest of each run."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    runs, plain = np.array_split(np.arange(len(values)), _MOST_POINTS // 2), np.nan_to_num(values)
    peaks = [run[pick(plain[run])] for run in runs for pick in (np.argmin, np.argmax)]
    return np.unique([0, *peaks, len(values) - 1])
