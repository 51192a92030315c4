"""What a result asks to have drawn, as plain data. `_report.plots` draws it.

Names and labels are given as they are. The drawing shortens and escapes them, and samples what
has too many points.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from dyads._base.arrays import Array

MOST_BARS = 24

Names = Sequence[Any]
Groups = tuple[str, Sequence[Any] | Array]  # a title, and a label or a measurement for each point


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    title: str
    x_label: str = ""
    y_label: str = ""
    caption: str = ""


Plot = Callable[..., Chart]  # its keyword-only parameters are the options of `dyads.plot`


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve(Chart):
    """Values against a rank or a size."""

    x: Array
    y: Array
    scale: Literal["free", "from zero", "log if wide"] = "free"
    chosen: int | None = None  # the x that gets a line
    marks: Mapping[str, int] = field(default_factory=dict)  # other x, named in the legend
    hollow: Array | None = None  # which points
    level: tuple[float, float, float] | None = None  # a grey line: from x, to x, at y


@dataclass(frozen=True, kw_only=True, eq=False)
class Points(Chart):
    x: Array
    y: Array
    names: Names | None = None
    groups: Groups | None = None
    noun: str = "rows"  # what the points stand for
    rules: tuple[float | None, float | None] = (None, None)  # faint lines at this x and this y
    diagonal: bool = False
    arrows: tuple[Array, Names] | None = None  # from the origin: their tips and their names
    landmarks: tuple[Array, Names] | None = None  # places among the points, and their names


@dataclass(frozen=True, kw_only=True, eq=False)
class Bars(Chart):
    """Horizontal, with the first at the top."""

    names: Names
    values: Array
    errors: Array | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class BarGrid(Chart):
    """Several sets of bars side by side."""

    names: Names
    headings: Sequence[str]
    values: Array  # names x headings, from -1 to 1


@dataclass(frozen=True, kw_only=True, eq=False)
class SignGrid(Chart):
    """A tile for each cell that is not zero, coloured by its sign."""

    names: Names
    first: int  # the columns are numbered from this
    signs: Array  # a row for each name


@dataclass(frozen=True, kw_only=True, eq=False)
class GapPattern(Chart):
    """Which cells of a table were observed."""

    title: str = "Pattern of gaps"
    shape: tuple[int, int]
    cells: tuple[Array, ...]  # their rows and their columns
    row_names: Names | None
    column_names: Names | None


@dataclass(frozen=True, kw_only=True, eq=False)
class TimeSeries(Chart):
    """Series one above the other, each on a scale of its own."""

    names: Names
    times: Array  # of `past`, and then of `bands`
    past: Array  # dates x series
    bands: Array | None  # 3 x steps x series: the forecast, and its lower and upper ends


@dataclass(frozen=True, kw_only=True, eq=False)
class Ratios(Chart):
    """Each set of positive ratios in ascending order, about a line at 1."""

    ratios: Mapping[str, Array]


def largest(sizes: Array, most: int = MOST_BARS) -> Array:
    """The places of the largest few, largest first."""
    return np.argsort(-np.nan_to_num(sizes, nan=-np.inf), kind="stable")[:most]


def names_at(names: Names | None, places: Any) -> list[Any]:
    return [place if names is None else names[place] for place in places]


def some(shown: int, total: int, what: str) -> str:
    """A sentence that says so if a chart leaves things out."""
    return f" These are the {shown:,} {what}, of {total:,}." if shown < total else ""


def largest_bars(
    names: Names | None, values: Array, errors: Array | None = None, *, caption: str, **titles: str
) -> Bars:
    shown = largest(np.abs(values))
    return Bars(
        names=names_at(names, shown),
        values=values[shown],
        errors=None if errors is None else np.abs(errors[shown]),
        caption=caption + some(len(shown), len(values), "largest"),
        **titles,
    )
