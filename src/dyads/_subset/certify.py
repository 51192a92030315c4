"""The certificate of a subset. Only the lower bound is taken on trust from the search."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arguments import tolerance as default_tolerance
from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Certificate, Findings, certified
from dyads._base.shortfalls import Shortfall
from dyads._subset.fit import EXACT, MOST_ROUNDING, SubsetFit, SubsetScore, refit
from dyads._subset.neighbours import SPARE_SWAPS, swaps
from dyads._subset.problem import SubsetProblem, Terms
from dyads._subset.standard import Standardisation


@dataclass(frozen=True)
class Rivals:
    """What is known about the rivals of a subset: all others of its size but those ranked above."""

    rank: int  # how many are ranked above
    gain: float  # of the best single swap
    challenger: SubsetScore | None  # of the rivals that were fitted, the one that may be lowest
    bound: float  # on all the other rivals
    ending: Shortfall  # why the search may have left a gap
    method: str
    positive: bool = False  # they have no negative coefficient
    narrow: bool = False  # they have no more coefficients than the subset
    doubt: float = 0.0  # the largest gain of a swap that rounding may hide
    copied: float = 0.0  # what copies that were left out could take off the residual's length


class Candidate(NamedTuple):
    """A ranked subset, with the very numbers that the result holds."""

    score: SubsetScore
    columns: Array  # those that are independent
    x: Array  # by least squares, on the standard problem
    coef: Array
    intercept: float
    freedom: float  # the trace of the hat matrix


class Returned(NamedTuple):
    """What the returned coefficients and intercept reach, where y has length 1."""

    rss: float
    objective: float
    dtype: np.dtype[Any]


class Measurement(NamedTuple):
    score: SubsetScore  # of the least-squares coefficients, before they are rounded
    rss: float  # of the same
    returned: Returned
    gain: float  # of the best single swap, relative to `score`
    doubt: float  # see `Rivals`


def measured(
    standard: Standardisation, problem: SubsetProblem, rankings: Iterable[list[Candidate]]
) -> list[Measurement]:
    """Each candidate's objective and that of its best swap, from residuals on the data itself.

    `problem` is the standard one, or its triangular factor. It only says which swap to measure.
    """
    entries, models = [], list[tuple[Array, Array]]()
    for ranking in rankings:
        above = set()
        for one in ranking:
            above.add(one.score.terms)
            (rival, doubt), first = _best_swap(problem, one.score, above), len(models)
            x, bias = standard.inverse_model(one.columns, one.coef, one.intercept)
            if problem.positive and (one.coef < 0).any():
                bias = math.inf  # the objective of a point outside the constraints
            # float64 holds x to within the rounding that the score already allows for.
            if (finite := bool(np.isfinite(x).all())) and np.allclose(x, one.x, 4 * EPS, 0):
                models.append((one.columns, x))
            else:
                models += [(one.columns, one.x), (one.columns, x if finite else one.x)]
            bias = bias if finite else math.inf
            entries.append((one, first, len(models) - 1, bias, rival, doubt))
            models += [] if rival is None else [(rival.columns, rival.x)]
    if len(problem.y) < len(standard.problem.y):
        squares = standard.residual_squares(models)
    else:
        squares = [float(np.sum((problem.y - problem.take(c) @ x) ** 2)) for c, x in models]
    squares = [
        s if len(c) else float(round(s)) for s, (c, _) in zip(squares, models, strict=True)
    ]  # y itself
    penalties = [float(problem.penalty[columns] @ x**2) for columns, x in models]

    found = []
    for one, exact, rounded, bias, rival, doubt in entries:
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
            other = squares[rounded + 1] + penalties[rounded + 1] if rival.objective else 0
            size, rounding = len(one.score.terms), max(rival.score.rounding, one.score.rounding)
            own = problem.charged(objective, size, len(one.columns))
            gain = max(
                float(1 - problem.charged(other, size, len(rival.columns)) / own) - rounding, 0
            )
        score = one.score._replace(objective=objective)
        found.append(Measurement(score, rss, returned, gain, doubt))
    return found


def _best_swap(
    problem: SubsetProblem, score: SubsetScore, above: Collection[Terms]
) -> tuple[SubsetFit | None, float]:
    """The best fit one swap away, if that is lower, other than the subsets ranked `above`; and
    the gain that rounding may hide in the others."""
    if not score.objective or len(score.terms) in (problem.forced, problem.count):
        return None, 0.0
    fit = refit(problem, score.terms)
    best, score, lowest = None, fit.score, fit.score.objective
    nearby, doubt = swaps(problem, fit, len(above) + SPARE_SWAPS), 2 * score.rounding
    for predicted, terms in nearby.below(score.objective):
        if predicted >= lowest:
            break
        if terms in above or (other := refit(problem, terms)).redundant:
            continue
        rounding = max(other.score.rounding, score.rounding)
        if (highest := other.score.objective + rounding * score.objective) < lowest:
            best, lowest = other, highest
        elif other.score.objective < score.objective <= highest:
            doubt = max(doubt, 1 - other.score.least / score.objective + score.rounding)
    return best, min(doubt, 1)


def certificate(
    score: SubsetScore,
    rivals: Rivals,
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
    lower = min(rivals.bound, score.least, objective)
    if (rival := rivals.challenger) is not None and rival.least < lower:
        lower = rival.least
        if rival.objective >= score.objective * (1 - max(rival.rounding, rounding)):
            rounding = max(rival.rounding, rounding)  # too close to call
    if rivals.copied and score.objective:
        share = min(2 * rivals.copied / math.sqrt(score.objective), 1)
        lower, rounding = lower * (1 - share), rounding + share
    lower = float(max(lower, 0))
    gap = 1 - lower / objective if objective else 0.0
    # The share of the objective that is due to rounding the coefficients. A swap wins it back too.
    loss = max(1 - score.objective / objective - score.rounding, 0) if objective else 0.0
    error = rivals.gain + loss * (1 - rivals.gain)
    tolerance = max(tol, 3 * min(rounding + loss, MOST_ROUNDING))
    # Beside a residual near zero any rounding is a large share, and yet harms no prediction.
    nearly_exact = 3 * loss > tolerance and objective**0.5 <= default_tolerance(
        None, returned.dtype
    )
    tolerance = min(tolerance + loss, 1) if nearly_exact else tolerance
    others = f"subset of size {len(score.terms):,}"
    kinds = ["no negative coefficient"] * rivals.positive
    kinds += ["as few coefficients", "no redundant term"] * rivals.narrow
    others += f" with {' and '.join(kinds)}" if kinds else ""
    others += f" but the {rivals.rank:,} ranked above" if rivals.rank else ""
    ending, bound = rivals.ending, f"better by more than {100.5 * gap:.3g}% of the objective"
    found = Findings(
        error=error,
        tolerance=tolerance,
        method=rivals.method,
        passes=passes,
        objective=objective * unit * unit,
        lower_bound=lower * unit * unit,
        gap=gap,
        measured=f"{'No' if error <= tolerance else 'A'} single swap of columns improves the fit"
        + " for its number of coefficients" * rivals.narrow,
        unproven="it is not proven to be the best",
        limits=(f"no {others} is {bound}",) if gap < 0.999 else (),  # rounded up, as a bound
        if_missed=ending if ending.cut_short else Shortfall.UNSETTLED,
        obstacle=ending,
    )
    if not objective:
        exact = "The fit is exact: its residual is zero but for rounding"
        return certified(replace(found, measured=exact, proof="so none is better", limits=()))
    if loss > tolerance or not math.isfinite(objective):
        return certified(_spoiled(found, loss, returned))
    if gap > tolerance:
        if error <= tolerance < (hidden := min(rivals.doubt + loss, gap)):
            clear = f"{found.measured} by more than the {100.5 * hidden:.3g}% that rounding hides"
            found = replace(found, tolerance=hidden, measured=clear)
        return certified(found)
    proof = f"and no {others} has an objective lower by more than {tolerance:.1g} of this one's"
    limits = () if tolerance == tol else ("that is as close as rounding in the fits allows",)
    if nearly_exact:
        limits = (
            f"the fit is exact to {objective**0.5:.1e} of y's length, and rounding the "
            f"coefficients to {returned.dtype} causes {loss:.1%} of its objective",
        )
    return certified(replace(found, proof=proof, limits=limits))


def _spoiled(found: Findings, loss: float, returned: Returned) -> Findings:
    """The returned coefficients are not the best for their own columns."""
    if not math.isfinite(returned.objective):
        measured = f"The objective is not finite in {returned.dtype}"
        return replace(found, error=math.inf, measured=measured, if_missed=Shortfall.RANGE)
    cause = Shortfall.SINGLE_PRECISION if returned.dtype == np.float32 else Shortfall.CANCELLATION
    measured = f"Rounding the coefficients and the intercept causes {loss:.1%} of the objective"
    return replace(found, measured=measured, if_missed=cause)
