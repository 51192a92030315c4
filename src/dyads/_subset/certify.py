"""The certificate of a subset. Only the lower bound is taken on trust from the search."""

from collections.abc import Collection
from enum import Enum

from dyads._base.certificate import Certificate, Status
from dyads._subset.fit import EXACT, Score, refit
from dyads._subset.neighbours import Neighbours
from dyads._subset.problem import Problem, Units
from dyads._subset.ranking import MOST_ROUNDING


class Ending(Enum):
    """Why a search may have left a gap."""

    NOT_TRIED = "no proof was tried, since time_limit is 0"
    NO_BOUND = "a proof is out of reach with so many more columns than rows"
    TOO_WIDE = "a proof is out of reach with so many columns"
    ROUNDING = "rounding in the fit is too large for a proof"
    OUT_OF_TIME = "the time limit ran out"
    INTERRUPTED = "the search was interrupted"

    @property
    def cut_short(self) -> bool:
        return self in (Ending.OUT_OF_TIME, Ending.INTERRUPTED)


def swap_gain(
    problem: Problem, neighbours: Neighbours, score: Score, above: Collection[Units]
) -> float:
    """The relative gain of the best single swap, other than to the subsets ranked `above`."""
    if not score.objective:
        return 0.0
    for predicted, units in neighbours.of(score.units)[0]:
        if predicted >= score.objective:
            break
        if units in above or (other := refit(problem, units)).redundant:
            continue
        if (gain := 1 - other.score.objective / score.objective - other.score.rounding) > 0:
            return gain
    return 0.0


def certificate(
    *,
    objective: float,
    lower: float,
    unit: float,
    gain: float,
    rounding: float,
    tol: float,
    ending: Ending,
    rivals: str,
    method: str,
    passes: int,
) -> Certificate:
    """`objective` and `lower` are in `unit`s. `rivals` names one of the subsets that compete."""
    lower = float(max(min(lower, objective * (1 - rounding)), 0))
    gap = 1 - lower / objective if objective else 0.0
    tolerance = max(tol, 3 * min(rounding, MOST_ROUNDING))
    status: Status
    if not objective:
        status = "optimal"
        claim = f"The fit is exact: its residual is within rounding ({EXACT:.0e} of y) of zero."
    elif gap <= tolerance and gain <= tolerance:
        status = "optimal"
        claim = f"No {rivals} has an objective lower by more than {tolerance:.1g} of this one's"
        claim += "." if tolerance == tol else ", which is as close as rounding in this fit allows."
    else:
        status = "converged" if gain <= tolerance and not ending.cut_short else "unfinished"
        swap = "No single swap of columns" if gain <= tolerance else "A single swap of columns"
        claim = (
            f"{swap} improves the fit, and no {rivals} is better by more than {gap:.3g} of the "
            f"objective. It is not proven to be the best: {ending.value}."
        )
    return Certificate(
        status=status,
        claim=claim,
        error=gain,
        tolerance=tolerance,
        method=method,
        passes=passes,
        objective=objective * unit * unit,
        lower_bound=lower * unit * unit,
        gap=gap,
    )
