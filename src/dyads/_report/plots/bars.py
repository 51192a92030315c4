"""Horizontal bars and tiles, with a name for each row."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._report.plots.marks import ACCENT, INK, MAIN, rule, text, whole_numbers
from dyads._results.charts import BarGrid, Bars, Names, SignGrid

_LEAST_ROWS = 6  # fewer get blank room, so that they are not drawn fat


def bars(ax: Any, chart: Bars) -> None:
    look = {"color": _by_sign(chart.values), "error_kw": {"ecolor": INK, "lw": 1}}
    drawn = ax.barh(range(len(chart.names)), chart.values, 0.7, xerr=chart.errors, **look)
    if chart.errors is None:
        ax.bar_label(drawn, fmt="%.3g", padding=2, size="x-small", color=INK)
        ax.margins(x=0.18)
    _name_rows(ax, chart.names)
    rule(ax, x=0)


def bar_grid(ax: Any, chart: BarGrid) -> None:
    for place, column in enumerate(chart.values.T):
        ax.barh(range(len(column)), 0.46 * column, 0.7, place, color=_by_sign(column))
        rule(ax, x=place)
    ax.set_xticks(range(len(chart.headings)), chart.headings, fontsize="small")
    ax.set_xlim(-0.5, len(chart.headings) - 0.5)
    _name_rows(ax, chart.names)


def sign_grid(ax: Any, chart: SignGrid) -> None:
    for place, column in enumerate(chart.signs.T, chart.first):
        rows = np.flatnonzero(column)
        ax.barh(rows, 0.86, 0.8, place - 0.43, color=_by_sign(column[rows]))
    _name_rows(ax, chart.names)
    whole_numbers(ax.xaxis)
    ax.set_xlim(chart.first - 0.5, chart.first + chart.signs.shape[1] - 0.5)


def _by_sign(values: Array) -> Array:
    return np.where(values < 0, ACCENT, MAIN)


def _name_rows(ax: Any, names: Names) -> None:
    count, spare = len(names), max(_LEAST_ROWS - len(names), 0) / 2
    ax.set_yticks(range(count), list(map(text, names)), fontsize="small" if count > 14 else None)
    ax.set_ylim(count - 0.5 + spare, -0.5 - spare)
