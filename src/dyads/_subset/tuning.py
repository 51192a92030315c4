"""``ridge="auto"``: the error of every ridge and size on held-out rows, and the best ridge.

Each fold runs forward selection for all ridges side by side, so that a step is one product with
the data. For forward selection, see Miller (2002), and for why a subset needs shrinking where the
signal is weak, Mazumder, Radchenko and Dedieu (2023).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._data.table import Table, with_columns, with_rows
from dyads._kernels.threads import single_threaded_blas
from dyads._matrices.intake import storage_of
from dyads._subset.problem import SubsetProblem
from dyads._subset.request import Request
from dyads._subset.search import prepared
from dyads._subset.standard import standardised
from dyads._subset.validation import Fold, Validation, folds_of

_WEAKEST, _STRONGEST = 1e-4, 3.0  # ridges, as shares of a short and a long column's squared length
_MOST_RIDGES, _RATIO = 12, 3.0
_WIDEST_UNITS = 70  # as a power of ten; ratios of squares must stay in range
_CANCELLED = 1e-10  # a share of a column's squared length that is left by rounding alone


class Steps(NamedTuple):
    """Forward selection for each ridge: with ``Q R`` the columns in order, z is Q'y."""

    columns: Array
    R: Array
    z: Array


def tuned(
    request: Request, length: int, fixed: bool, folds: int, meter: Meter
) -> tuple[float, Validation | None]:
    """The best ridge for `length` terms if that is `fixed`, or else for any number up to it.

    In its validation a size counts columns, even where they are grouped. There is none if no
    ridge could matter.
    """
    least = replace(request, ridge=math.ulp(0))  # so that copies stay, as under any ridge
    standard = standardised(least, storage_of(request.values), Labels(), meter)
    problem, lengths = standard.problem, standard.lengths[standard.view.columns]
    if not (problem.count and standard.y_length and (length or not fixed)):
        return 0.0, None
    if np.abs(np.log10(lengths)).max() > _WIDEST_UNITS:
        raise InputError("The columns are too large or too small for a ridge. Change their units.")
    ridges, forced = _ridges(lengths), problem.starts[problem.forced]
    unit = _WEAKEST * lengths.min() ** 2  # a ridge that costs no column any digits
    n, p = problem.Z.shape
    width = round((p - forced) / max(problem.count - problem.forced, 1))  # of a usual term
    steps = int(min(forced + max(length - problem.forced, 0) * width, p))
    held = len(ridges) * (steps * (min(n, 2 * p) + steps) + 6 * p)
    require_memory(8 * held, f"Tuning the ridge for {steps:,} columns", "Ask for fewer.")
    by_fold, orders = [], []
    for fold in folds_of(replace(request, ridge=unit), folds, meter):
        if not fold.standard.problem.count:
            return 0.0, None
        fold.meter.report("trying ridges")
        part = prepared(fold.standard.problem, math.inf if n > 2 * p else 0, fold.meter)
        with single_threaded_blas():
            found = _forward(part, ridges / unit, steps)
        by_fold.append(_held_out_errors(request, fold, found)[:, forced:])
        orders.append(fold.standard.view.columns[found.columns])
    errors, sizes = np.array(by_fold), range(forced, steps + 1)
    best = _best_ridge(errors[:, :, -1:] if fixed else errors)
    supports = [[np.unique(order[best, :size]) for size in sizes] for order in orders]
    return float(ridges[best]), Validation(sizes, errors[:, best].sum(axis=0), supports)


def _best_ridge(errors: Array) -> int:
    """From the errors by fold, ridge and size.

    A weak ridge has the noisier errors, and so wins more often by luck. The next stronger one is
    taken unless it is worse by more than a standard error of the difference.
    """
    sizes = errors.sum(axis=0).argmin(axis=1)
    least = errors[:, np.arange(len(sizes)), sizes]
    best = int(least.sum(axis=0).argmin())
    if not 0 < best < len(sizes) - 1:
        return best
    excess = least[:, best + 1] - least[:, best]
    return best + bool(excess.mean() <= excess.std(ddof=1) / math.sqrt(len(excess)))


def _ridges(lengths: Array) -> Array:
    """Zero, and then equal ratios from next to nothing to a ridge that every column feels."""
    short, long = np.quantile(lengths, [0.25, 1]) ** 2 * [_WEAKEST, _STRONGEST]
    count = min(int(math.log(long / short, _RATIO)) + 1, _MOST_RIDGES)
    return np.r_[0, np.geomspace(short, long, count)]


def _forward(problem: SubsetProblem, multiples: Array, steps: int) -> Steps:
    """For these multiples of the penalty. With nothing to add, a step repeats a column."""
    count, forced = len(multiples), problem.starts[problem.forced]
    each, Q = np.arange(count), np.zeros((count, steps, len(problem.y)))
    columns, R, z = (
        np.zeros((count, steps), np.intp),
        np.zeros((count, steps, steps)),
        np.zeros((count, steps)),
    )
    # For each ridge and column: z'r, and the squared distance from the span.
    t = np.tile(problem.correlations, (count, 1))
    s = 1 + np.outer(multiples - 1, problem.penalty)
    least, gain = _CANCELLED * s + problem.floor**2, np.empty_like(s)
    for step in range(steps):
        np.multiply(t, np.maximum(t, 0) if problem.positive else t, out=gain)
        gain /= np.maximum(s, least)
        gain *= s > least
        j = np.full(count, step) if step < forced else gain.argmax(axis=1)
        useful = gain[each, j] > 0
        j = j if step < forced or not step else np.where(useful, j, columns[:, step - 1])
        distinct, places = np.unique(j, return_inverse=True)
        new = problem.take(distinct).T[places]
        parts = (Q[:, :step] @ new[:, :, None])[:, :, 0] * useful[:, None]
        lengths = np.sqrt(np.where(useful, s[each, j], 1))
        scale = useful / lengths
        Q[:, step] = (new - (parts[:, None] @ Q[:, :step])[:, 0]) * scale[:, None]
        columns[:, step], z[:, step] = j, t[each, j] * scale
        R[:, :step, step], R[:, step, step] = parts, lengths
        row = problem.cross(Q[:, step].T)
        t -= np.multiply(row, z[:, step, None], out=gain)
        s -= np.square(row, out=row)
        s[each, j] = 0
    return Steps(columns, R, z)


def _held_out_errors(request: Request, fold: Fold, found: Steps) -> Array:
    """For each ridge, after each number of steps from none on."""
    standard = fold.standard
    used, places = np.unique(standard.view.columns[found.columns], return_inverse=True)
    X = with_rows(with_columns(Table(request.values), used), fold.held).values
    X = X.toarray() if sp.issparse(X) else X
    Z = (X - standard.centres[0, used] - standard.centres[1, used]) / standard.lengths[used]
    y, errors = request.y[fold.held] - float(standard.y_centre), []
    for own, R, z in zip(places.reshape(found.columns.shape), found.R, found.z, strict=True):
        Qt = scipy.linalg.solve_triangular(R, Z.T[own], trans="T", check_finite=False)
        predicted = np.cumsum(Qt * (standard.y_length * z[:, None]), axis=0)
        errors.append(np.vstack([y, y - predicted]) ** 2 @ fold.shares)
    return np.array(errors)
