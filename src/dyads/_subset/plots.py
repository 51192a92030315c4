"""What the results of `best_subset` and `subset_path` draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dyads._base.arrays import Array
from dyads._results.charts import MOST_BARS, Bars, Curve, SignGrid, largest_bars, names_at, some

if TYPE_CHECKING:
    from dyads._subset.result import SubsetPath, SubsetResult

_MOST_SUBSETS = 40


def coefficients(fit: "SubsetResult | SubsetPath") -> Bars:
    return largest_bars(
        names_at(fit.column_names, fit.support),
        fit.coef[fit.support],
        title="Coefficients",
        x_label="coefficient",
        caption="Each is in its own column's units, so a longer bar need not matter more.",
    )


def members(fits: Sequence["SubsetResult"], first: int, unit: str) -> SignGrid:
    """Which columns each subset holds. The subsets are numbered from `first`."""
    fits = fits[:_MOST_SUBSETS]
    used = list(dict.fromkeys(j for fit in fits for j in fit.support.tolist()))
    shown = used[:MOST_BARS]
    signs = [np.isin(shown, fit.support) * np.where(fit.coef[shown] < 0, -1, 1) for fit in fits]
    return SignGrid(
        title="Columns in each subset",
        x_label=unit,
        caption="Blue is a positive coefficient, and orange a negative one."
        + some(len(shown), len(used), "columns that enter first"),
        names=names_at(fits[0].column_names, shown),
        first=first,
        signs=np.column_stack(signs),
    )


def criterion_by_size(path: "SubsetPath", values: Array, name: str) -> Curve:
    caption = f"{'Higher' if path.criterion == 'adjusted_r2' else 'Lower'} is better."
    unproven = np.array([fit.certificate.status != "optimal" for fit in path.fits])
    if unproven.any():
        caption += " At a hollow point, the subset is not proven to be the best."
    return Curve(
        title="Subset path",
        x_label="columns in the subset",
        y_label=name,
        caption=caption,
        x=path.sizes,
        y=values,
        chosen=path.k,
        hollow=unproven,
    )


def error_by_size(path: "SubsetPath") -> Curve:
    return Curve(
        title="Error against size",
        x_label="columns in the subset",
        y_label="% of the variance left",
        caption="The error on the fitted rows. More columns always lower it, even useless ones.",
        x=path.sizes,
        y=100 * (1 - path.r2),
        scale="log if wide",
        chosen=path.k,
    )
