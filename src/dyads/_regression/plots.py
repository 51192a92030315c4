"""What the result of `regress` draws."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from dyads._base.labels import shortened
from dyads._outofcore.arrays import on_host
from dyads._results.charts import Bars, Points, largest_bars, names_at
from dyads._results.row_groups import row_groups

if TYPE_CHECKING:
    from dyads._regression.result import RegressionResult


def residuals(fit: "RegressionResult", *, color: Any = None) -> Points:
    return Points(
        title="Residuals",
        x_label=f"fitted {_target(fit)}",
        y_label="residual",
        caption="A level band is good. A curve means a missing term, and a fan unequal noise.",
        x=on_host(fit.fitted),
        y=on_host(fit.residuals),
        names=fit.row_names,
        groups=row_groups(fit, color, len(fit.fitted)),
        rules=(None, 0),
    )


def observed_against_fitted(fit: "RegressionResult", *, color: Any = None) -> Points:
    fitted = on_host(fit.fitted)
    return Points(
        title="Fit",
        x_label=f"fitted {_target(fit)}",
        y_label=f"observed {_target(fit)}",
        caption="A row that is fitted exactly lies on the line.",
        x=fitted,
        y=fitted + on_host(fit.residuals),
        groups=row_groups(fit, color, len(fitted)),
        diagonal=True,
    )


def quantiles(fit: "RegressionResult") -> Points:
    errors = np.sort(on_host(fit.residuals)).astype(float)
    errors /= np.abs(errors).max() or 1
    return Points(
        title="Normal quantiles",
        x_label="normal quantile",
        y_label="standardised residual",
        caption="Normal errors follow the line. Ends that bend away from it are heavy tails.",
        x=scipy.special.ndtri((np.arange(len(errors)) + 0.5) / len(errors)),
        y=(errors - errors.mean()) / (errors.std() or 1),
        diagonal=True,
    )


def influence(fit: "RegressionResult", *, color: Any = None) -> Points:
    return Points(
        title="Influence",
        x_label="leverage",
        y_label="Cook's distance",
        caption="Rows to the right are unusual. Leaving out a high one would change the fit most.",
        x=fit.leverage,
        y=np.nan_to_num(fit.cooks_distance),
        names=fit.row_names,
        groups=row_groups(fit, color, len(fit.fitted)),
    )


def coefficients(fit: "RegressionResult") -> Bars:
    """Without an intercept the columns were not centred, and their spread is not known."""
    scaled, shown = fit.has_intercept or bool(fit.absorbed), fit.predictor.leading()
    spread = fit.predictor.spread if scaled else np.ones(len(fit.coef))
    reach = (fit.confidence_intervals()[1] - fit.coef) * spread
    lines = " Lines are 95% confidence intervals." * bool(np.isfinite(reach).any())
    loose = " Those with no line are not estimable." * bool(lines and not fit.estimable.all())
    step = "one standard deviation" if scaled else "one unit"
    rest = " Dummies of columns with many levels are left out." * (len(shown) < len(spread))
    return largest_bars(
        names_at(fit.column_names, shown.tolist()),
        (fit.coef * spread)[shown],
        reach[shown],
        title="Coefficients",
        x_label="coefficient" + " times the column's standard deviation" * scaled,
        caption=f"How the fit changes when a column rises by {step}.{lines}{loose}{rest}",
    )


def _target(fit: "RegressionResult") -> str:
    return shortened(fit.target or "y")
