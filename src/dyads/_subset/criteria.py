"""Figures that choose among the sizes of a path.

BIC is that of Schwarz (1978), extended BIC that of Chen and Chen (2008) with gamma = 1, and Cp that
of Mallows (1973).
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._data.pairing import relative_weights
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix
from dyads._subset.fit import EXACT, refit
from dyads._subset.problem import ColumnView, SubsetProblem
from dyads._subset.request import Request
from dyads._subset.search import search
from dyads._subset.standard import standardised

CRITERIA = ("bic", "ebic", "cp", "adjusted_r2", "cv")
NO_CP = (
    "Cp needs the noise variance from the fit on all columns, which this data does not give: that "
    "takes more rows than columns, and a fit that is not exact. Choose by 'ebic' or 'cv'."
)


def chosen(criterion: str, values: Array) -> int:
    """The place of the best value, or of the first among equals."""
    if criterion == "cp" and np.isnan(values).all():
        raise InputError(NO_CP)
    signed = -values if criterion == "adjusted_r2" else values
    return int(np.argmin(np.where(np.isnan(signed), np.inf, signed)))


def may_give_cp(problem: SubsetProblem) -> bool:
    """A few more columns than rows may still be dependent enough to leave a residual."""
    return 0 < problem.Z.shape[1] <= 4 * problem.room


def information(
    problem: SubsetProblem, sizes: Array, rss: Array, freedom: Array, rows: int, y_length: float
) -> dict[str, Array]:
    """From each fit's `rss` where y has length 1, and the degrees of `freedom` of its columns."""
    spare = np.where(problem.room - freedom > 1e-6, problem.room - freedom, np.nan)
    used, picks, count = rows - spare, sizes - problem.forced, problem.count - problem.forced
    choices = -np.log(count + 1) - scipy.special.betaln(picks + 1, count - picks + 1)
    with np.errstate(divide="ignore"):
        bic = rows * (np.log(rss / rows) + 2 * np.log(y_length)) + used * math.log(rows)
    return {
        "adjusted_r2": 1 - rss * problem.room / spare if y_length else spare * np.nan,
        "bic": bic,
        "ebic": bic + 2 * choices,
        "cp": rss / _noise_variance(problem) - rows + 2 * used,
    }


def _noise_variance(problem: SubsetProblem) -> float:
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


def cross_validation(
    request: Request, sizes: Array, lengths: Array, folds: int, meter: Meter
) -> Array:
    """The mean squared error on held-out rows, with the whole search repeated in each fold."""
    storage, y, labels = storage_of(request.values), request.y, Labels()
    if not np.allclose(standardised(request, storage, labels, meter).lengths, lengths, 1e-9, 0):
        raise InputError(
            "X has changed since the path was found. Call subset_path again, with criterion='cv'."
        )
    weights = np.ones(len(y)) if request.weights is None else request.weights
    rows = np.random.default_rng(request.options.seed).permutation(np.flatnonzero(weights))
    if len(rows) < 3:
        raise InputError("Cross-validation needs at least three rows of positive weight.")
    parts, errors = np.array_split(rows, min(folds, len(rows))), np.zeros(len(sizes))
    options = replace(request.options, n_best=1, time_limit=request.options.time_limit / len(parts))
    for number, held in enumerate(parts, 1):
        training = weights.copy()
        training[held] = 0
        fold = replace(request, weights=relative_weights(training, labels))
        inner = _prefixed(meter, f"fold {number}, ")
        standard = standardised(fold, storage, labels, inner)
        outcome = search(standard.problem, range(sizes[0], sizes[-1] + 1), options, inner)
        if outcome.interrupted:
            raise KeyboardInterrupt
        found = (outcome.rankings[min(size, max(outcome.rankings))] for size in sizes)
        fits = (refit(outcome.problem, ranking.scores[0].terms) for ranking in found)
        models = [standard.model(fit.columns, fit.x) for fit in fits]
        coefs, intercepts = map(np.array, zip(*models, strict=True))
        predicted = Matrix(storage, inner).product(coefs.T)[held] + intercepts
        errors += weights[held] @ (y[held, None] - predicted) ** 2
    return errors / len(rows)


def _prefixed(meter: Meter, prefix: str) -> Meter:
    listener = meter.listener
    return Meter(None if listener is None else lambda text: listener(prefix + text))
