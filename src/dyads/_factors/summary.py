"""What a factor model says of itself: its summary and its tables."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import counted
from dyads._data.dates import shown
from dyads._factors.forecast import series_headings
from dyads._factors.preparation import DIFFERENCE, MEANS
from dyads._factors.settings import AUTO
from dyads._factors.transforms import trending
from dyads._results.result import Summary
from dyads._results.tables import ResultTable

if TYPE_CHECKING:
    from dyads._factors.result import FactorResult

_NAMED = 3  # more series than this are only counted
_AGGREGATES = {"mean": "the mean", "last": "the last", "growth": "the growth"}


def _overview(fit: "FactorResult") -> dict[str, ResultTable]:
    names, ratio = fit.factor_names, fit.variance_ratio
    return {
        "variance": ResultTable(
            "factor", names, ["share", "cumulative"], np.c_[ratio, np.cumsum(ratio)]
        ),
        "loadings": ResultTable("series", fit.column_names, names, fit.loadings),
    }


def tables(fit: "FactorResult") -> dict[str, ResultTable]:
    def by_date(headings: list[str], values: Array) -> ResultTable:
        return ResultTable(fit.date_name, fit.row_names, headings, values, levels=fit.index_names)

    names = ["r2", "mean", "scale", "noise_variance", "noise_persistence"]
    series = np.column_stack([getattr(fit, name) for name in names])
    chosen = {"transform": fit.transform, "seasonal": fit.seasonal}
    return _overview(fit) | {
        "factors": by_date(fit.factor_names, fit.factors),
        "series": ResultTable("series", fit.column_names, names, series, chosen),
        "filled": by_date(series_headings(fit.column_names, len(fit.mean)), fit.filled()),
    }


def parts(fit: "FactorResult") -> Summary:
    headings, values = ["r2", *fit.factor_names], np.c_[fit.r2, fit.loadings]
    return [
        _finding(fit),
        *_choices(fit),
        _overview(fit)["variance"],
        "Share explained, and loadings:",
        ResultTable("series", fit.column_names, headings, values),
    ]


def _finding(fit: "FactorResult") -> str:
    (periods, n), names = fit.observed.shape, fit.row_names
    span = f" ({shown(names[0])} to {shown(names[-1])})" if names else ""
    text = (
        f"{'Dynamic' if fit.lags else 'Static'} factor model of {n:,} series over "
        f"{counted(periods, 'date')}{span}: {counted(fit.k, 'factor')} with "
        f"{fit.variance_ratio.sum():.1%} of the variance."
    )
    if fit.lags:
        terms = f"{counted(fit.lags, 'lag')} and {_noise(fit)}"
        return f"{text} With {terms}, the log likelihood is {fit.loglik:,.2f}."
    factors = np.where(np.isnan(fit.observed).all(axis=1, keepdims=True), np.nan, fit.factors)
    if fit.variance_ratio @ trending(factors) > fit.variance_ratio.sum() / 2:
        text += (
            " The factors are mostly trend, which unrelated series share too. For what moves "
            'together, use transform="diff" or "log_diff", or lags=1, which chooses for each.'
        )
    return text


def _choices(fit: "FactorResult") -> list[str]:
    settings, made, sentences = fit.model.settings, [], []
    free, seasonal = np.array(settings.transform) == AUTO, np.array(fit.seasonal)
    if free.any():
        names = np.array(fit.transform)
        kinds = Counter(names[free].tolist()).most_common()
        made.append(", ".join(f"{x} for {_which(fit, free & (names == x))}" for x, _ in kinds))
    for kind, term in (MEANS, "seasonal means"), (DIFFERENCE, "a seasonal difference"):
        if kind in fit.seasonal:
            made.append(f"{term} over {fit.season} dates for {_which(fit, seasonal == kind)}")
    if settings.seasons and fit.season == 1:
        made.append("no seasonal terms")
    if settings.noise == AUTO and fit.lags:
        made.append(_noise(fit))
    if made:
        sentences.append(f"Chosen from the data: {'; '.join(made)}.")
    if len(cells := np.argwhere(fit.outliers)):
        i, j = cells[0].tolist()
        sentences.append(
            f"Set aside for the estimation: {counted(len(cells), 'extreme value')}, the first in "
            f"{fit._labels().column(j)} at {fit._panel.timeline.date(i)}. "
            'outliers="keep" uses them.'
        )
    pairs = list(zip(fit.periods, fit.aggregation, strict=True))
    for period, how in dict.fromkeys(pair for pair in pairs if pair[0] > 1):
        tied = f", as {_AGGREGATES[how]} of those" if how else ""
        alike = np.array([pair == (period, how) for pair in pairs])
        sentences.append(f"Seen once in {period} dates{tied}: {_which(fit, alike)}.")
    return [" ".join(sentences)] if sentences else []


def _noise(fit: "FactorResult") -> str:
    return "AR(1) noise" if fit.noise == "ar1" else "white noise"


def _which(fit: "FactorResult", chosen: Array) -> str:
    if chosen.sum() > _NAMED or chosen.all():
        return "every series" if chosen.all() else f"{chosen.sum():,} series"
    prefix = "series " if fit.column_names is None else ""
    return prefix + fit._labels().columns(np.flatnonzero(chosen).tolist())
