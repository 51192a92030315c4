"""`factor_model`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, flag, term_count, tolerance, whole_number
from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.notes import caution, note, taking_notes
from dyads._base.progress import Progress, listening
from dyads._data import transform_row
from dyads._data.cells import checked_cell_names
from dyads._data.long_panel import refuse_stacked
from dyads._data.series import Series, as_series
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._factors.arguments import bounds_of, members_of, require_lags, seasons_of, transforms_of
from dyads._factors.by_date import seen_through
from dyads._factors.fit import TooFewDates, fitted
from dyads._factors.frequencies import Frequencies, recognised
from dyads._factors.grid import Grid, laid_out
from dyads._factors.model import PanelModel
from dyads._factors.panel import dense_table, require_domain
from dyads._factors.result import FactorResult
from dyads._factors.settings import AUTO, NOISES, OUTLIERS, Settings, is_timed
from dyads._factors.state_space.parameters import Parameters, aggregated
from dyads._factors.transforms import trending
from dyads._read.options import ReadOptions
from dyads._results.result import common_fields


def factor_model(
    panel: Any,
    k: int | str = "auto",
    *,
    lags: int = 0,
    noise: str = "auto",
    center: bool = True,
    scale: bool = True,
    transform: Any = None,
    seasonal: bool | int | str = "auto",
    outliers: str = "auto",
    bounds: Any = "auto",
    blocks: Any = None,
    aggregation: Any = None,
    cells: tuple[Any, Any, Any] | None = None,
    starts: int = 8,
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> FactorResult:
    """The few base series that a panel's series are mixes of.

    Parameters
    ----------
    panel : array or data frame
        Rows are dates and columns are series. NaN and masked cells are gaps. A frame's dates are
        its index or a column.
    k : int or "auto"
        How many factors. "auto" keeps as many as `choose_rank` recommends, and at least one.
    lags : int
        0 gives principal components. With more, the factors follow a vector autoregression of
        that order, the fit is by maximum likelihood, and the model can forecast.
    noise : {"auto", "white", "ar1"}
        Each series' own noise, in a model with lags.
    center, scale : bool
        Subtract each series' mean, and divide by its spread.
    transform : str, int, sequence or mapping, optional
        "level", "diff", "diff2", "log", "log_diff", "log_diff2" or "growth_diff", or their FRED-MD
        codes 1 to 7: one for all series, one for each, or a mapping from some series' names. Fills
        and forecasts undo it. The default is FRED-MD's "Transform:" row, if the panel has one.
        Otherwise a model with lags chooses for each series, and one without takes levels.
    seasonal : "auto", bool or int
        "auto" gives seasonal terms to the series that show a season, in a model with lags. True,
        or the number of dates in a season, gives them to all.
    outliers : {"auto", "keep"}
        "auto" sets extreme values aside when a model with lags is estimated.
    bounds : "auto", None, pair or mapping
        Of the fills, as for `complete`. Forecasts are not bounded.
    blocks : mapping, optional
        From a name to its series. Each block has one factor, which loads on those alone.
    aggregation : str or mapping, optional
        What a slower series' value is of the dates in its period: their "mean", which is the
        default, the "last", or the "growth" of their mean. One for all, or by series.
    cells : (date, series, value), optional
        The columns of a long table, which has a row for each value.
    starts : int
        The most starting points to try, since the likelihood can have several peaks.
    tol : float, optional
        With lags, the most that one more step may add to the log likelihood, for each cell.
        Without, as for `svd`. By default 1e-8, or 1e-5 for float32 data.
    max_passes, seed, progress
        As for `svd`. One run of the filter and smoother is a pass.

    Returns
    -------
    FactorResult

    Examples
    --------
    >>> import dyads, numpy as np
    >>> panel = np.outer([1, 3, 2, 5, 4], [1, -2, 0.5])
    >>> model = dyads.factor_model(panel, 1, center=False, scale=False)
    >>> (model.loadings[:, 0] / model.loadings[0, 0]).round(6)
    array([ 1. , -2. ,  0.5])
    """
    with taking_notes(), listening(progress) as listener:
        names = None if cells is None else checked_cell_names(cells)
        table = dense_table(panel, ReadOptions(job=Job.AS_READ), names)
        series, dtype = as_series(table, long=names is not None), table.values.dtype
        lags = whole_number("lags", lags, least=0)
        dynamic = {"blocks": blocks, "aggregation": aggregation}
        for name in (name for name, value in dynamic.items() if value is not None):
            require_lags(name, lags)
        if choice("noise", noise, NOISES) == "ar1":
            require_lags(f"noise={noise!r}", lags)
        automatic = isinstance(k, str) and k == AUTO
        count = None if automatic else term_count("k", k, series.values.shape)
        members = None if blocks is None else members_of(blocks, count, series)
        transforms = transforms_of(transform, series, lags)
        frequencies = _frequencies(series, lags, transforms, aggregation)
        seasons, all_seasonal = seasons_of(seasonal, series, lags)
        settings = Settings(
            k=count if members is None else members.shape[1],
            lags=lags,
            noise=noise,
            center=flag("center", center),
            scale=flag("scale", scale),
            transform=transforms,
            starts=whole_number("starts", starts),
            tol=tolerance(tol, dtype),
            max_passes=None if max_passes is None else whole_number("max_passes", max_passes),
            seed=whole_number("seed", seed, least=0),
            eps=float(np.finfo(dtype).eps),
            frequencies=frequencies,
            bounds=bounds_of(bounds, series),
            seasons=seasons,
            all_seasonal=all_seasonal,
            outliers="keep" if choice("outliers", outliers, OUTLIERS) != AUTO or not lags else AUTO,
            members=members,
            closes=series.timeline.spacing.sessions is not None,
        )
        require_domain(series, transforms)
        grid = laid_out(series, settings)
        try:
            model, certificate = fitted(grid, series.labels, settings, listener)
        except TooFewDates as error:
            listed, date = series.labels.columns(range(len(transforms))), series.timeline.date
            span = f"from {date(0)} to {date(len(series.values) - 1)}"
            raise InputError(f"Too few dates in the series {listed}, {span}: {error}") from None
        return _result(series, grid, model, certificate, tuple(blocks or ()), names)


def _frequencies(
    series: Series, lags: int, transforms: tuple[str, ...], aggregation: Any
) -> Frequencies:
    """With the checks and notes of a model to which the dates matter."""
    timed = is_timed(lags, transforms)
    if series.timeline.moments is None and (timed or series.labels.from_file):
        refuse_stacked(Table(series.values, series.labels))
    if not timed:
        return Frequencies.alike(len(transforms))
    series.timeline.note_spacing()
    return recognised(series, aggregation, lags > 0)


def _result(
    series: Series,
    grid: Grid,
    model: PanelModel,
    certificate: Certificate,
    blocks: tuple[Any, ...],
    cells: tuple[Any, ...] | None,
) -> FactorResult:
    settings, preparation, core = model.settings, model.preparation, model.core
    by_date, residuals = seen_through(model, series, grid)
    _note_series(model, series, preparation.stationary(grid))
    if not (alive := by_date["factors"].any(axis=0)).all():
        caution(f"The panel's rank is {alive.sum()}, so the other factors are zero.")
    said = tuple(text for text in series.labels.notes if text != transform_row.NOTE)
    return FactorResult(
        k=core.loadings.shape[1],
        lags=settings.lags,
        noise="ar1" if isinstance(core, Parameters) and core.fisher_z.size else "white",
        transform=preparation.transform,
        seasonal=preparation.seasonal,
        periods=preparation.periods,
        aggregation=settings.frequencies.aggregation,
        blocks=blocks,
        cells=cells,
        date_name=series.date_name,
        model=model,
        certificate=certificate,
        **by_date,
        **_parameters(model, by_date["factors"], residuals, series.values.dtype),
        **common_fields(replace(series.labels, notes=said)),
    )


def _parameters(
    model: PanelModel, factors: Array, residuals: Array, dtype: np.dtype[Any]
) -> dict[str, Any]:
    """The public form of the model: for the series as the user chose to standardise them."""
    core, spread, k = model.core, model.spread[model.used], model.core.loadings.shape[1]
    sizes = np.ones(len(spread)) if model.settings.scale else spread
    weights = (sizes / sizes.max()) ** 2
    gains = np.ones((len(model.used), k))  # of a factor's variance, when it is summed over a period
    for j, taps in model.structure.weights.items():
        gains[j] = np.mean(aggregated(factors, taps) ** 2, axis=0)
    shares = weights @ (core.loadings**2 * gains[model.used])
    transition, shocks, noise, persistence = np.zeros((0, k, k)), None, residuals, 0 * residuals
    if isinstance(core, Parameters):
        transition = core.transition.reshape(k, -1, k).swapaxes(0, 1)[::-1]
        shocks, noise, persistence = core.shocks @ core.shocks.T, core.noise**2, core.persistence
    with np.errstate(over="ignore"):
        fields = {
            "loadings": model.by_series(core.loadings * sizes[:, None], 0),
            "variance_ratio": shares / (shares.sum() + weights @ residuals),
            "transition": transition,
            "shock_covariance": shocks,
            "noise_variance": model.by_series(noise * sizes**2, np.nan),
            "noise_persistence": model.by_series(persistence, np.nan),
            "mean": model.mean + model.offset * model.spread,
            "scale": model.by_series(spread / sizes, 1),
        }
        return {name: None if x is None else x.astype(dtype) for name, x in fields.items()}


def _note_series(model: PanelModel, panel: Series, Y: Array) -> None:
    empty, constant = np.isnan(model.mean), ~model.used & (model.spread == 0)
    given = np.array(model.settings.transform) != AUTO
    groups = {
        "Left out, and not filled, for having no values after any transform: {}.": empty,
        "Left out for being constant after any transform: {}.": constant & ~empty,
        "Left out for having too few values, and filled with their means: {}.": ~model.used
        & ~constant,
        "These series trend or wander, which can make unrelated ones look alike: {}. Consider "
        'transform="diff" or "log_diff".': model.used & given & trending(Y),
    }
    for text, chosen in groups.items():
        if chosen.any():
            caution(text.format(panel.labels.columns(np.flatnonzero(chosen).tolist())))
    usual = model.used & (np.array(model.preparation.periods) == 1)
    if gaps := int(np.isnan(panel.values[:, usual]).sum()):
        note(f"The panel has {counted(gaps, 'gap')} ({gaps / panel.values.size:.1%}).")
    blank = np.flatnonzero(np.isnan(panel.values).all(axis=1))
    if len(blank) and not model.settings.lags:
        caution(
            f"Average factors were given to {counted(len(blank), 'date')} with no values, the "
            f"first at {panel.timeline.date(blank[0])}. With lags=1, the dates around them would "
            "count."
        )
