"""The least-squares fit of one subset, by Householder QR. Every answer comes from here."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from dyads._base.arrays import Array
from dyads._matrices.rows import squared_lengths
from dyads._subset.problem import ColumnView, SubsetProblem, Terms

EXACT = 1e-12  # a residual below this share of y is rounding
MOST_ROUNDING = 1e-3  # an objective with fewer digits than this is not proven to be the least
_BATCH_CELLS = 1 << 22
_RECENT_FITS, _RECENT_CELLS = 64, 1 << 15  # how many are remembered, and the size of each
_CLEAR_SIGN = 1e-4  # columns this far from dependent give x to the square of it


class SubsetScore(NamedTuple):
    objective: float  # zero for an exact fit
    terms: Terms
    rounding: float  # relative, in the objective

    @property
    def least(self) -> float:
        """The lowest that the objective may be in exact arithmetic."""
        return self.objective * (1 - self.rounding)


def beats(new: SubsetScore, old: SubsetScore) -> bool:
    """Whether the difference is more than rounding."""
    return new.objective < old.objective * (1 - min(max(new.rounding, old.rounding), 0.5))


@dataclass(frozen=True)
class SubsetFit:
    """``Q R = [Z; diag(sqrt(penalty))]`` on the kept columns, and W is the inverse of R.

    Where signs are constrained, x may hold zeros, whose columns the residual leans against.
    """

    score: SubsetScore
    objective: float  # that of the score, without any charge
    columns: Array  # without those that depend on earlier ones
    Q: Array
    W: Array
    x: Array
    residual: Array  # with a row for each penalty, like Q
    noise: float  # sum of floor² diag(W W'); at 1, rounding could make the columns dependent
    redundant: bool  # a column that was free to stay out adds nothing


def inverse(R: Array) -> Array:
    """The inverse of an upper triangular factor, in which a zero pivot counts as a tiny one."""
    R = np.array(R, order="F")
    np.fill_diagonal(R, np.where(np.abs(R.diagonal()) < 1e-18, 1e-18, R.diagonal()))
    return np.asarray(lapack.dtrtri(R, overwrite_c=True)[0]) if len(R) else R


def refit(problem: SubsetProblem, terms: Terms) -> SubsetFit:
    """The fit by which a subset is ranked."""
    terms, recent = tuple(sorted(terms)), problem.recent_fits
    if terms in recent:
        return cast(SubsetFit, recent[terms])
    fit = span(problem, terms)
    fit = _nonnegative(problem, fit) if problem.positive else fit
    if problem.charge is not None:
        charged = float(problem.charged(fit.objective, len(terms), len(fit.columns)))
        fit = replace(fit, score=fit.score._replace(objective=charged))
    if len(recent) >= _RECENT_FITS:
        del recent[next(iter(recent))]
    if fit.Q.size <= _RECENT_CELLS:
        recent[terms] = fit
    return fit


def span(problem: SubsetProblem, terms: Terms, columns: Array | None = None) -> SubsetFit:
    """The fit with free signs and no charge, on all the terms' columns or on these."""
    terms = tuple(sorted(terms))
    wanted = columns = problem.columns_of(terms) if columns is None else columns
    block, d = problem.take(columns), len(problem.y)
    while True:
        k = len(columns)
        A = np.zeros((d + k, k), order="F")
        A[:d] = block
        np.fill_diagonal(A[d:], np.sqrt(problem.penalty[columns]))
        Q, R = np.linalg.qr(A)
        W = inverse(R)
        with np.errstate(all="ignore"):
            noise = np.cumsum(squared_lengths(problem.floor[columns, None] * W, axis=0))
        if not k or noise[-1] < 1:
            break
        first = np.argmin(noise < 1)
        columns, block = np.delete(columns, first), np.delete(block, first, axis=1)
    z = problem.y @ Q[:d]
    residual = -(Q @ z)
    residual[:d] += problem.y
    residual -= Q @ (residual @ Q)
    # W z would be as close to x, but its fit is worse by far when columns are nearly dependent.
    x, objective = lapack.dtrtrs(R, z)[0] if k else z, float(residual @ residual)
    slack = float(rounding_of(problem, x))
    saturated = k >= problem.room and not problem.penalty[columns].any()
    if saturated or objective <= min(max(EXACT, slack), 1e3 * EXACT) ** 2:
        score = SubsetScore(0.0, terms, 0.0)
    else:
        score = SubsetScore(
            objective, terms, min(2 * slack / math.sqrt(objective) + problem.drift, 1)
        )
    free = problem.starts[problem.forced]
    redundant = not problem.grouped and np.sum(columns >= free) < np.sum(wanted >= free)
    closeness = float(noise[-1]) if k else 0.0
    return SubsetFit(score, score.objective, columns, Q, W, x, residual, closeness, bool(redundant))


