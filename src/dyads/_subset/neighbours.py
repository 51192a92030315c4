"""The objective after every single addition or swap, from one pass over the data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import batched
from dyads._matrices.rows import squared_lengths
from dyads._subset.fit import SubsetFit, noise_squares, outside, refit, rounding_of
from dyads._subset.problem import SubsetProblem, Terms

CANCELLED = 1e-6  # a squared distance below this has lost too many digits to 1 - |Q'z|²
SPARE_SWAPS = 16  # listed beyond those needed, in case a refit refutes some
_BLOCK_CELLS = 1 << 22
_CACHED_CELLS = 1 << 16


class Survey(NamedTuple):
    """Each column against a fit."""

    P: Array  # Q'z
    t: Array  # z'r
    s: Array  # the squared distance from the span; infinite for the fit's own columns
    noise: Array  # the s below which the column depends on the fit

    @property
    def usable(self) -> Array:
        """The columns that would add a direction."""
        return (self.s > self.noise) & (self.s < np.inf)


class Swaps(NamedTuple):
    """The best exchanges of one free term of a subset for one outside it."""

    terms: Terms
    predicted: Array  # objectives, in ascending order
    leaving: Array
    entering: Array
    promising: Array  # the terms that come closest to entering, in order

    def below(self, limit: float) -> Iterator[tuple[float, Terms]]:
        for at in np.flatnonzero(self.predicted < limit):
            terms = {*self.terms, int(self.entering[at])} - {int(self.leaving[at])}
            yield float(self.predicted[at]), tuple(sorted(terms))


def survey(problem: SubsetProblem, fit: SubsetFit) -> Survey:
    d = len(problem.y)
    products = problem.correlations[None, :].copy()
    if fit.columns.size:
        products = problem.cross(np.column_stack([fit.Q[:d], fit.residual[:d]]))
    P, t = products[:-1], products[-1]
    s = 1 - squared_lengths(P, axis=0)
    s[problem.columns_of(fit.score.terms)] = np.inf
    near = np.flatnonzero(s < CANCELLED)
    for part in batched(len(near), max(_BLOCK_CELLS // d, 1)):
        columns = near[part]
        V = outside(problem, fit, columns)[0]
        s[columns] = squared_lengths(V, axis=0) + problem.penalty[columns]
        if not _held_at_zero(problem, fit):
            t[columns] = fit.residual @ V
    return Survey(P, t, s, noise_squares(problem, fit, slice(None), fit.W @ P))


def _held_at_zero(problem: SubsetProblem, fit: SubsetFit) -> bool:
    return problem.positive and not fit.x.all()


def gains(problem: SubsetProblem, fit: SubsetFit, seen: Survey | None = None) -> Array:
    """By how much each term would lower the objective; -1 for one that cannot.

    Where signs are constrained, it may be less. Under a charge, any term may be needed to make up
    the number, so the gains are measured from that of the worst.
    """
    seen = seen or survey(problem, fit)
    if problem.charge is None:
        return _additions(problem, fit, seen)[0]
    after = _after_adding(problem, len(fit.score.terms), *_least_with_each(problem, fit, seen))
    after = after.max(initial=0) - after
    after[list(fit.score.terms)] = -1
    return after


def _least_with_each(problem: SubsetProblem, fit: SubsetFit, seen: Survey) -> tuple[Array, Array]:
    """For each term, the least that the objective and the rank may be once it is added."""
    gain, added = _additions(problem, fit, seen)
    return fit.objective - np.maximum(gain, 0), len(fit.columns) + added


def _after_adding(problem: SubsetProblem, size: int, objectives: Array, ranks: Array) -> Array:
    return np.asarray(problem.charged(objectives, size + 1, ranks))


def _additions(problem: SubsetProblem, fit: SubsetFit, seen: Survey) -> tuple[Array, Array]:
    """Each term's gain, and the fewest directions that it adds."""
    usable = helps = seen.usable
    if problem.positive:  # a dependent column can stand in for one that is held at zero
        least = np.where(usable, rounding_of(problem, fit.x) ** 2 * seen.s, seen.noise)
        helps = (usable | _held_at_zero(problem, fit)) & (seen.t > np.sqrt(least))
        helps &= seen.s < np.inf
    single = np.where(helps, seen.t**2 / np.where(helps, np.maximum(seen.s, seen.noise), 1), -1)
    if not problem.grouped:
        return single, usable
    result = np.maximum.reduceat(single, problem.starts[:-1])
    added, idle = np.maximum.reduceat(usable.astype(int), problem.starts[:-1]), result < 0
    for terms, columns, grams in problem.group_grams:
        free = ~idle[terms] | (added[terms] > 0)
        terms, columns, P = terms[free], columns[free], seen.P.T[columns[free]]
        values, vectors = np.linalg.eigh(grams[free] - P @ P.mT)
        parts = (seen.t[columns][:, None] @ vectors)[:, 0]
        result[terms] = np.sum(parts**2 / np.maximum(values, CANCELLED), axis=1)
        clear = values >= np.maximum(CANCELLED, seen.noise[columns].sum(axis=1, keepdims=True))
        added[terms], close = np.maximum(clear.sum(axis=1), added[terms]), ~clear[:, 0]
        for term, own in zip(terms[close], columns[close], strict=True):
            result[term] = _group_gain(problem, fit, own[usable[own]], seen.noise)
    return np.where(idle, -1, result), added


