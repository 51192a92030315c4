"""The result of `factor_model`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from dyads._base.arguments import flag, fraction, whole_number
from dyads._base.arrays import Array
from dyads._base.certificate import (
    concerning,
)
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.memory import require_memory
from dyads._base.notes import notes_taken, taking_notes
from dyads._base.progress import Progress, listening
from dyads._data.dates import shown
from dyads._data.schema import Schema
from dyads._data.series import Series, extended
from dyads._data.table import Table
from dyads._factors import plots
from dyads._factors.backtest import Backtest, Trial
from dyads._factors.forecast import Forecast, series_headings
from dyads._factors.model import PanelModel
from dyads._factors.outlook import outlook
from dyads._factors.panel import dense_table, require_domain
from dyads._factors.settings import Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.stored import flattened, rebuilt
from dyads._factors.transforms import ORDERS, transformed
from dyads._results.applied import LEVEL
from dyads._results.charts import Plot
from dyads._results.decomposition import Decomposition
from dyads._results.result import Asked, Needs, Result, Summary, with_notes
from dyads._results.stored import Stored, Values
from dyads._results.tables import ResultTable, numbered

_MOST_STEPS = 100_000
_ORIGINS, _FITS = 40, 4
_UPDATED = "That concerns the dates of the fit; the parameters have not seen the later rows."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FactorResult(Result):
    """After any transform, the panel is about ``mean + scale * (factors @ loadings.T)``.

    Rows are in the order of their dates, which are `row_names`.

    Attributes
    ----------
    k, lags : int
    noise : str
    factors : (T, k) array
        Uncorrelated, with a mean square of 1. Dynamic factors are means given all the data, and
        so vary a little less.
    loadings : (N, k) array
        Strongest factor first. They are zero for a series that the fit left out.
    variance_ratio : (k,) array
        Each factor's share of the variance.
    r2 : (N,) array
        The share of each transformed series that the factors explain, on its observed cells.
    loglik : float or None
        Of the standardised panel, from a stationary start. A static model has none.
    transition : (lags, k, k) array
        ``factors[t] = transition[0] @ factors[t - 1] + ... + shock``.
    shock_covariance : (k, k) array or None
    noise_variance, noise_persistence : (N,) array
        Of the standardised series: ``e[t] = noise_persistence * e[t - 1] + shock``, where that
        shock has `noise_variance`.
    mean, scale : (N,) array
    transform : tuple of str
        For each series.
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
        "noise_persistence mean scale transform date_name"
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
    observed: Array
    date_name: str
    model: PanelModel

    def filled(self) -> Array:
        """The panel in its own units, with its observed cells kept and its gaps filled."""
        X, places = on_grid(self._panel(), self.model.settings)
        return self.model.filled(X)[places].astype(self.observed.dtype)

    def forecast(self, steps: int = 1, level: float = 0.9) -> Forecast:
        """The series and the factors on the next `steps` dates, with intervals at `level`."""
        steps, level = self._steps(steps, 1), fraction("level", level)
        if not isinstance(core := self.model.core, Parameters):
            raise InputError("A model with lags=0 has no dynamics. To forecast, fit with lags=1.")
        panel = self._panel()
        following = panel.timeline.following(steps)
        series, factors = outlook(self.model, core, panel.on_grid(), steps, level)
        names = "mean", "lower", "upper", "factor_mean", "factor_lower", "factor_upper"
        with np.errstate(over="ignore"):
            bands = [x.astype(self.observed.dtype) for x in (*series, *factors)]
        fields: dict[str, Any] = dict(zip(names, bands, strict=True)) | self._naming()
        fields |= {"row_names": following, "date_name": self.date_name}
        return Forecast(level=level, certificate=self.certificate, **fields)

    def update(self, new_rows: Any, *, revise: bool = False) -> "FactorResult":
        """This model over its dates and the new ones, with no refitting.

        A frame's columns are matched by name. Rows without dates follow the last date. A date that
        the model already has is refused, unless `revise` lets the new row replace the old.
        """
        with taking_notes():
            table = dense_table(self._new_rows(new_rows), self._needs().reading(), "row")
            panel = extended(self._panel(), table, flag("revise", revise))
            require_domain(panel, self.transform)
            if is_timed(self.model.settings) and panel.timeline.spacing.regular:
                panel.timeline.note_spacing()
            return replace(
                with_notes(self, *notes_taken(), *table.notes),
                **seen_through(self.model, panel)[0],
                row_names=panel.labels.row_names,
                certificate=concerning(self.certificate, _UPDATED),
                companions={},
            )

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
        """Score forecasts against the last value, and fills against linear interpolation.

        Nothing of this fit is used but its arguments. Means, scales, parameters and an automatic
        k all come from the dates before an origin, or from the cells that are not hidden.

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
        X, settings = on_grid(self._panel(), self.model.settings)[0], self.model.settings
        default = max(min(_ORIGINS, len(X) // 4), 1)
        count = default if origins is None else whole_number("origins", origins)
        every = (
            -(-count // _FITS) if refit_every is None else whole_number("refit_every", refit_every)
        )
        steps, gap, level = (
            self._steps(steps, count),
            whole_number("gap", gap),
            fraction("level", level),
        )
        if max(count, gap) >= len(X):
            raise InputError(f"origins and gap must be less than the {len(X):,} dates.")
        starts = range(len(X) - count * (self.lags > 0), len(X))
        with listening(progress) as listener:
            trial = Trial(X, self._panel().labels, settings, listener)
            fields = trial.forecasts(starts, every, steps, level) | trial.fills(gap)
        return Backtest(level=level, certificate=trial.certificate(), **fields, **self._naming())

    def _steps(self, steps: object, origins: int) -> int:
        if (steps := whole_number("steps", steps)) > _MOST_STEPS:
            raise InputError(f"steps can be at most {_MOST_STEPS:,}, not {steps:,}.")
        size = 128.0 * steps * origins * len(self.mean)
        require_memory(size, f"Forecasting {counted(steps, 'step')}", "Ask for fewer.")
        return steps

    def _panel(self) -> Series:
        labels = Labels(self.row_names, self.column_names, self.index_names)
        return Series(self.observed, labels, self.date_name)

    def _naming(self) -> dict[str, Any]:
        names = "column_names", "index_names", "frame_library"
        return {name: getattr(self, name) for name in names}

    def _overview(self) -> dict[str, ResultTable]:
        names, ratio = numbered("F", self.k), self.variance_ratio
        return {
            "variance": ResultTable(
                "factor", names, ["share", "cumulative"], np.c_[ratio, np.cumsum(ratio)]
            ),
            "loadings": ResultTable("series", self.column_names, names, self.loadings),
        }

    def _tables(self) -> dict[str, ResultTable]:
        def by_date(headings: list[str], values: Array) -> ResultTable:
            return ResultTable(
                self.date_name, self.row_names, headings, values, levels=self.index_names
            )

        names = ["r2", "mean", "scale", "noise_variance", "noise_persistence"]
        series = np.column_stack([getattr(self, name) for name in names])
        return self._overview() | {
            "factors": by_date(numbered("F", self.k), self.factors),
            "series": ResultTable(
                "series", self.column_names, names, series, {"transform": self.transform}
            ),
            "filled": by_date(series_headings(self.column_names, len(self.mean)), self.filled()),
        }

    def _summary(self) -> Summary:
        (periods, n), tables, names = self.observed.shape, self._overview(), self.row_names
        span = f" ({shown(names[0])} to {shown(names[-1])})" if names else ""
        kind = "Dynamic" if self.lags else "Static"
        finding = (
            f"{kind} factor model of {n:,} series over {counted(periods, 'date')}{span}: "
            f"{counted(self.k, 'factor')} with {self.variance_ratio.sum():.1%} of the variance."
        )
        if self.lags:
            noise = "AR(1)" if self.noise == "ar1" else "white"
            finding += f" With {counted(self.lags, 'lag')} and {noise} noise, the log likelihood"
            finding += f" is {self.loglik:,.2f}."
        headings, values = ["r2", *tables["loadings"].headings], np.c_[self.r2, self.loadings]
        parts: Summary = [finding, tables["variance"], "Share explained, and loadings:"]
        parts.append(ResultTable("series", self.column_names, headings, values))
        return parts

    def _plots(self) -> dict[str, Plot]:
        factors = Decomposition(self, numbered("F", self.k), self.factors, self.loadings.T)
        return {
            "factors": partial(plots.factors, self),
            **({"forecast": partial(plots.forecast, self)} if self.lags else {}),
            "loadings": factors.loadings,
            "explained": partial(plots.explained, self),
            **({"spectrum": partial(plots.spectrum, self)} if self.k > 1 else {}),
            **({"gaps": partial(plots.gaps, self)} if np.isnan(self.observed).any() else {}),
        }

    def _needs(self) -> Needs:
        return Needs(Schema(len(self.mean), self.column_names), [self.date_name], dated=True)

    def _applied(self, table: Table, asked: Asked) -> Result:
        """A model that came with a forecast gets a new one like it."""
        steps, level = asked.steps, asked.level
        if isinstance(earlier := self.companions.get("forecast"), Forecast):
            steps, level = len(earlier.mean) if steps is None else steps, level or earlier.level
        fit = self.update(table, revise=asked.revise)
        if steps is None:
            return fit
        return replace(fit, companions={"forecast": fit.forecast(steps, level or LEVEL)})

    def _without_rows(self) -> Self:
        """Forecasts and updates start from the panel's history."""
        return self

    def _stored(self) -> Stored:
        return super()._stored().adding(flattened(self.model))

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        fields = super()._fields_from(values)
        return fields | {"model": rebuilt(values, fields)}


