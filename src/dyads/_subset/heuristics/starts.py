"""Fresh starts for a local search that greedy steps may have misled."""

import math
from collections.abc import Iterator

import numpy as np

from dyads._subset.fit import SubsetFit, outside, refit
from dyads._subset.heuristics.beam import beam
from dyads._subset.heuristics.relevance import relevant
from dyads._subset.neighbours import drop_costs, gains, lowest
from dyads._subset.problem import SubsetProblem, Terms

_CLEAR = 6  # the best of p columns of noise gains about 2 log(p) variances; this is thrice that
_CELLS = 1 << 22
_WIDEST_BEAM, _FROM_BEAM = 1000, 4
_ROUNDS, _ENTERING = 100, 8  # for the non-negative fit: passes, and the fewest terms tried in one
_OVERHEAD = 300  # a beam's work on each column, beside the product, in multiply-adds


def doubtful(problem: SubsetProblem, fit: SubsetFit) -> bool:
    """Whether fresh starts apply, and some chosen column gains little more than noise could."""
    size = len(fit.score.terms)
    if problem.grouped or problem.positive:
        return False
    if not (problem.forced + 2 < size < problem.room and fit.score.objective):
        return False
    noise = fit.score.objective / (problem.room - size)
    return bool(drop_costs(problem, fit).min() < _CLEAR * math.log(problem.count) * noise)


def fresh_starts(
    problem: SubsetProblem, fit: SubsetFit, work: float, deadline: float
) -> Iterator[Terms]:
    """Subsets about as large as the fit's, for some `work` multiply-adds by each method."""
    held, n = refit(problem, tuple(range(problem.forced))), len(problem.y)
    picks = len(fit.score.terms) - problem.forced
    promise = sum(gains(problem, f) / f.score.objective for f in (held, fit))
    columns = lowest(-np.asarray(promise), _CELLS // n)
    columns = np.union1d(columns[columns >= problem.forced], fit.score.terms[problem.forced :])
    Z, y = outside(problem, held, columns)[0][:n], held.residual[:n]

    if n <= len(columns) <= work / (8 * n * n) and 2 * picks < n:
        noise = max(fit.score.objective / (4 * n), 1e-10 * (y @ y))
        yield (*held.score.terms, *columns[relevant(Z, y, picks, noise, deadline)].tolist())
    width = work / (picks * (len(columns) * (n + _OVERHEAD) + 20 * picks * n))
    if (width := int(min(width, _CELLS / max(len(columns), picks * n), _WIDEST_BEAM))) > 1:
        for found in beam(Z, y, problem.penalty[columns], picks, width, deadline)[:_FROM_BEAM]:
            yield (*held.score.terms, *columns[found].tolist())


def nonnegative_optimum(problem: SubsetProblem, fit: SubsetFit, most: int) -> SubsetFit | None:
    """The non-negative fit on all terms, without those at zero, if it keeps within `most` terms.

    That problem is convex, so a fit to which no term can add is its optimum.
    """
    for _ in range(_ROUNDS):
        terms, gain = fit.score.terms, gains(problem, fit)
        entering = lowest(np.where(gain < 0, np.inf, -gain), max(_ENTERING, len(terms) // 2))
        if not (entering.size and fit.objective):
            return fit
        wider = refit(problem, (*terms, *entering.tolist()))
        used = np.searchsorted(problem.starts, wider.columns[wider.x > 0], "right") - 1
        kept = tuple(sorted({*terms[: problem.forced], *used.tolist()}))
        if kept == terms and entering.size == np.sum(gain >= 0):  # their gains were rounding
            return fit
        if kept == terms or len(kept) > most:
            break
        fit = refit(problem, kept)
    return None
