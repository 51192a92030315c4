"""The certificate of a subset. Only the lower bound is taken on trust from the search."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arguments import tolerance as default_tolerance
from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, Status
from dyads._subset.fit import EXACT, MOST_ROUNDING, Fit, Score, refit
from dyads._subset.neighbours import swaps
from dyads._subset.problem import EPS, Problem, Units
from dyads._subset.standard import Standard

_SPARE_SWAPS = 16  # screened beyond those needed, in case a refit refutes some


class Ending(Enum):
    """Why a search may have left a gap."""

    NOT_TRIED = "no proof was tried, since time_limit is 0"
    NO_BOUND = "with more columns than rows, a proof is out of reach without a strong enough ridge"
    TOO_WIDE = "a proof is out of reach with so many columns"
    ROUNDING = "rounding in the fits is too large for a proof"
    OUT_OF_TIME = "the time limit ran out"
    INTERRUPTED = "the search was interrupted"
    UNSETTLED = "the swaps ended early"

    @property
    def cut_short(self) -> bool:
        return self in (Ending.OUT_OF_TIME, Ending.INTERRUPTED, Ending.UNSETTLED)


@dataclass(frozen=True)
class Evidence:
    """What is known about the rivals of a subset: all others of its size but those ranked above."""

    rank: int  # how many are ranked above
    gain: float  # of the best single swap
    challenger: Score | None  # of the rivals that were fitted, the one that may be lowest
    bound: float  # on all the other rivals
    ending: Ending
    method: str


class Candidate(NamedTuple):
    """A ranked subset, with the very numbers that the result holds."""

    score: Score
    columns: Array  # those with a coefficient
    x: Array  # by least squares, on the standard problem
    coef: Array
    intercept: float


class Returned(NamedTuple):
    """What the returned coefficients and intercept reach, where y has length 1."""

    rss: float
    objective: float
    dtype: np.dtype[Any]


class Measurement(NamedTuple):
    score: Score  # of the least-squares coefficients, before they are rounded
    rss: float  # of the same
    returned: Returned
    gain: float  # of the best single swap, relative to `score`


def measured(
    standard: Standard, problem: Problem, rankings: Iterable[list[Candidate]]
) -> list[Measurement]:
    """Each candidate's objective and that of its best swap, from residuals on the data itself.

    `problem` is the standard one, or its triangular factor. It only says which swap to measure.
    """
    entries, models = [], list[tuple[Array, Array]]()
    for ranking in rankings:
        above = set()
        for one in ranking:
            above.add(one.score.units)
            rival, first = _best_swap(problem, one.score, above), len(models)
            x, bias = standard.inverse_model(one.columns, one.coef, one.intercept)
            # float64 holds x to within the rounding that the score already allows for.
            if (finite := bool(np.isfinite(x).all())) and np.allclose(x, one.x, 4 * EPS, 0):
                models.append((one.columns, x))
            else:
                models += [(one.columns, one.x), (one.columns, x if finite else one.x)]
            entries.append((one, first, len(models) - 1, bias if finite else math.inf, rival))
            models += [] if rival is None else [(rival.columns, rival.x)]
    if len(problem.y) < len(standard.problem.y):
        squares = standard.residual_squares(models)
    else:
        squares = [float(np.sum((problem.y - problem.take(c) @ x) ** 2)) for c, x in models]
    penalties = [float(problem.penalty[columns] @ x**2) for columns, x in models]

    found = []
    for one, exact, rounded, bias, rival in entries:
        rss, objective = squares[exact], squares[exact] + penalties[exact]
        # The residual on centred columns is orthogonal to a constant, so the squares add up.
        own = squares[rounded] + bias * bias
        returned = Returned(own, own + penalties[rounded], one.coef.dtype)
        if not one.score.objective:
            rss = objective = 0.0
            if returned.objective <= (1e3 * EXACT + standard.y_rounding) ** 2:
                returned = returned._replace(rss=0.0, objective=0.0)
        gain = 0.0
        if rival is not None and objective:
            other = squares[rounded + 1] + penalties[rounded + 1] if rival.score.objective else 0
            gain = max(1 - other / objective - max(rival.score.rounding, one.score.rounding), 0)
        found.append(Measurement(one.score._replace(objective=objective), rss, returned, gain))
    return found


def _best_swap(problem: Problem, score: Score, above: Collection[Units]) -> Fit | None:
    """The best fit one swap away, if that is lower, other than the subsets ranked `above`."""
    if not score.objective or len(score.units) in (problem.forced, problem.count):
        return None
    best, lowest = None, score.objective
    nearby = swaps(problem, refit(problem, score.units), len(above) + _SPARE_SWAPS)
    for predicted, units in nearby.below(score.objective):
        if predicted >= lowest:
            break
        if units in above or (other := refit(problem, units)).redundant:
            continue
        rounding = max(other.score.rounding, score.rounding)
        if (highest := other.score.objective + rounding * score.objective) < lowest:
            best, lowest = other, highest
    return best


def certificate(
    score: Score,
    evidence: Evidence,
    *,
    unit: float,
    tol: float,
    passes: int,
    returned: Returned | None = None,
) -> Certificate:
    """`score` has the objective as measured on the data, where y has the length `unit`.

    `returned` has it for the coefficients as they were rounded, and every figure is about those.
    """
    returned = returned or Returned(score.objective, score.objective, np.dtype(float))
    objective, rounding = returned.objective, score.rounding
    lower = min(evidence.bound, score.least, objective)
    if (rival := evidence.challenger) is not None and rival.least < lower:
        lower = rival.least
        if rival.objective >= score.objective * (1 - max(rival.rounding, rounding)):
            rounding = max(rival.rounding, rounding)  # too close to call
    lower = float(max(lower, 0))
    gap = 1 - lower / objective if objective else 0.0
    # The share of the objective that is due to rounding the coefficients. A swap wins it back too.
    loss = max(1 - score.objective / objective - score.rounding, 0) if objective else 0.0
    error = evidence.gain + loss * (1 - evidence.gain)
    tolerance = max(tol, 3 * min(rounding + loss, MOST_ROUNDING))
    # Beside a residual near zero any rounding is a large share, and yet harms no prediction.
    nearly_exact = 3 * loss > tolerance and objective**0.5 <= default_tolerance(
        None, returned.dtype
    )
    tolerance = min(tolerance + loss, 1) if nearly_exact else tolerance
    rivals = f"subset of size {len(score.units):,}"
    rivals += f" but the {evidence.rank:,} ranked above" if evidence.rank else ""
    status: Status = "optimal"
    if not objective:
        claim = "The fit is exact: its residual is zero but for rounding."
    elif loss > tolerance or not math.isfinite(objective):
        status, claim = "unfinished", _spoiled(loss, returned)
    elif gap > tolerance or error > tolerance:
        status, claim = _unproven(evidence.ending, error <= tolerance, gap, rivals)
    elif nearly_exact:
        claim = (
            f"The fit is exact to {objective**0.5:.1e} of y's length. Rounding the coefficients to "
            f"{returned.dtype} causes {loss:.1%} of its objective; but for that, no {rivals} is "
            "better."
        )
    else:
        claim = f"No {rivals} has an objective lower by more than {tolerance:.1g} of this one's"
        claim += "." if tolerance == tol else ", which is as close as rounding in the fits allows."
    return Certificate(
        status=status,
        claim=claim,
        error=error,
        tolerance=tolerance,
        method=evidence.method,
        passes=passes,
        objective=objective * unit * unit,
        lower_bound=lower * unit * unit,
        gap=gap,
    )


def _spoiled(loss: float, returned: Returned) -> str:
    if not math.isfinite(returned.objective):
        return f"The coefficients do not fit in {returned.dtype}. Change the units of X or y."
    remedy = "Pass float64 data" if returned.dtype == np.float32 else "Centre the columns"
    return (
        f"Rounding the coefficients and the intercept causes {loss:.1%} of the objective, so they "
        f"are not the best for these columns. {remedy}, or add a ridge."
    )


def _unproven(ending: Ending, settled: bool, gap: float, rivals: str) -> tuple[Status, str]:
    if not (settled or ending.cut_short):
        ending = Ending.UNSETTLED
    swap = f"{'No' if settled else 'A'} single swap of columns improves the fit"
    if gap < 0.999:  # rounded up, since it is a bound
        swap += f", and no {rivals} is better by more than {100.5 * gap:.3g}% of the objective"
    claim = f"{swap}. It is not proven to be the best: {ending.value}."
    return "unfinished" if ending.cut_short else "converged", claim