def _group_gain(problem: SubsetProblem, fit: SubsetFit, columns: Array, noise: Array) -> float:
    """From the columns themselves, for a group that nearly depends on the fit."""
    if _held_at_zero(problem, fit):
        return fit.objective
    V = np.r_[outside(problem, fit, columns)[0], np.diag(np.sqrt(problem.penalty[columns]))]
    U, values, _ = np.linalg.svd(V / np.sqrt(noise[columns]), full_matrices=False)
    return float(np.sum((fit.residual @ U[: len(fit.residual), values > 1]) ** 2))


def drop_costs(problem: SubsetProblem, fit: SubsetFit) -> Array:
    """What dropping each free term would add to the objective; for a group, roughly."""
    costs = np.zeros(problem.starts[-1])
    costs[fit.columns] = fit.x**2 / np.sum(fit.W**2, axis=1)
    return np.add.reduceat(costs, problem.starts[:-1])[list(fit.score.terms[problem.forced :])]


def swaps(problem: SubsetProblem, fit: SubsetFit, count: int, promising: int = 0) -> Swaps:
    """The `count` best swaps of a fit, and so many `promising` terms.

    Where signs are constrained a prediction is only a lower bound, so all that may gain are listed.
    """
    terms, free = fit.score.terms, np.array(fit.score.terms[problem.forced :], np.intp)
    if not free.size:
        return Swaps(terms, np.empty(0), free, free, free)
    whole = problem.grouped or (problem.positive and len(fit.columns) < len(terms))
    table = _term_swaps(problem, terms) if whole else _column_swaps(problem, fit)
    table[:, list(terms)] = np.inf
    if problem.positive:
        count += int(np.sum(table < fit.score.least))
    near = lowest(table.min(axis=0), max(count, promising))
    table = table[:, near[:count]]
    rows, places = np.divmod(lowest(table.ravel(), count), max(table.shape[1], 1))
    return Swaps(terms, table[rows, places], free[rows], near[places], near[:promising])


def lowest(values: Array, count: int) -> Array:
    """Where the least finite values are, in order. Among near ties the first place comes first."""
    limit = np.partition(values, count)[count] if count < len(values) else np.inf
    places = np.flatnonzero((values <= limit) & (values < np.inf))
    fraction, exponent = np.frexp(values[places])
    return places[np.argsort(np.ldexp(fraction.round(11), exponent), kind="stable")[:count]]


def _column_swaps(problem: SubsetProblem, fit: SubsetFit) -> Array:
    # Dropping column i frees one direction, along which y has the part b and a column the part a.
    # The objective then changes by b² - (t + a b)² / (s + a²), written here so that b² cancels.
    P, t, s, noise = survey(problem, fit)
    free = fit.columns >= problem.forced
    lengths = np.linalg.norm(fit.W[free], axis=1, keepdims=True)
    directions, b = fit.W[free] / lengths, fit.x[free, None] / lengths
    table, width = np.empty((len(b), len(t))), max(_CACHED_CELLS // len(b), 256)
    with np.errstate(all="ignore"):
        for part in batched(len(t), width):
            a = directions @ P[:, part]
            distance = s[part] + a * a
            change = b * b * s[part] - t[part] * (2 * b * a + t[part])
            if problem.positive:  # a column that would enter below zero adds nothing
                change /= np.maximum(distance, noise[part])
                change = np.where(t[part] + a * b > 0, change, b * b)
            else:
                change = np.where(distance > noise[part], change / distance, np.inf)
            table[:, part] = fit.objective + change
    return table


def _term_swaps(problem: SubsetProblem, terms: Terms) -> Array:
    rows, known = [], problem.additions
    for leaving in terms[problem.forced :]:
        if (rest := tuple(term for term in terms if term != leaving)) not in known:
            if len(known) * problem.count > _BLOCK_CELLS >> 2:
                del known[next(iter(known))]
            fit = refit(problem, rest)
            known[rest] = _least_with_each(problem, fit, survey(problem, fit))
        rows.append(_after_adding(problem, len(rest), *known[rest]))
    return np.array(rows)


class Neighbours:
    """The swaps of each subset that was asked about, so that none costs a second pass."""

    def __init__(self, problem: SubsetProblem, count: int, promising: int) -> None:
        self._problem, self._count, self._promising = problem, count, promising
        self._known: dict[Terms, Swaps] = {}

    def of(self, terms: Terms) -> Swaps:
        if terms not in self._known:
            fit = refit(self._problem, terms)
            self._known[terms] = swaps(self._problem, fit, self._count, self._promising)
        return self._known[terms]
