"""`factor_model`."""

from collections import Counter
from typing import Any

import numpy as np

from dyads._base.arguments import choice, flag, term_count, tolerance, whole_number
from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.notes import caution, note, taking_notes
from dyads._base.progress import Progress, listening
from dyads._data.series import Series, as_series
from dyads._data.set_aside import Job
from dyads._factors.fit import TooFewDates, fitted
from dyads._factors.model import PanelModel
from dyads._factors.panel import dense_table, require_domain
from dyads._factors.result import FactorResult, is_timed, on_grid, seen_through
from dyads._factors.settings import NOISES, Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.transforms import transform_names, transformed, trending
from dyads._read.options import ReadOptions
from dyads._results.result import common_fields


def factor_model(
    panel: Any,
    k: int | str = "auto",
    *,
    lags: int = 0,
    noise: str = "white",
    center: bool = True,
    scale: bool = True,
    transform: Any = None,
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
    noise : {"white", "ar1"}
        Each series' own noise, in a model with lags.
    center, scale : bool
        Subtract each series' mean, and divide by its spread.
    transform : str, int, sequence or mapping, optional
        "level", "diff", "diff2", "log", "log_diff", "log_diff2" or "growth_diff", or their FRED-MD
        codes 1 to 7: one for all series, one for each, or a mapping from some series' names. Fills
        and forecasts undo it. The default is FRED-MD's "Transform:" row, if the panel has one.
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
        series = as_series(dense_table(panel, ReadOptions(job=Job.AS_READ)))
        lags, dtype = whole_number("lags", lags, least=0), series.values.dtype
        if choice("noise", noise, NOISES) != "white" and not lags:
            raise InputError(f"noise={noise!r} belongs to the dynamic model. Add lags=1.")
        automatic = isinstance(k, str) and k == "auto"
        settings = Settings(
            k=None if automatic else term_count("k", k, series.values.shape),
            lags=lags,
            noise=noise,
            center=flag("center", center),
            scale=flag("scale", scale),
            transform=_transform(transform, series),
            starts=whole_number("starts", starts),
            tol=tolerance(tol, dtype),
            max_passes=None if max_passes is None else whole_number("max_passes", max_passes),
            seed=whole_number("seed", seed, least=0),
            eps=float(np.finfo(dtype).eps),
        )
        require_domain(series, settings.transform)
        if is_timed(settings):
            series.timeline.note_spacing()
        try:
            model, certificate = fitted(
                on_grid(series, settings)[0], series.labels, settings, listener
            )
        except TooFewDates as error:
            names, date = (
                series.labels.columns(range(len(settings.transform))),
                series.timeline.date,
            )
            span = f"from {date(0)} to {date(len(series.values) - 1)}"
            raise InputError(f"Too few dates in the series {names}, {span}: {error}") from None
        return _result(series, model, certificate)


def _result(series: Series, model: PanelModel, certificate: Certificate) -> FactorResult:
    settings, (by_date, residuals) = model.settings, seen_through(model, series)
    _note_series(model, series, transformed(on_grid(series, settings)[0], settings.transform))
    if not (alive := by_date["factors"].any(axis=0)).all():
        caution(f"The panel's rank is {alive.sum()}, so the other factors are zero.")
    return FactorResult(
        k=model.core.loadings.shape[1],
        lags=settings.lags,
        noise=settings.noise,
        transform=settings.transform,
        date_name=series.date_name,
        model=model,
        certificate=certificate,
        **by_date,
        **_parameters(model, residuals, series.values.dtype),
        **common_fields(series.labels),
    )


def _transform(transform: Any, panel: Series) -> tuple[str, ...]:
    count = panel.values.shape[1]
    if panel.codes is None:
        return transform_names(transform, panel.labels, ["level"] * count)
    names = transform_names(transform, panel.labels, list(panel.codes))
    tally = ", ".join(f"{name} {count:,}" for name, count in Counter(names).most_common())
    how = "applied" if transform is None else "overridden where a transform was given"
    note(f"The Transform: row was {how} ({tally}). Fills and forecasts undo it.")
    return names


def _parameters(model: PanelModel, residuals: Array, dtype: np.dtype[Any]) -> dict[str, Any]:
    """The public form of the model: for the series as the user chose to standardise them."""
    core, spread, k = model.core, model.spread[model.used], model.core.loadings.shape[1]
    sizes = np.ones(len(spread)) if model.settings.scale else spread
    weights = (sizes / sizes.max()) ** 2
    shares = weights @ core.loadings**2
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
            "mean": model.mean + model.by_series(model.offset * spread, 0),
            "scale": model.by_series(spread / sizes, 1),
        }
        return {name: None if x is None else x.astype(dtype) for name, x in fields.items()}


def _note_series(model: PanelModel, panel: Series, Y: Array) -> None:
    empty, constant = np.isnan(model.mean), ~model.used & (model.spread == 0)
    groups = {
        "Left out, and not filled, for having no values after any transform: {}.": empty,
        "Left out for being constant after any transform: {}.": constant & ~empty,
        "Left out for having too few values, and filled with their means: {}.": ~model.used
        & ~constant,
        "These series trend or wander, which can make unrelated ones look alike: {}. Consider "
        'transform="diff" or "log_diff".': model.used & trending(Y),
    }
    for text, chosen in groups.items():
        if chosen.any():
            caution(text.format(panel.labels.columns(np.flatnonzero(chosen).tolist())))
    if gaps := int(np.isnan(panel.values[:, model.used]).sum()):
        note(f"The panel has {counted(gaps, 'gap')} ({gaps / panel.values.size:.1%}).")
    blank = np.flatnonzero(np.isnan(panel.values).all(axis=1))
    if len(blank) and not model.settings.lags:
        caution(
            f"Average factors were given to {counted(len(blank), 'date')} with no values, the "
            f"first at {panel.timeline.date(blank[0])}. With lags=1, the dates around them would "
            "count."
        )
