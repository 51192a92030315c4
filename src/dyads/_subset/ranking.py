"""The best subsets of one size so far, and what is known about all the others."""

import math
from collections.abc import Iterable

from dyads._subset.fit import Fit, Score, refit
from dyads._subset.problem import Problem, Units

Leaf = tuple[float, Units]  # a subset, after a lower bound on its objective

MOST_ROUNDING = 1e-3  # an objective with fewer digits than this is not proven to be the least


def beats(new: Score, old: Score) -> bool:
    """Whether the difference is more than rounding."""
    return new.objective < old.objective * (1 - min(max(new.rounding, old.rounding), 0.5))


class Ranking:
    def __init__(self, capacity: int, tol: float) -> None:
        self._capacity, self._tol = capacity, tol
        self.scores: list[Score] = []
        self.cutoff = math.inf  # a search may skip any subset that is proven not to be below this
        self.bound = 0.0  # proven: no unranked subset is below both this and the cutoff

    @property
    def proven(self) -> bool:
        return self.bound >= self.cutoff

    def holds(self, units: Units) -> bool:
        return any(units == score.units for score in self.scores)

    def offer(self, fit: Fit) -> bool:
        new, scores = fit.score, self.scores
        place = next((i for i, old in enumerate(scores) if beats(new, old)), len(scores))
        if fit.redundant or place >= self._capacity or self.holds(new.units):
            return False
        # One assignment, so that Ctrl-C finds the list whole.
        self.scores = [*scores[:place], new, *scores[place : self._capacity - 1]]
        if len(self.scores) == self._capacity:
            last = self.scores[-1]
            slack = max(self._tol / 2, min(last.rounding, MOST_ROUNDING))
            self.cutoff = min(self.cutoff, last.objective * (1 - slack))
        return True


def verify(problem: Problem, rankings: dict[int, Ranking], leaves: Iterable[Leaf]) -> bool:
    """Refit the subsets that may belong in a ranking, and say whether any did."""
    changed = False
    for lower, units in sorted(leaves):
        ranking = rankings[len(units)]
        if max(lower, 0) < ranking.cutoff and not ranking.holds(tuple(sorted(units))):
            changed |= ranking.offer(refit(problem, units))
    return changed
