"""The results of `FactorResult.nowcast` and `FactorResult.news`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._data.dates import shown
from dyads._factors import plots
from dyads._results.charts import Plot, largest, names_at
from dyads._results.result import Result, Summary
from dyads._results.tables import ResultTable


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Nowcast(Result):
    """One series at one date, in its own units. The certificate is that of the fit.

    Attributes
    ----------
    mean, lower, upper : float
        Under a log transform, `mean` is the median. A value that is known has no interval.
    level : float
        The chance that the value falls in the interval.
    series, date
        As the panel labels them.
    earlier : array
        The series' last values before that date. Their dates are `row_names`.
    """

    _KIND, _MODEL = "nowcast", "mean lower upper level series date earlier"

    mean: float
    lower: float
    upper: float
    level: float
    series: Any
    date: Any
    earlier: Array

    def _tables(self) -> dict[str, ResultTable]:
        values, when = np.array([[self.mean, self.lower, self.upper]]), {"date": [self.date]}
        headings = ["nowcast", "lower", "upper"]
        return {"nowcast": ResultTable("series", [self.series], headings, values, when)}

    def _summary(self) -> Summary:
        subject = f"{self.series!r} at {shown(self.date)}"
        if self.lower == self.upper:
            return [f"The value of {subject} is known: {self.mean:.6g}."]
        ends = f"{100 * self.level:g}% interval from {self.lower:.6g} to {self.upper:.6g}"
        return [f"Nowcast of {subject}: {self.mean:.6g}, with a {ends}."]

    def _plots(self) -> dict[str, Plot]:
        return {"nowcast": partial(plots.nowcast, self)}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class News(Result):
    """Why a nowcast changed: ``old + revisions + impacts.sum() == new``.

    Every figure is after the transform of its series. The certificate is that of the fit.

    Attributes
    ----------
    old, new : float
        The nowcast from each release.
    revisions : float
        The effect of the changes to values that the old release had.
    impacts : array
        The effect of each new value.
    released : tuple
        The series of each new value. Their dates are `row_names`.
    actual, expected, weights : array
        Each new value, what the model expected of it after the revisions, and the impact of a unit
        of surprise.
    series, date, transform
        Of the nowcast.
    """

    _KIND = "news"
    _MODEL = "old new revisions impacts released actual expected weights series date transform"

    old: float
    new: float
    revisions: float
    impacts: Array
    released: tuple[Any, ...]
    actual: Array
    expected: Array
    weights: Array
    series: Any
    date: Any
    transform: str

    def _table(self, rows: Array) -> ResultTable:
        values = np.c_[self.impacts, self.actual, self.expected, self.weights][rows]
        headings, when = ["impact", "actual", "expected", "weight"], names_at(self.row_names, rows)
        return ResultTable(
            "series", names_at(self.released, rows), headings, values, {"date": when}
        )

    def _tables(self) -> dict[str, ResultTable]:
        return {"news": self._table(np.arange(len(self.impacts)))}

    def _summary(self) -> Summary:
        units = "" if self.transform == "level" else f", as {self.transform},"
        finding = (
            f"The nowcast of {self.series!r} at {shown(self.date)}{units} went from {self.old:.4g} "
            f"to {self.new:.4g}: {self.revisions:+.3g} from revisions, and "
            f"{self.impacts.sum():+.3g} from {counted(len(self.impacts), 'new value')}."
        )
        order = largest(np.abs(self.impacts), len(self.impacts))
        return [finding, self._table(order)] if len(order) else [finding]

    def _plots(self) -> dict[str, Plot]:
        return {"news": partial(plots.news, self)}
