"""Pictures of regressions and of subsets."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from dyads._base.applied import Applied
from dyads._base.arrays import Array, on_host
from dyads._lstsq.result import LstsqResult
from dyads._regression.result import RegressionResult
from dyads._report import marks
from dyads._report.components import row_groups
from dyads._subset.result import TITLES, SubsetPath, SubsetResult

_MOST_SUBSETS = 40


def residuals(ax: Any, fit: RegressionResult, *, color: Any = None) -> str:
    fitted, errors = on_host(fit.fitted), on_host(fit.residuals)
    sample = marks.scatter(ax, fitted, errors, fit.row_names, row_groups(fit, color))
    marks.rule(ax, y=0)
    marks.titled(ax, "Residuals", f"fitted {_target(fit)}", "residual")
    return "A level band is good. A curve means a missing term, and a fan unequal noise." + sample


def observed_against_fitted(ax: Any, fit: RegressionResult, *, color: Any = None) -> str:
    fitted = on_host(fit.fitted)
    observed = fitted + on_host(fit.residuals)
    sample = marks.scatter(ax, fitted, observed, None, row_groups(fit, color))
    marks.diagonal(ax, fitted)
    marks.titled(ax, "Fit", f"fitted {_target(fit)}", f"observed {_target(fit)}")
    return "A row that is fitted exactly lies on the line." + sample


def quantiles(ax: Any, fit: RegressionResult) -> str:
    errors = np.sort(on_host(fit.residuals)).astype(float)
    errors /= np.abs(errors).max() or 1
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    sample = marks.scatter(ax, normal, (errors - errors.mean()) / (errors.std() or 1))
    marks.diagonal(ax, normal)
    marks.titled(ax, "Normal quantiles", "normal quantile", "standardised residual")
    return "Normal errors follow the line. Ends that bend away from it are heavy tails." + sample


def effects(ax: Any, fit: RegressionResult) -> str:
    """Without an intercept the columns were not centred, and their spread is not known."""
    spread = fit.predictor.spread if fit.has_intercept else np.ones(len(fit.coef))
    values, reach = fit.coef * spread, (fit.confidence_intervals()[1] - fit.coef) * spread
    unit = " times the column's standard deviation" * fit.has_intercept
    left_out = _coefficient_bars(ax, fit, np.arange(len(values)), values, reach)
    marks.titled(ax, "Coefficients", f"coefficient{unit}")
    lines = " Lines are 95% confidence intervals." * bool(np.isfinite(reach).any())
    loose = " Those with no line are not estimable." * bool(lines and not fit.estimable.all())
    step = "one standard deviation" if fit.has_intercept else "one unit"
    return f"How the fit changes when a column rises by {step}.{lines}{loose}{left_out}"


def coefficients(ax: Any, fit: SubsetResult | SubsetPath) -> str:
    left_out = _coefficient_bars(ax, fit, fit.support, fit.coef[fit.support])
    marks.titled(ax, "Coefficients", "coefficient")
    return f"Each is in its own column's units, so a longer bar need not matter more.{left_out}"


def solution(ax: Any, fit: LstsqResult) -> str:
    x = fit.x.reshape(len(fit.x), -1)
    plain = x.shape[1] == 1 and not np.iscomplexobj(x)
    values = x[:, 0] if plain else np.hypot.reduce(np.abs(x), axis=1)
    left_out = _coefficient_bars(ax, fit, np.arange(len(x)), values)
    marks.titled(ax, "Solution", "x" if plain else "length of the row of x")
    return f"The weight of each column.{left_out}"


def predictions(ax: Any, applied: Applied) -> str:
    values = applied.values.real
    shown = marks.largest(values[:, 0], len(values))
    if len(values) <= marks.MOST_BARS:
        names = [marks.name_of(applied.row_names, i) for i in shown]
        reach = values[shown, 2] - values[shown, 0] if applied.headings[-1] == "upper" else None
        marks.bars(ax, names, values[shown, 0], reach)
        marks.titled(ax, "Predictions", applied.headings[0])
        return "The rows, from the highest prediction down. Any lines are the intervals."
    sample = marks.scatter(ax, np.arange(1, len(values) + 1), values[shown, 0])
    marks.titled(ax, "Predictions", "rank of the row", applied.headings[0])
    return f"The rows, from the highest prediction down.{sample}"


def path(ax: Any, result: SubsetPath) -> str:
    values, title = getattr(result, result.criterion), TITLES[result.criterion]
    marks.curve(ax, result.sizes, values, result.k)
    caption = f"{'Higher' if result.criterion == 'adjusted_r2' else 'Lower'} is better."
    if (unproven := np.array([fit.certificate.status != "optimal" for fit in result.fits])).any():
        ax.plot(result.sizes[unproven], values[unproven], "o", color=marks.MAIN, mfc="white")
        caption += " At a hollow point, the subset is not proven to be the best."
    marks.titled(ax, "Subset path", "columns in the subset", title)
    return caption


def error_by_size(ax: Any, result: SubsetPath) -> str:
    marks.curve(ax, result.sizes, left := 100 * (1 - result.r2), result.k)
    marks.log_if_wide(ax, left)
    marks.titled(ax, "Error against size", "columns in the subset", "% of the variance left")
    return "The error on the fitted rows. More columns always lower it, even useless ones."


def members(ax: Any, result: SubsetResult | SubsetPath) -> str:
    """Which columns each subset of a path holds, or each runner-up."""
    if isinstance(result, SubsetPath):
        fits, first, unit = result.fits[:_MOST_SUBSETS], int(result.sizes[0]), "size"
    else:
        fits, first, unit = (result, *result.runners_up)[:_MOST_SUBSETS], 1, "rank"
    used = list(dict.fromkeys(j for fit in fits for j in fit.support.tolist()))
    shown = used[: marks.MOST_BARS]
    for place, fit in enumerate(fits, first):
        rows = np.flatnonzero(np.isin(shown, fit.support))
        colours = np.where(fit.coef[shown][rows] < 0, marks.ACCENT, marks.MAIN)
        ax.barh(rows, 0.86, 0.8, place - 0.43, color=colours)
    marks.name_rows(ax, [marks.name_of(result.column_names, j) for j in shown], least=6)
    marks.whole_numbers(ax.xaxis)
    ax.set_xlim(first - 0.5, first + len(fits) - 0.5)
    marks.titled(ax, "Columns in each subset", unit)
    caption = "Blue is a positive coefficient, and orange a negative one."
    return caption + marks.some(len(shown), len(used), "columns that enter first")


def _coefficient_bars(
    ax: Any, fit: Any, places: Array, values: Array, reach: Array | None = None
) -> str:
    shown = marks.largest(np.abs(values))
    names = [marks.name_of(fit.column_names, j) for j in places[shown]]
    marks.bars(ax, names, values[shown], None if reach is None else np.abs(reach[shown]))
    return marks.some(len(shown), len(values), "largest")


def _target(fit: RegressionResult) -> str:
    return marks.text(fit.target or "y")
