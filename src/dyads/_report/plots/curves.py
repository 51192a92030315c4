"""Curves against a rank or a size, and sorted ratios."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._report.plots.marks import ACCENT, COLOURS, FAINT, MAIN, rule, whole_numbers
from dyads._results.charts import Curve, Ratios

_MOST_DOTS = 60


def curve(ax: Any, chart: Curve) -> None:
    x, y = chart.x, chart.y
    ax.plot(x, y, color=MAIN, marker="o" if len(x) <= _MOST_DOTS else None, markersize=4)
    whole_numbers(ax.xaxis)
    if chart.chosen is not None:
        lines = [ax.axvline(chart.chosen, color=ACCENT, linestyle="--", linewidth=1)]
        for place, at in enumerate(chart.marks.values()):
            look = {"color": COLOURS[2 + place], "transform": ax.get_xaxis_transform()}
            lines += ax.plot([at], [0.55 - 0.05 * place], "v", **look)
        labels = [f"{name}: {at:,}" for name, at in {"chosen": chart.chosen, **chart.marks}.items()]
        ax.legend(lines, labels, loc="upper right", edgecolor="none", framealpha=0.95)
    if chart.hollow is not None and chart.hollow.any():
        ax.plot(x[chart.hollow], y[chart.hollow], "o", color=MAIN, mfc="white")
    if chart.level is not None:
        ax.plot(chart.level[:2], [chart.level[2]] * 2, color=FAINT, linewidth=3)
    if chart.scale == "log if wide" and _is_wide(y):
        ax.set_yscale("log")
    elif chart.scale != "free":
        ax.set_ylim(bottom=0)


def _is_wide(values: Array) -> bool:
    """Whether a linear scale would press many values against zero."""
    positive = values[np.isfinite(values) & (values > 0)]
    return len(positive) > 2 and bool(np.quantile(positive, 0.25) < positive.max() / 300)


def ratios(ax: Any, chart: Ratios) -> None:
    for (label, values), colour in zip(chart.ratios.items(), COLOURS, strict=False):
        if count := len(values):
            places, form = (
                100 * (np.arange(count) + 0.5) / count,
                "o-" if count <= _MOST_DOTS else "-",
            )
            ax.plot(places, np.sort(values), form, c=colour, label=label, ms=4)
    ax.set_yscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    if ax.lines:
        ax.legend(frameon=False)
    rule(ax, y=1)
