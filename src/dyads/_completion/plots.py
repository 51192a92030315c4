"""What the result of `complete` draws, beside its scores and loadings."""

from typing import TYPE_CHECKING

import numpy as np

from dyads._completion import views
from dyads._results.charts import Bars, Curve, GapPattern, Points, largest_bars

if TYPE_CHECKING:
    from dyads._completion.result import CompletionResult


def gaps(fit: "CompletionResult") -> GapPattern:
    return GapPattern(
        shape=fit.shape,
        cells=tuple(fit.observed[:, :2].T.astype(np.intp)),
        row_names=fit.row_names,
        column_names=fit.column_names,
    )


def held_out(fit: "CompletionResult") -> Bars:
    if fit.mixed_units:
        with np.errstate(all="ignore"):
            ratios = fit.error_by_column / fit.baseline_by_column
        return largest_bars(
            fit.column_names,
            np.nan_to_num(ratios, posinf=0),
            title="Error on held-out cells",
            x_label="error, over that of the column's mean",
            caption="Shorter is better. At 1, the other columns are of no help.",
        )
    table = views.held_out(fit)
    return Bars(
        title="Error on held-out cells",
        x_label="root mean square error",
        caption=f"A second fit did not see {fit.held_out_cells:,} cells. Shorter is better.",
        names=table.index or (),
        values=table.values[:, 0],
    )


def residuals(fit: "CompletionResult") -> Points:
    fitted = fit.model.predict(*fit.observed[:, :2].T.astype(np.intp))
    return Points(
        title="Residuals",
        x_label="model",
        y_label="observed less model",
        caption="Each point is an observed cell. Errors in the gaps are usually larger.",
        x=fitted,
        y=fit.observed[:, 2] - fitted,
        noun="cells",
        rules=(None, 0),
    )


def spectrum(fit: "CompletionResult") -> Curve:
    return Curve(
        title="Spectrum",
        x_label="factor",
        y_label="strength",
        caption="The size of each factor's part of the model, in the data's units.",
        x=np.arange(1, fit.rank + 1),
        y=np.abs(np.hypot.reduce(fit.left, axis=0) * np.hypot.reduce(fit.right, axis=1)),
        scale="log if wide",
    )
