"""The certificate of a subset. Only the lower bound is taken on trust from the search."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from dyads._base.certificate import Certificate, Status
from dyads._subset.fit import MOST_ROUNDING, Score, refit
from dyads._subset.neighbours import Neighbours
from dyads._subset.problem import Problem, Units


class Ending(Enum):
    """Why a search may have left a gap."""

    NOT_TRIED = "no proof was tried, since time_limit is 0"
    NO_BOUND = "with more columns than rows, a proof is out of reach without a strong enough ridge"
    TOO_WIDE = "a proof is out of reach with so many columns"
    ROUNDING = "rounding in the fits is too large for a proof"
    OUT_OF_TIME = "the time limit ran out"
    INTERRUPTED = "the search was interrupted"

    @property
    def cut_short(self) -> bool:
        return self in (Ending.OUT_OF_TIME, Ending.INTERRUPTED)


@dataclass(frozen=True)
class Evidence:
    """What is known about the rivals of a subset: all others of its size but those ranked above."""

    rank: int  # how many are ranked above
    gain: float  # of the best single swap
    challenger: Score | None  # of the rivals that were fitted, the one that may be lowest
    bound: float  # on all the other rivals
    ending: Ending
    method: str


def swap_gain(
    problem: Problem, neighbours: Neighbours, score: Score, above: Collection[Units]
) -> float:
    """The relative gain of the best single swap, other than to the subsets ranked `above`."""
    if not score.objective:
        return 0.0
    for _, units in neighbours.of(score.units).below(score.objective):
        if units in above or (other := refit(problem, units)).redundant:
            continue
        rounding = max(other.score.rounding, score.rounding)
        if (gain := 1 - other.score.objective / score.objective - rounding) > 0:
            return gain
    return 0.0


def certificate(
    score: Score, evidence: Evidence, *, unit: float, tol: float, passes: int
) -> Certificate:
    """`score` has the objective as measured on the data, where y has the length `unit`."""
    objective, rounding, lower = score.objective, score.rounding, min(evidence.bound, score.least)
    if (rival := evidence.challenger) is not None and rival.least < lower:
        lower = rival.least
        if rival.objective >= objective * (1 - max(rival.rounding, rounding)):  # too close to call
            rounding = max(rival.rounding, rounding)
    lower = float(max(lower, 0))
    gap = 1 - lower / objective if objective else 0.0
    tolerance = max(tol, 3 * min(rounding, MOST_ROUNDING))
    rivals = f"subset of size {len(score.units):,}"
    rivals += f" but the {evidence.rank:,} ranked above" if evidence.rank else ""
    status: Status = "optimal"
    if not objective:
        claim = "The fit is exact: its residual is zero but for rounding."
    elif gap <= tolerance and evidence.gain <= tolerance:
        claim = f"No {rivals} has an objective lower by more than {tolerance:.1g} of this one's"
        claim += "." if tolerance == tol else ", which is as close as rounding in the fits allows."
    else:
        status, claim = _unproven(evidence, gap, tolerance, rivals)
    return Certificate(
        status=status,
        claim=claim,
        error=evidence.gain,
        tolerance=tolerance,
        method=evidence.method,
        passes=passes,
        objective=objective * unit * unit,
        lower_bound=lower * unit * unit,
        gap=gap,
    )


def _unproven(evidence: Evidence, gap: float, tolerance: float, rivals: str) -> tuple[Status, str]:
    settled, ending = evidence.gain <= tolerance, evidence.ending
    if not (settled or ending.cut_short):  # only the clock stops the swaps
        ending = Ending.OUT_OF_TIME
    swap = f"{'No' if settled else 'A'} single swap of columns improves the fit"
    if gap < 0.999:  # rounded up, since it is a bound
        swap += f", and no {rivals} is better by more than {100.5 * gap:.3g}% of the objective"
    claim = f"{swap}. It is not proven to be the best: {ending.value}."
    return "unfinished" if ending.cut_short else "converged", claim
