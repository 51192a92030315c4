"""The few ways of drawing that all pictures share. None of them grows with the data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from dyads._base.arrays import Array
from dyads._base.labels import shortened

# The first seven are Okabe and Ito's, which stay distinct with common kinds of colour blindness.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#8bc34a", "#6a3fc4", "#8c6239", "#e4002b"),
)
MAIN, ACCENT, FAINT, INK = COLOURS[0], COLOURS[1], "#b4bac2", "#444b54"
SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", MAIN])
MOST_BARS = 24
INSET = {"loc": "upper right", "edgecolor": "none", "framealpha": 0.95}  # a legend on the plot

_PALE = LinearSegmentedColormap.from_list("pale", ["#dde3ea", "#dde3ea"])
_SAMPLED, _OUTERMOST, _OF_A_GROUP = 3000, 5, 30
_GRID = 120  # cells along each side of the backdrop
_MOST_AS_SHAPES = 400  # more points than this are a picture within a vector figure
_MOST_NAMED, _NAMED_OF_MANY = 60, 6
_LINE = 0.035  # the height of a point's label, as a share of the axes


def text(label: object, most: int = 28) -> str:
    """A user's label, which matplotlib must not typeset as a formula."""
    plain = shortened(label, most)
    return plain.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else plain


def name_of(names: Sequence[Any] | None, place: int, most: int = 28) -> str:
    return text(place if names is None else names[place], most)


def titled(ax: Any, title: str, x: str = "", y: str = "") -> None:
    ax.set_title(title, loc="left", fontweight="bold")
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)


def rule(ax: Any, x: float | None = None, y: float | None = None) -> None:
    """Faint lines behind the data."""
    for draw, place in (ax.axvline, x), (ax.axhline, y):
        if place is not None:
            draw(place, color=FAINT, linewidth=0.8, zorder=0)


def diagonal(ax: Any, values: Array) -> None:
    ends = [values.min(), values.max()]
    ax.plot(ends, ends, color=ACCENT, linewidth=1)


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> Any:
    """Beside the plot, where it hides nothing."""
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    return ax.legend(handles, labels, title=title, frameon=False, fontsize="small", **place)


def curve(ax: Any, x: Array, y: Array, chosen: int | None = None) -> None:
    """Values against a rank or a size, with a mark at the chosen one."""
    ax.plot(x, y, color=MAIN, marker="o" if len(x) <= 60 else None, markersize=4)
    whole_numbers(ax.xaxis)
    if chosen is not None:
        line = ax.axvline(chosen, color=ACCENT, linestyle="--", linewidth=1)
        ax.legend([line], [f"chosen: {chosen:,}"], **INSET)


def whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def log_if_wide(ax: Any, values: Array) -> None:
    """A logarithmic scale where a linear one would press many values against zero."""
    positive = values[np.isfinite(values) & (values > 0)]
    if len(positive) > 2 and np.quantile(positive, 0.25) < positive.max() / 300:
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)


def largest(sizes: Array, most: int = MOST_BARS) -> Array:
    """The places of the largest few, largest first."""
    return np.argsort(-np.nan_to_num(sizes, nan=-np.inf), kind="stable")[:most]


def some(shown: int, total: int, what: str) -> str:
    """A sentence that says so if a picture leaves things out."""
    return f" These are the {shown:,} {what}, of {total:,}." if shown < total else ""


def bars(ax: Any, names: Sequence[str], values: Array, errors: Array | None = None) -> None:
    """Horizontal bars, the first at the top."""
    look = {"color": np.where(values < 0, ACCENT, MAIN), "error_kw": {"ecolor": INK, "lw": 1}}
    drawn = ax.barh(range(len(names)), values, 0.7, xerr=errors, **look)
    if errors is None:
        ax.bar_label(drawn, fmt="%.3g", padding=2, size="x-small", color=INK)
        ax.margins(x=0.18)
    name_rows(ax, names, least=6)
    rule(ax, x=0)


def name_rows(ax: Any, names: Sequence[str], least: int = 1) -> None:
    ax.set_yticks(range(len(names)), names, fontsize="small" if len(names) > 14 else None)
    spare = max(least - len(names), 0) / 2
    ax.set_ylim(len(names) - 0.5 + spare, -0.5 - spare)


def scatter(
    ax: Any,
    x: Array,
    y: Array,
    names: Sequence[Any] | None = None,
    groups: tuple[str, Sequence[Any]] | None = None,
    noun: str = "rows",
    opacity: float = 0.85,
) -> str:
    """Points, coloured by a titled group and named where there is room.

    Of many, a sample is drawn that holds the outermost and some of every group, on a backdrop
    that shows where all of them lie. The sentence that is returned says so, as does the picture.
    """
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    levels, codes = _group_codes(groups[1]) if groups else ([], np.zeros(len(x), int))
    shown = known if len(known) <= _SAMPLED else known[_sample(x[known], y[known], codes[known])]
    many = len(shown) > _MOST_AS_SHAPES
    style = {"s": 7 if many else 22, "alpha": opacity * (0.7 if many else 1), "rasterized": many}
    handles = []
    for code in range(len(levels) or 1):
        rows = shown[codes[shown] == code]
        handles.append(ax.scatter(x[rows], y[rows], color=COLOURS[code], linewidths=0, **style))
    if (rest := shown[codes[shown] < 0]).size:
        handles.append(ax.scatter(x[rest], y[rest], color=FAINT, linewidths=0, zorder=0.5, **style))
    if groups:
        box = legend(ax, handles, [*levels, "other"][: len(handles)], text(groups[0], 18))
        for key in box.legend_handles:
            key.set(alpha=1, sizes=[30], rasterized=False)
    if names is not None and len(shown):
        count = len(shown) if len(shown) <= _MOST_NAMED else _NAMED_OF_MANY
        outer = shown[largest(np.hypot(*(_spread_out(v[shown]) for v in (x, y))), count)]
        annotate(ax, x[outer], y[outer], [text(names[i], 18) for i in outer])
    if len(shown) == len(known):
        return ""
    _backdrop(ax, x[known], y[known])
    ax.set_title(f"{len(shown):,} of {len(known):,}", loc="right", fontsize="small", color=INK)
    return f" The points are a sample. The pale area holds all {len(known):,} {noun}."


def _backdrop(ax: Any, x: Array, y: Array) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    places = ((y - bottom) / (top - bottom), (x - left) / (right - left))
    cells = np.full((_GRID, _GRID), np.nan)
    cells[tuple(np.clip(share * _GRID, 0, _GRID - 1).astype(int) for share in places)] = 1
    look = {"cmap": _PALE, "aspect": "auto", "interpolation": "none", "zorder": -1}
    ax.imshow(cells, origin="lower", extent=(left, right, bottom, top), **look)


def annotate(ax: Any, x: Array, y: Array, labels: Sequence[str], colour: str = INK) -> None:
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
