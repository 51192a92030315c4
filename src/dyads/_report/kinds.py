"""Which pictures each result has."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dyads._base.applied import Applied
from dyads._base.arguments import choice
from dyads._base.errors import InputError
from dyads._base.result import Result
from dyads._completion.result import CompletionResult
from dyads._factors.backtest import Backtest
from dyads._factors.forecast import Forecast
from dyads._factors.result import FactorResult
from dyads._lstsq.result import LstsqResult
from dyads._pca.result import PCAResult
from dyads._rank.result import RankChoice
from dyads._regression.result import RegressionResult
from dyads._report import components, factors, gaps, regression
from dyads._subset.result import SubsetPath, SubsetResult
from dyads._svd.result import LowRankResult, SVDResult

Picture = Callable[..., str]  # draws a result on the axes, and returns a caption


def pictures(result: Result) -> dict[str, Picture]:
    """By kind, with the main one first."""
    return {kind: draw for kind, draw in _candidates(result).items() if draw}


def _candidates(result: Result) -> dict[str, Any]:
    """A picture that this result has nothing to show in is false."""
    match result:
        case SVDResult():
            spectra = {"spectrum": components.singular_values, "error": components.error_by_rank}
            return spectra | _of_dyads(len(result.s))
        case LowRankResult():
            spectra = {"error": components.error_by_rank, "spectrum": components.singular_values}
            return spectra | _of_dyads(result.rank)
        case PCAResult():
            return {
                "spectrum": components.variance_shares,
                **_of_dyads(result.k),
                "biplot": result.k > 1 and components.biplot,
                "error": components.error_by_rank,
                "residuals": components.outliers,
            }
        case RegressionResult():
            return {
                "residuals": regression.residuals,
                "coefficients": regression.effects,
                "fit": regression.observed_against_fitted,
                "quantiles": regression.quantiles,
            }
        case LstsqResult():
            return {"solution": regression.solution}
        case SubsetResult():
            return {
                "coefficients": regression.coefficients,
                "subsets": result.runners_up and regression.members,
            }
        case SubsetPath():
            return {
                "path": regression.path,
                "subsets": regression.members,
                "error": regression.error_by_size,
                "coefficients": regression.coefficients,
            }
        case CompletionResult():
            return {
                "gaps": gaps.pattern,
                "held_out": result.held_out_cells and gaps.held_out,
                "residuals": gaps.residuals,
                "spectrum": result.rank and gaps.strengths,
                **_of_dyads(result.rank),
            }
        case FactorResult():
            return {
                "factors": factors.factors,
                "forecast": result.lags and factors.forecast,
                "loadings": factors.loadings,
                "explained": factors.explained,
                "spectrum": result.k > 1 and factors.shares,
                "gaps": np.isnan(result.observed).any() and factors.pattern,
                "backtest": result.shown_backtest and factors.backtest,
            }
        case Forecast():
            return {"forecast": factors.forecast}
        case Backtest():
            return {"backtest": factors.backtest}
        case RankChoice():
            validated = len(result.held_out_error) > 0
            return {"spectrum": factors.rank_spectrum, "error": validated and factors.rank_error}
        case Applied(table="scores"):
            return {"scores": result.headings and components.scores}
        case Applied(table="predictions"):
            return {"predictions": regression.predictions}
    return {}


def _of_dyads(count: int) -> dict[str, Picture]:
    return {"scores": components.scores, "loadings": components.loadings} if count else {}


def options_of(picture: Picture) -> list[str]:
    return list(inspect.signature(picture).parameters)[2:]


def drawing(result: Result, kind: object, options: Mapping[str, Any]) -> Callable[[Any], str]:
    """What draws this picture on some axes."""
    known = pictures(result)
    name = next(iter(known)) if kind is None else choice("kind", kind, list(known))
    allowed = options_of(known[name])
    for option in sorted(set(options) - set(allowed)):
        hint = f"It takes {' and '.join(allowed)}." if allowed else "Change the axes instead."
        raise InputError(f"The {name} plot has no option {option!r}. {hint}")
    return lambda ax: known[name](ax, result, **options)
