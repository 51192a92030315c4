"""What the results of `best_subset` and `subset_path` draw."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dyads._base.arrays import Array
from dyads._results.charts import (
    MOST_BARS,
    Bars,
    Curve,
    Names,
    Plot,
    SignGrid,
    largest,
    largest_bars,
    names_at,
    some,
)
from dyads._subset.criteria import TITLES

if TYPE_CHECKING:
    from dyads._subset.result import SubsetPath, SubsetResult

_MOST_SUBSETS = 40


def of_path(path: "SubsetPath") -> dict[str, Plot]:
    fits, name = [path._candidates[at] for at in path._preferred], path.criterion
    filled = [fit for fit in fits if fit.k] or fits
    found: dict[str, Plot] = {
        "path": partial(criterion_by_size, fits, path._figure(name)[path._preferred], name, path.k),
        "subsets": partial(members, filled, filled[0].k, "size"),
        "error": partial(error_by_size, fits, path.k),
    }
    if path.k:
        found["coefficients"] = partial(coefficients, path.best())
    if path.k and path.known_frequency is not None:
        found["selection"] = partial(selection, path.column_names, path.known_frequency)
    return found


def coefficients(fit: "SubsetResult") -> Bars:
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


def criterion_by_size(
    fits: Sequence["SubsetResult"], values: Array, criterion: str, k: int
) -> Curve:
    caption = f"{'Higher' if criterion == 'adjusted_r2' else 'Lower'} is better."
    unproven = np.array([fit.certificate.status != "optimal" for fit in fits])
    if unproven.any():
        caption += " At a hollow point, the subset is not proven to be the best."
    return Curve(
        title="Subset path",
        x_label="columns in the subset",
        y_label=TITLES[criterion],
        caption=caption,
        x=np.array([fit.k for fit in fits]),
        y=values,
        chosen=k,
        hollow=unproven,
    )


def error_by_size(fits: Sequence["SubsetResult"], k: int) -> Curve:
    return Curve(
        title="Error against size",
        x_label="columns in the subset",
        y_label="% of the variance left",
        caption="The error on the fitted rows. More columns always lower it, even useless ones.",
        x=np.array([fit.k for fit in fits]),
        y=np.array([100 * (1 - fit.r2) for fit in fits]),
        scale="log if wide",
        chosen=k,
    )


def selection(names: Names | None, shares: Array) -> Bars:
    taken = int(np.count_nonzero(shares))
    shown = largest(shares, min(taken, MOST_BARS))
    return Bars(
        title="How stable the choice is",
        x_label="% of the folds that chose the column",
        caption="A column that few of the folds chose owes its place to some of the rows."
        + some(len(shown), taken, "most often chosen"),
        names=names_at(names, shown),
        values=100 * shares[shown],
    )
