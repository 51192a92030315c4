"""The result of `factor_model`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dyads._base.arguments import flag, fraction, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.memory import require_memory
from dyads._base.notes import caution, taking_notes
from dyads._base.progress import Progress, listening
from dyads._data.schema import Schema
from dyads._data.series import Series
from dyads._data.table import Table
from dyads._data.timeline import MOST_STEPS
from dyads._factors import plots, releases, summary
from dyads._factors.backtest import Backtest, Trial
from dyads._factors.forecast import Forecast
from dyads._factors.grid import Grid, laid_out
from dyads._factors.model import PanelModel
from dyads._factors.nowcast import News, Nowcast
from dyads._factors.outlook import Outlook
from dyads._factors.stored import flattened, rebuilt
from dyads._factors.target import Target
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary
from dyads._results.stored import Stored, Values
from dyads._results.tables import ResultTable, numbered

_ORIGINS, _FITS = 40, 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FactorResult(Result):
    """The transformed panel is about ``mean + scale * (factors @ loadings.T)``.

    Any seasonal means come on top. Rows are in the order of their dates, which are `row_names`.

    Attributes
    ----------
    k, lags : int
    noise : str
    factors : (T, k) array
        Uncorrelated, with a mean square of 1. Dynamic factors are means given all the data, and
        so vary a little less.
    loadings : (N, k) array
        Strongest factor first, or in the order of the blocks. They are zero for a series that the
        fit left out. Those of a slower series, like its noise, are of its latent dates.
    variance_ratio : (k,) array
        Each factor's share of the variance.
    r2 : (N,) array
        The share of each transformed series that the factors explain, on its observed cells.
    loglik : float or None
        Of the standardised panel without its `outliers`, from a stationary start. A static model
        has none.
    transition : (lags, k, k) array
        ``factors[t] = transition[0] @ factors[t - 1] + ... + shock``.
    shock_covariance : (k, k) array or None
    noise_variance, noise_persistence : (N,) array
        Of the standardised series: ``e[t] = noise_persistence * e[t - 1] + shock``, where that
        shock has `noise_variance`.
    mean, scale : (N,) array
    transform, seasonal : tuple of str
        For each series. Its seasonal terms are "none", "means" or "difference".
    periods, aggregation : tuple
        For each series: the dates from one value to the next, and what a slower series' value is
        of those dates.
    blocks : tuple
        The factors' names, if they belong to blocks.
    cells : tuple or None
        The columns of a long table.
    observed : (T, N) array
        The panel, in its own units and with its gaps.
    date_name : str
        The heading of the dates.
    model : PanelModel
        What the methods work from. Its layout is not public.
    """

    _KIND, _BY_ROW = "factors", "factors observed"
    _MODEL = (
        "k lags noise loadings variance_ratio r2 loglik transition shock_covariance noise_variance "
        "noise_persistence mean scale transform seasonal periods aggregation blocks cells date_name"
    )

    k: int
    lags: int
    noise: str
    factors: Array
    loadings: Array
    variance_ratio: Array
    r2: Array
    loglik: float | None
    transition: Array
    shock_covariance: Array | None
    noise_variance: Array
    noise_persistence: Array
    mean: Array
    scale: Array
    transform: tuple[str, ...]
    seasonal: tuple[str, ...]
    periods: tuple[int, ...]
    aggregation: tuple[str | None, ...]
    observed: Array
    date_name: str
    model: PanelModel
    blocks: tuple[Any, ...] = ()
    cells: tuple[Any, ...] | None = None

    @property
    def factor_names(self) -> list[str]:
        """The blocks, or else F1, F2 and so on."""
        return list(map(str, self.blocks)) or numbered("F", self.k)

    @property
    def season(self) -> int:
        """The dates in a season, or 1 if no series has seasonal terms."""
        return len(self.model.preparation.pattern)

    @property
    def outliers(self) -> Array:
        """Which cells of `observed` the model takes as gaps, for being extreme."""
        grid, preparation = self._grid(), self.model.preparation
        extreme = preparation.extreme(preparation.stationary(grid, keep=True), grid.ticks)
        return np.pad(extreme, ((0, grid.shifts.max()), (0, 0)))[grid.cells(grid.places)]

    def filled(self) -> Array:
        """The panel in its own units, with its observed cells kept and its gaps filled."""
        cells = (grid := self._grid()).cells(grid.places)
        return self.model.filled(grid, int(cells[0].max()) + 1)[cells].astype(self.observed.dtype)

    def forecast(self, steps: int = 1, level: float = 0.9) -> Forecast:
        """The series and the factors on the next `steps` dates, with intervals at `level`."""
        steps, level, panel = self._steps(steps, 1), fraction("level", level), self._panel
        self._require_dynamics("forecast")
        following, grid = panel.timeline.following(steps), laid_out(panel, self.model.settings)
        outlook, places = Outlook(self.model, grid), grid.places[-1] + 1 + np.arange(steps)
        bands = *outlook.series(places, level), *outlook.factors(places, level)
        names = "mean", "lower", "upper", "factor_mean", "factor_lower", "factor_upper"
        with np.errstate(over="ignore"):
            rounded = [x.astype(self.observed.dtype) for x in bands]
        if len(lost := np.flatnonzero(np.isinf(rounded[1:3]).any(axis=(0, 1)))):
            caution(
                f"The intervals of {panel.labels.columns(lost.tolist())} grow past the largest "
                f"{self.observed.dtype} number, and end at infinity. Ask for fewer steps."
            )
        fields: dict[str, Any] = dict(zip(names, rounded, strict=True)) | self._naming()
        fields |= {"row_names": following, "date_name": self.date_name, "blocks": self.blocks}
        return Forecast(level=level, certificate=self.certificate, **fields)

    def nowcast(self, series: Any, date: Any = None, level: float = 0.9) -> Nowcast:
        """One series at a past, present or future date, with an interval at `level`.

        For a slower series, `date` is its period, such as "2016Q4", or any date in it. By default
        it is the first after the series' last value.
        """
        self._require_dynamics("nowcast")
        target = Target.of(self.model, self._panel, series, date)
        return Nowcast(**target.nowcast(fraction("level", level)), **self._of_the_fit())

    def news(self, newer_panel: Any, series: Any, date: Any = None) -> News:
        """Split the change in a nowcast into revisions and the impact of each new value.

        The rows of `newer_panel` replace or follow the model's, as in ``update(revise=True)``. If
        it has no dates, it must be the whole panel. The parameters stay as they are.
        """
        self._require_dynamics("nowcast")
        with taking_notes():
            return releases.news_of(
                self, releases.joined(self, newer_panel, True, whole=True), series, date
            )

    def update(self, new_rows: Any, *, revise: bool = False) -> "FactorResult":
        """This model over its dates and the new ones, with no refitting.

        A frame's columns are matched by name. Rows without dates follow the last date. A date that
        the model already has is refused, unless `revise` lets the new row replace the old. A long
        table adds or replaces single cells.
        """
        with taking_notes():
            return releases.over(self, releases.joined(self, new_rows, flag("revise", revise)))

    def backtest(
        self,
        steps: int = 1,
        *,
        origins: int | None = None,
        refit_every: int | None = None,
        gap: int = 1,
        level: float = 0.9,
        progress: Progress = False,
    ) -> Backtest:
        """Score forecasts and fills against the best of the simple methods.

        Nothing of this fit is used but its arguments. Means, scales, parameters and every automatic
        choice come from the dates before an origin, or from the cells that are not hidden.

        Parameters
        ----------
        steps : int
            How far ahead to forecast. A static model is scored on its fills alone.
        origins : int, optional
            Each of this many last dates is forecast from those before it. The default is 40, or a
            quarter of the dates if that is less.
        refit_every : int, optional
            The origins between fits. The default makes four fits.
        gap : int
            The length of the runs of cells that are hidden, which are a tenth of all.
        level : float
            Of the intervals, whose coverage is measured.
        progress
            As for `svd`.
        """
        panel, settings = self._panel, self.model.settings
        grid = laid_out(panel, settings)
        end, dates = int(grid.places[-1]) + 1, int(np.ptp(grid.places)) + 1
        default = max(min(_ORIGINS, dates // 4), 1)
        count = default if origins is None else whole_number("origins", origins)
        every = (
            -(-count // _FITS) if refit_every is None else whole_number("refit_every", refit_every)
        )
        steps, gap, level = (
            self._steps(steps, count),
            whole_number("gap", gap),
            fraction("level", level),
        )
        if max(count, gap) >= dates:
            raise InputError(f"origins and gap must be less than the {dates:,} dates.")
        starts = range(end - count * (self.lags > 0), end)
        season = self.season if self.season > 1 else min(panel.timeline.spacing.seasons, default=1)
        with listening(progress) as listener:
            trial = Trial(grid, panel.labels, settings, listener)
            fields = trial.forecasts(starts, every, steps, level, season) | trial.fills(gap)
        return Backtest(level=level, certificate=trial.certificate(), **fields, **self._naming())

    def _steps(self, steps: object, origins: int) -> int:
        if (steps := whole_number("steps", steps)) > MOST_STEPS:
            raise InputError(f"steps can be at most {MOST_STEPS:,}, not {steps:,}.")
        size = 128.0 * steps * origins * len(self.mean)
        require_memory(size, f"Forecasting {counted(steps, 'step')}", "Ask for fewer.")
        return steps

    def _require_dynamics(self, verb: str) -> None:
        if not self.lags:
            raise InputError(f"A model with lags=0 has no dynamics. To {verb}, fit with lags=1.")

    def _of_the_fit(self) -> dict[str, Any]:
        return {"certificate": self.certificate, "frame_library": self.frame_library}

    def _grid(self) -> Grid:
        return laid_out(self._panel, self.model.settings)

    @cached_property
    def _panel(self) -> Series:
        labels = Labels(self.row_names, self.column_names, self.index_names)
        return Series(self.observed, labels, self.date_name, closes=self.model.settings.closes)

    def _naming(self) -> dict[str, Any]:
        names = "column_names", "index_names", "frame_library"
        return {name: getattr(self, name) for name in names}

    def _tables(self) -> dict[str, ResultTable]:
        return summary.tables(self)

    def _summary(self) -> Summary:
        return summary.parts(self)

    def _plots(self) -> dict[str, Plot]:
        factors = Decomposition(self, self.factor_names, self.factors, self.loadings.T)
        return {
            "factors": partial(plots.factors, self),
            **({"forecast": partial(plots.forecast, self)} if self.lags else {}),
            "loadings": factors.loadings,
            "explained": partial(plots.explained, self),
            **({"spectrum": partial(plots.spectrum, self)} if self.k > 1 else {}),
            **({"gaps": partial(plots.gaps, self)} if np.isnan(self.observed).any() else {}),
        }

    def _needs(self) -> Needs:
        if self.cells:
            return Needs(Schema(len(self.cells), self.cells), self.cells[:2], dated=True)
        return Needs(Schema(len(self.mean), self.column_names), [self.date_name], dated=True)

    def _applied(self, table: Table, asked: Asked) -> Result:
        return releases.applied(self, table, asked)

    def _without_rows(self) -> Self:
        """Forecasts and updates start from the panel's history."""
        return self

    def _stored(self) -> Stored:
        return super()._stored().adding(flattened(self.model))

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        return rebuilt(values, super()._fields_from(values))
