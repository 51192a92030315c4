"""The best subsets of one size so far, and what is known about all the others."""

import bisect
import math
from collections.abc import Iterable

from dyads._kernels import clock
from dyads._subset.fit import MOST_ROUNDING, SubsetFit, SubsetScore, beats, least_objectives, refit
from dyads._subset.problem import SubsetProblem, Terms

Leaf = tuple[float, Terms]  # a subset, after a lower bound on its objective

_BATCH = 64  # leaves that are screened together
_FEW = 8  # leaves that are not worth screening


class Ranking:
    def __init__(self, capacity: int, tol: float) -> None:
        self._capacity, self._tol = capacity, tol
        self._held: set[Terms] = set()
        self.scores: list[SubsetScore] = []
        self.cutoff = math.inf  # a search may skip any subset that is proven not to be below this
        self.bound = 0.0  # proven: no subset that was not offered is below both this and the cutoff
        self.challenger: SubsetScore | None = (
            None  # of those turned away, the one that may be lowest
        )

    @property
    def proven(self) -> bool:
        return self.bound >= self.cutoff

    def wants(self, lower: float, terms: Terms) -> bool:
        return max(lower, 0) < self.cutoff and terms not in self._held

    def offer(self, fit: SubsetFit) -> bool:
        """Rank the fit behind every one that it does not beat, and say whether it got a place."""
        new, scores = fit.score, self.scores
        if fit.redundant or new.terms in self._held:
            return False
        place = bisect.bisect_left(scores, new.objective, key=lambda score: score.objective)
        while place < len(scores) and not beats(new, scores[place]):
            place += 1
        scores = [*scores[:place], new, *scores[place:]]
        self._held.add(new.terms)
        if len(scores) > self._capacity:
            self._turn_away(scores.pop())
        self.scores = scores  # one assignment, so that Ctrl-C finds the list whole
        if len(scores) == self._capacity:
            slack = max(self._tol / 2, min(scores[-1].rounding, MOST_ROUNDING))
            self.cutoff = min(self.cutoff, scores[-1].objective * (1 - slack))
        return place < self._capacity

    def _turn_away(self, score: SubsetScore) -> None:
        self._held.remove(score.terms)
        if self.challenger is None or score.least < self.challenger.least:
            self.challenger = score


def verify(
    problem: SubsetProblem,
    rankings: dict[int, Ranking],
    leaves: Iterable[Leaf],
    deadline: float = math.inf,
) -> bool:
    """Refit and offer the subsets that may belong in a ranking. False if the time ran out first."""
    waiting = sorted((lower, tuple(sorted(terms))) for lower, terms in leaves)
    for first in range(0, len(waiting), _BATCH):
        if first and clock.now() > deadline:
            return False
        batch = [leaf for leaf in waiting[first : first + _BATCH] if _wanted(rankings, leaf)]
        if len(batch) > _FEW:
            subsets = [terms for _, terms in batch]
            batch = sorted(zip(least_objectives(problem, subsets).tolist(), subsets, strict=True))
        for leaf in batch:
            if _wanted(rankings, leaf):
                rankings[len(leaf[1])].offer(refit(problem, leaf[1]))
    return True


def _wanted(rankings: dict[int, Ranking], leaf: Leaf) -> bool:
    return rankings[len(leaf[1])].wants(*leaf)
