"""The result of `FactorResult.forecast`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._factors import plots
from dyads._results.charts import Plot
from dyads._results.result import Result, Summary, public_values
from dyads._results.stored import Values
from dyads._results.tables import ResultTable, numbered


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Forecast(Result):
    """The dates after a panel's last, in the series' own units.

    The series' intervals count the error of the estimates. The certificate is that of the fit.

    Attributes
    ----------
    mean, lower, upper : (steps, N) array
        Under a log transform, `mean` is the median.
    factor_mean, factor_lower, factor_upper : (steps, k) array
    level : float
        The chance that one value falls in its interval.
    date_name : str
        The heading of the dates.
    blocks : tuple
        The factors' names, if they have any.
    """

    _KIND = "forecast"
    _MODEL = "mean lower upper factor_mean factor_lower factor_upper level date_name blocks"

    mean: Array
    lower: Array
    upper: Array
    factor_mean: Array
    factor_lower: Array
    factor_upper: Array
    level: float
    date_name: str
    blocks: tuple[Any, ...] = ()

    @property
    def dates(self) -> tuple[Any, ...]:
        """The panel's dates continued, or else the rows' numbers. The same as `row_names`."""
        return self.row_names or ()

    def __iter__(self) -> Iterator[Array]:
        """It unpacks to the mean and the two ends."""
        return iter((self.mean, self.lower, self.upper))

    def _tables(self) -> dict[str, ResultTable]:
        def table(headings: list[str], values: Array) -> ResultTable:
            return ResultTable(
                self.date_name, self.dates, headings, values, levels=self.index_names
            )

        series = series_headings(self.column_names, self.mean.shape[1])
        factors = self.blocks or numbered("F", self.factor_mean.shape[1])
        ends = [f"{name}{end}" for name in factors for end in ("", "_lower", "_upper")]
        bands = np.stack([self.factor_mean, self.factor_lower, self.factor_upper], axis=2)
        return {
            "forecast": table(series, self.mean),
            "forecast_lower": table(series, self.lower),
            "forecast_upper": table(series, self.upper),
            "factor_forecast": table(ends, bands.reshape(len(bands), -1)),
        }

    def _summary(self) -> Summary:
        tables = self._tables()
        return [
            f"Forecast for {counted(len(self.mean), 'date')}:",
            tables["forecast"],
            f"Lower and upper ends of the {100 * self.level:g}% intervals:",
            tables["forecast_lower"],
            tables["forecast_upper"],
        ]

    def _json(self) -> Values:
        return public_values(self)

    def _plots(self) -> dict[str, Plot]:
        return {"forecast": partial(plots.forecast_alone, self)}


def series_headings(names: tuple[Any, ...] | None, count: int) -> list[str]:
    return [str(name) for name in names or range(count)]
