"""The kinds of chart, each with what draws it."""

from collections.abc import Callable
from typing import Any

from dyads._report.plots import bars, curves, gaps, points, series
from dyads._report.plots.marks import untypeset
from dyads._results import charts

# A drawing returns a sentence for the caption, if it leaves something out or sums it up.
_DRAWINGS: dict[type, Callable[[Any, Any], str | None]] = {
    charts.Curve: curves.curve,
    charts.Ratios: curves.ratios,
    charts.Points: points.points,
    charts.Bars: bars.bars,
    charts.BarGrid: bars.bar_grid,
    charts.SignGrid: bars.sign_grid,
    charts.GapPattern: gaps.pattern,
    charts.TimeSeries: series.time_series,
}


def draw(ax: Any, chart: charts.Chart) -> str:
    """Returns the whole caption."""
    ax.set_title(chart.title, loc="left", fontweight="bold")
    ax.set(xlabel=untypeset(chart.x_label), ylabel=untypeset(chart.y_label))
    ax.spines[["top", "right"]].set_visible(False)
    return " ".join(filter(None, [chart.caption, _DRAWINGS[type(chart)](ax, chart)]))
