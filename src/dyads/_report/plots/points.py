"""Points, coloured by group and named where there is room."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from dyads._base.arrays import Array
from dyads._report.plots.marks import ACCENT, COLOURS, FAINT, INK, rule, text
from dyads._results.charts import Points, largest

_PALE = LinearSegmentedColormap.from_list("pale", ["#dde3ea", "#dde3ea"])
_SAMPLED, _OUTERMOST, _OF_A_GROUP = 3000, 5, 30
_GRID = 120  # cells along each side of the backdrop
_MOST_AS_SHAPES = 400  # more points than this are a picture within a vector figure
_MOST_NAMED, _NAMED_OF_MANY = 60, 6
_LINE = 0.035  # the height of a point's label, as a share of the axes


def points(ax: Any, chart: Points) -> str:
    if chart.arrows is not None:
        ax.update_datalim(np.vstack([chart.arrows[0] * [1.7, 1.15], [0, 0]]))  # room for the names
    remark = _scatter(ax, chart, opacity=0.4 if chart.arrows or chart.landmarks else 0.85)
    if chart.arrows is not None:
        tips, names = chart.arrows
        arrow = {"arrowstyle": "->", "color": INK, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0}
        for tip in tips:
            ax.annotate("", tip, (0, 0), arrowprops=arrow)
        _annotate(ax, tips[:, 0], tips[:, 1], [text(name, 18) for name in names], "black")
    if chart.landmarks is not None:
        places, names = chart.landmarks
        ax.plot(*places.T, "D", color="black", markeredgecolor="white", markersize=6)
        _annotate(ax, places[:, 0], places[:, 1], [text(name) for name in names], "black")
    if chart.diagonal:
        ends = [chart.x.min(), chart.x.max()]
        ax.plot(ends, ends, color=ACCENT, linewidth=1)
    rule(ax, *chart.rules)
    return remark


def _scatter(ax: Any, chart: Points, opacity: float) -> str:
    """Of many points, a sample is drawn that holds the outermost and some of every group, on a
    backdrop that shows where all of them lie. The sentence that is returned says so."""
    x, y, names, groups = chart.x, chart.y, chart.names, chart.groups
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    title, cells = groups or ("", None)
    levels, codes = list[str](), np.zeros(len(x), int)
    if not (cells is None or isinstance(cells, np.ndarray)):
        levels, codes = _group_codes(cells)
    shown = known if len(known) <= _SAMPLED else known[_sample(x[known], y[known], codes[known])]
    many = len(shown) > _MOST_AS_SHAPES
    style = {"s": 7 if many else 22, "alpha": opacity * (0.7 if many else 1), "rasterized": many}
    if isinstance(cells, np.ndarray):
        _by_measurement(ax, x[shown], y[shown], cells[shown], title, style)
    else:
        _by_group(ax, x[shown], y[shown], codes[shown], levels, title, style)
    if names is not None and len(shown):
        count = len(shown) if len(shown) <= _MOST_NAMED else _NAMED_OF_MANY
        longest = 28 if chart.noun == "levels" else 18
        outer = shown[largest(np.hypot(*(_spread_out(v[shown]) for v in (x, y))), count)]
        _annotate(ax, x[outer], y[outer], [text(names[i], longest) for i in outer])
    if len(shown) == len(known):
        return ""
    _backdrop(ax, x[known], y[known])
    ax.set_title(f"{len(shown):,} of {len(known):,}", loc="right", fontsize="small", color=INK)
    return f"The points are a sample. The pale area holds all {len(known):,} {chart.noun}."


def _by_group(
    ax: Any, x: Array, y: Array, codes: Array, levels: list[str], title: str, style: dict[str, Any]
) -> None:
    handles = []
    for code in range(len(levels) or 1):
        rows = codes == code
        handles.append(ax.scatter(x[rows], y[rows], color=COLOURS[code], linewidths=0, **style))
    if (rest := codes < 0).any():
        handles.append(ax.scatter(x[rest], y[rest], color=FAINT, linewidths=0, zorder=0.5, **style))
    if levels:
        labels, title = [*levels, "other"][: len(handles)], text(title, 18)
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # where it hides nothing
        box = ax.legend(handles, labels, title=title, frameon=False, fontsize="small", **beside)
        for key in box.legend_handles:
            key.set(alpha=1, sizes=[30], rasterized=False)


def _by_measurement(
    ax: Any, x: Array, y: Array, values: Array, title: str, style: dict[str, Any]
) -> None:
    """On a continuous scale. A row with no value is grey."""
    known = np.isfinite(values)
    dots = ax.scatter(x[known], y[known], c=values[known], cmap="viridis", linewidths=0, **style)
    if not known.all():
        ax.scatter(x[~known], y[~known], color=FAINT, linewidths=0, zorder=0.5, **style)
    bar = ax.figure.colorbar(dots, ax=ax, label=text(title), shrink=0.8)
    bar.solids.set_alpha(1)
    bar.outline.set_visible(False)


def _backdrop(ax: Any, x: Array, y: Array) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    places = ((y - bottom) / (top - bottom), (x - left) / (right - left))
    cells = np.full((_GRID, _GRID), np.nan)
    cells[tuple(np.clip(share * _GRID, 0, _GRID - 1).astype(int) for share in places)] = 1
    look = {"cmap": _PALE, "aspect": "auto", "interpolation": "none", "zorder": -1}
    ax.imshow(cells, origin="lower", extent=(left, right, bottom, top), **look)


def _annotate(ax: Any, x: Array, y: Array, labels: Sequence[str], colour: str = INK) -> None:
    """Each label on a free side of its point, outwards if it can be. With none it is left out."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float, float]] = []  # middles and half widths, as shares of the axes
    for point, label in zip(zip(x, y, strict=True), labels, strict=True):
        across, up = (point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)
        half, out, away = (
            0.008 * (len(label) + 1),
            np.copysign(1, across - 0.5),
            np.copysign(1, up - 0.5),
        )
        for side, level in (out, away), (out, -away), (-out, away), (-out, -away):
            u, v = across + side * half, up + level * _LINE / 2
            inside = half - 0.02 < u < 1.02 - half and 0 < v < 1
            if inside and all(abs(v - b) > _LINE or abs(u - a) > half + h for a, b, h in taken):
                taken.append((u, v, half))
                look = {
                    "ha": "left" if side > 0 else "right",
                    "va": "bottom" if level > 0 else "top",
                }
                look |= {"textcoords": "offset points", "color": colour, "size": "x-small"}
                ax.annotate(label, point, (3 * side, level), **look).set_in_layout(False)
                break


def _spread_out(values: Array) -> Array:
    """Distances from the median, of which the largest is 1."""
    away = values - np.median(values)
    return away / (np.abs(away).max() or 1)


def _group_codes(cells: Sequence[Any]) -> tuple[list[str], Array]:
    """The commonest labels, in order, and each row's place among them, or -1."""
    labels = list(map(str, cells))
    common = [label for label, _ in Counter(labels).most_common(len(COLOURS))]
    places = {label: code for code, label in enumerate(sorted(common, key=_natural))}
    codes = np.fromiter((places.get(label, -1) for label in labels), int, len(labels))
    return [text(label or "(blank)", 18) for label in places], codes


def _natural(label: str) -> str:
    """A key that puts "group 2" before "group 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label)


def _sample(x: Array, y: Array, codes: Array) -> Array:
    order = np.random.default_rng(0).permutation(len(x))
    parts, shuffled = [order[:_SAMPLED]], codes[order]
    parts += [order[shuffled == code][:_OF_A_GROUP] for code in range(codes.max() + 1)]
    for values in x, -x, y, -y:
        parts.append(np.argpartition(values, _OUTERMOST)[:_OUTERMOST])
    return np.unique(np.concatenate(parts))
