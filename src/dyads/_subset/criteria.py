"""Figures that choose among the sizes of a path.

AIC is that of Akaike (1974), BIC that of Schwarz (1978), extended BIC that of Chen and Chen (2008)
with gamma = 1, and Cp that of Mallows (1973).
"""

import math

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._subset.charge import Charge, log_choices
from dyads._subset.fit import EXACT, span
from dyads._subset.problem import ColumnView, SubsetProblem
from dyads._subset.request import Request

TITLES = {
    "bic": "BIC",
    "ebic": "Extended BIC",
    "aic": "AIC",
    "cp": "Cp",
    "adjusted_r2": "Adjusted R²",
    "cv": "Cross-validation",
}
CRITERIA = tuple(TITLES)
INFORMATION = CRITERIA[:-1]  # those that follow from a fit's RSS and its number of coefficients
_TIE = 1e-11
NO_CP = (
    "Cp needs the noise variance from the fit on all columns, which this data does not give: that "
    "takes more rows than columns, and a fit that is not exact. Choose by 'ebic' or 'cv'."
)


def chosen(criterion: str, values: Array, sizes: Array, aic: Array) -> int:
    """The place of the best value. Among equals it is the smallest size, and then the least AIC."""
    if criterion == "cp" and np.isnan(values).all():
        raise InputError(NO_CP)
    signed = np.where(np.isnan(values), np.inf, -values if criterion == "adjusted_r2" else values)
    finite = np.abs(signed[np.isfinite(signed)])
    equal = signed <= signed.min() + (_TIE * np.median(finite) if finite.size else 0)
    return int(np.lexsort((aic, sizes, ~equal))[0])


def charging(
    problem: SubsetProblem, criterion: str, request: Request, noise: float = math.nan
) -> SubsetProblem:
    """The problem of the best subset of a size by this criterion."""
    if not problem.grouped:
        return problem
    room, forced = problem.room, problem.forced
    paid = len(span(problem, tuple(range(forced))).columns) - forced
    rows, most = room + request.intercept, request.most_coefficients(room, forced + paid)
    charge = Charge(criterion, rows, room, most, noise, problem.count, forced, paid)
    return problem.under(charge)


def may_give_cp(problem: SubsetProblem) -> bool:
    """A few more columns than rows may still be dependent enough to leave a residual."""
    return 0 < problem.Z.shape[1] <= 4 * problem.room


def information(
    problem: SubsetProblem,
    sizes: Array,
    rss: Array,
    freedom: Array,
    rows: int,
    y_length: float,
    noise: float,
) -> dict[str, Array]:
    """From each fit's `rss` where y has length 1, and the degrees of `freedom` of its columns."""
    spare = np.where(problem.room - freedom > 1e-6, problem.room - freedom, np.nan)
    used, picks, count = rows - spare, sizes - problem.forced, problem.count - problem.forced
    with np.errstate(divide="ignore"):
        deviance = rows * (np.log(rss / rows) + 2 * np.log(y_length))
    bic = deviance + used * math.log(rows)
    return {
        "adjusted_r2": 1 - rss * problem.room / spare if y_length else spare * np.nan,
        "aic": deviance + 2 * used,
        "bic": bic,
        "ebic": bic + 2 * log_choices(count, picks),
        "cp": rss / noise - rows + 2 * used,
    }


def aic_from(bic: Array, rss: Array, rows: int) -> Array:
    """For a path that was saved without its AIC."""
    with np.errstate(all="ignore"):
        deviance = rows * np.log(rss / rows)
        return np.where(rss > 0, deviance + 2 * (bic - deviance) / np.log(rows), bic)


def noise_variance(problem: SubsetProblem) -> float:
    """From the fit on all columns without a ridge; NaN if that leaves nothing to go by."""
    Z = problem.Z
    if isinstance(Z, ColumnView) or not may_give_cp(problem):
        return math.nan
    lengths = np.maximum(np.linalg.norm(Z, axis=0), 1e-300)
    rank, rss = Z.shape[1], float(np.sum(problem.y[Z.shape[1] :] ** 2))
    triangular = len(Z) > rank and not np.tril(Z, -1).any()
    if not (triangular and (np.abs(Z.diagonal()) > 1e-3 * lengths).all()):
        Q, R, order = scipy.linalg.qr(Z / lengths, mode="economic", pivoting=True)
        noise = (problem.floor / lengths)[order[: len(R)]]
        Q = Q[:, np.abs(R.diagonal()) > 4 * np.minimum(noise + np.median(noise), 1e-4)]
        rank, rss = Q.shape[1], float(np.sum((problem.y - Q @ (problem.y @ Q)) ** 2))
    spare = problem.room - rank
    return rss / spare if spare > 0 and rss > EXACT**2 else math.nan