def is_timed(settings: Settings) -> bool:
    """Whether the distance between dates matters."""
    return settings.lags > 0 or any(ORDERS[name] for name in settings.transform)


def on_grid(panel: Series, settings: Settings) -> tuple[Array, Array]:
    """The values as the model takes them, and the places of the panel's rows among them."""
    if is_timed(settings):
        return panel.on_grid(), panel.timeline.spacing.places
    return panel.values.astype(float), np.arange(len(panel.values))


def seen_through(model: PanelModel, panel: Series) -> tuple[dict[str, Any], Array]:
    """The fields that depend on the dates, and each used series' mean squared residual."""
    X, places = on_grid(panel, model.settings)
    Z = model.standardised(transformed(X, model.settings.transform))
    factors, loglik = model.factors(Z)
    Z -= model.offset
    left = np.nansum((Z - factors @ model.core.loadings.T) ** 2, axis=0)
    with np.errstate(invalid="ignore"):  # a revision can leave a series empty
        r2 = model.by_series(1 - left / np.nansum(Z * Z, axis=0), np.nan)
    dtype = panel.values.dtype
    fields = {"factors": factors[places].astype(dtype), "r2": r2.astype(dtype), "loglik": loglik}
    return fields | {"observed": panel.values}, left / np.maximum((~np.isnan(Z)).sum(axis=0), 1)