def _nonnegative(problem: SubsetProblem, free: SubsetFit) -> SubsetFit:
    """By the active-set method of Lawson and Hanson (1974), from the fit with free signs."""
    terms, fit = free.score.terms, free
    wanted = problem.columns_of(terms)
    if len(free.columns) == len(wanted) and (free.x > 0).all():
        return free
    while not (fit.x > 0).all():
        fit = span(problem, terms, fit.columns[fit.x > 0])
    visited, waiting = {frozenset(fit.columns)}, np.setdiff1d(wanted, fit.columns)
    while waiting.size and fit.objective:
        V, usable = outside(problem, fit, waiting)
        lengths = np.sqrt(squared_lengths(V, axis=0) + problem.penalty[waiting])
        pulls = fit.residual @ V / np.where(usable, lengths, np.inf)
        if pulls[best := int(pulls.argmax())] <= rounding_of(problem, fit.x):
            break
        other = _entered(problem, fit, waiting[best])
        if frozenset(other.columns) in visited:  # only rounding made it look useful
            waiting = np.delete(waiting, best)
        else:
            visited.add(frozenset(other.columns))
            fit, waiting = other, np.setdiff1d(wanted, other.columns)
    if len(free.columns) < len(wanted):  # of dependent columns, keep those that are used
        free = span(problem, terms, np.r_[fit.columns, np.setdiff1d(wanted, fit.columns)])
    x = (free.columns[:, None] == fit.columns) @ fit.x
    residual = np.r_[fit.residual[: len(problem.y)], -np.sqrt(problem.penalty[free.columns]) * x]
    return replace(
        free, score=fit.score, objective=fit.objective, x=x, residual=residual, redundant=False
    )


def _entered(problem: SubsetProblem, fit: SubsetFit, column: int) -> SubsetFit:
    """Move towards the fit with one more column, and drop each coefficient that reaches zero."""
    columns, x = np.r_[fit.columns, column], np.r_[fit.x, 0]
    while True:
        goal = span(problem, fit.score.terms, columns)
        if (goal.x > 0).all():
            return goal
        x = x[np.isin(columns, goal.columns)]
        shares = np.where(goal.x > 0, np.inf, x / np.maximum(np.abs(x - goal.x), 1e-300))
        first = shares.argmin()
        columns, x = (np.delete(v, first) for v in (goal.columns, x + shares[first] * (goal.x - x)))


def rounding_of(problem: SubsetProblem, x: Array) -> Array:
    """By how much rounding may change the length of the residual."""
    return 8 * problem.eps * (1 + np.abs(x).sum(axis=-1))


def least_objectives(problem: SubsetProblem, subsets: list[Terms]) -> Array:
    """`SubsetScore.least` for many subsets, cheaply, or 0 where that takes a refit."""
    d, sizes, least = len(problem.y), np.array([*map(len, subsets)]), np.zeros(len(subsets))
    if problem.grouped or isinstance(problem.Z, ColumnView) or d * sizes.sum() > _BATCH_CELLS:
        return least
    for k in np.unique(sizes).tolist():
        places, diagonal = np.flatnonzero(sizes == k), np.arange(k)
        columns = np.array([subsets[place] for place in places], np.intp)
        A = np.zeros((len(places), k + 1, d + k))
        A[:, :k, :d], A[:, k, :d] = problem.Z.T[columns], problem.y
        A[:, diagonal, d + diagonal] = np.sqrt(problem.penalty[columns])
        R = np.asarray(np.linalg.qr(A.mT, mode="r"))
        sound = (np.abs(R[:, diagonal, diagonal]) > problem.floor[columns]).all(axis=1)
        R, places = R[sound], places[sound]
        x, length = np.linalg.solve(R[:, :k, :k], R[:, :k, k:])[:, :, 0], np.abs(R[:, k, k])
        least[places] = length * (length * (1 - problem.drift) - 2 * rounding_of(problem, x))
        if problem.positive:  # raising a negative coefficient to zero costs x² / |W|²
            W = np.linalg.norm(np.linalg.inv(R[:, :k, :k]), axis=2)
            deficits = (-x / W - _CLEAR_SIGN**2 * k).max(axis=1, initial=0)
            least[places] += 0.99 * deficits**2 * (W.max(axis=1, initial=0) < 1 / _CLEAR_SIGN)
    return np.where(least > (1e3 * EXACT) ** 2, least, 0)


def outside(problem: SubsetProblem, fit: SubsetFit, columns: Array) -> tuple[Array, Array]:
    """What is left of other columns after the fit's own, and which of them keep more than noise.

    The rows are those of `SubsetFit.Q`, so a column's own penalty is not among them.
    """
    block = problem.take(columns)
    P = fit.Q[: len(block)].T @ block
    V = -(fit.Q @ P)
    V[: len(block)] += block
    squares = squared_lengths(V, axis=0) + problem.penalty[columns]
    return V, squares > noise_squares(problem, fit, columns, fit.W @ P)


def noise_squares(
    problem: SubsetProblem, fit: SubsetFit, columns: Array | slice, coefficients: Array
) -> Array:
    """The squared distance from the fit's span below which a column depends on it."""
    carried = problem.floor[fit.columns] ** 2 @ coefficients**2
    return (problem.floor[columns] ** 2 + carried) / (1 - fit.noise)


def unit_gram(V: Array, penalty: Array, residual: Array) -> tuple[Array, Array]:
    """The Gram matrix of ``[V residual]`` with penalties, at a unit diagonal; and the scales."""
    both = np.c_[V, residual]
    lengths = np.sqrt(squared_lengths(both, axis=0) + np.r_[penalty, 0])
    both /= np.where(lengths > 0, lengths, 1)
    G = both.T @ both
    np.fill_diagonal(G, lengths > 0)
    return G, lengths
