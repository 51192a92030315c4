"""Local search: forward selection, refitted swaps, and random kicks out of local optima.

On wide data the search runs on a working set of promising terms, and only the choice of that set
reads all the columns.

The swaps are the sequential replacement of Miller (2002), and the kicks make that an iterated local
search (Lourenço, Martin and Stützle, 2003).
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._kernels import clock
from dyads._subset.fit import SubsetFit, beats, refit
from dyads._subset.heuristics.starts import doubtful, fresh_starts, nonnegative_optimum
from dyads._subset.neighbours import (
    CANCELLED,
    SPARE_SWAPS,
    Neighbours,
    drop_costs,
    gains,
    lowest,
    survey,
    swaps,
)
from dyads._subset.problem import ColumnView, SubsetProblem, Terms, compressed
from dyads._subset.ranking import Ranking, verify
from dyads._subset.request import SearchOptions

WORKING_TERMS = 256
_WORKING_CELLS = 1 << 24
STAGE = 32  # forward steps on one working set
_FILL_STEPS = 16
_LONGER = 10  # sizes by which a path is extended at a time
_BEYOND = 64  # terms above twice the size, within which the non-negative fit on all is sought


def forward(
    problem: SubsetProblem, fit: SubsetFit, size: int, banned: Iterable[int] = ()
) -> SubsetFit:
    """Add the term that gains most until there are `size`, or until none adds a direction."""
    allowed = np.ones(problem.count, bool)
    allowed[list(banned)] = False
    while len(fit.score.terms) < size:
        seen = survey(problem, fit)
        gain = np.where(allowed, gains(problem, fit, seen), -1)
        if gain.max(initial=-1) < 0:
            break
        added, (P, t, s, _) = [first_best(gain)], seen
        # Further steps extend the Cholesky factor P, for as long as that is accurate.
        while (
            not (problem.grouped or problem.positive) and len(fit.score.terms) + len(added) < size
        ):
            if s[j := added[-1]] < CANCELLED:
                break
            row = (problem.cross(problem.take(np.array([j])))[0] - P[:, j] @ P) / np.sqrt(s[j])
            P, t, s = np.vstack([P, row]), t - row * (t[j] / np.sqrt(s[j])), s - row**2
            s[j] = np.inf
            gain = np.where(allowed & (s < np.inf), t**2 / np.maximum(s, CANCELLED / 1e4), -1)
            if gain[j := first_best(gain)] < 0 or s[j] < CANCELLED:
                break
            added.append(j)
        larger = refit(problem, (*fit.score.terms, *added))
        if larger.redundant:
            larger = refit(problem, (*fit.score.terms, added[0]))
        allowed[added[0]] = False
        fit = fit if larger.redundant else larger
    return fit


def backward(problem: SubsetProblem, fit: SubsetFit, size: int) -> SubsetFit:
    """Drop the term that is missed least, until there are `size`."""
    while len(fit.score.terms) > size:
        leaving = fit.score.terms[problem.forced + first_best(-drop_costs(problem, fit))]
        fit = refit(problem, tuple({*fit.score.terms} - {leaving}))
    return fit


def first_best(gain: Array) -> int:
    """The first of any near ties, so that rounding, and with it the units, cannot decide."""
    return int(np.argmax(gain >= gain.max() - 1e-10 * abs(gain.max())))


def descend(
    problem: SubsetProblem, fit: SubsetFit, visited: set[Terms], deadline: float
) -> SubsetFit:
    """Make the best swap until none gains, or until the way on is known."""
    while fit.score.objective and fit.score.terms not in visited and clock.now() < deadline:
        visited.add(fit.score.terms)
        for _, terms in swaps(problem, fit, 3).below(fit.score.objective):
            if beats((other := refit(problem, terms)).score, fit.score) and not other.redundant:
                fit = other
                break
    return fit


class LocalSearch:
    def __init__(
        self, problem: SubsetProblem, options: SearchOptions, deadline: float, meter: Meter
    ) -> None:
        self.problem, self.options, self._deadline, self._meter = problem, options, deadline, meter
        self._random = np.random.default_rng(options.seed)
        cells = len(problem.y) * int(problem.widths.mean() if problem.count else 1)
        self._width = int(np.clip(_WORKING_CELLS // cells, STAGE, WORKING_TERMS))
        self._whole = not isinstance(problem.Z, ColumnView) and problem.count <= 2 * self._width
        self.neighbours = Neighbours(problem, options.n_best + SPARE_SWAPS, self._width)
        self.rankings: dict[int, Ranking] = {}
        self._settled: set[Terms] = set()

    def start(self, sizes: range) -> None:
        """Rank a subset of each size. If the columns run out first, the last size is smaller."""
        fit, unlimited = refit(self.problem, tuple(range(self.problem.forced))), None
        if self.problem.positive and self.problem.charge is None:
            self._meter.report("fitting all columns")
            unlimited = nonnegative_optimum(self.problem, fit, 2 * sizes[-1] + _BEYOND)
        if unlimited is not None:
            most = min(len(unlimited.score.terms), sizes[-1])
            sizes = range(min(sizes[0], most), most + 1)
        for size in sizes:
            self._meter.report(f"size {size:,}: choosing columns")
            fit = self._grow(fit, size)
            if (reached := len(fit.score.terms)) not in self.rankings:
                ranking = Ranking(self.options.n_best, self.options.tol)
                ranking.offer(fit)
                self.rankings[reached] = ranking
                self.improve(reached, patience=0)
            if reached < size:
                break
            fit = refit(self.problem, self.rankings[size].scores[0].terms)
        if unlimited is not None:
            self._learn_from(unlimited)
        self._shrink()
        self._mark_complete(stalled=max(self.rankings) < sizes[-1])

    def past_clear_gains(self, size: int, most: int, rows: int) -> int:
        """A size from `size` to `most` at which forward selection has taken every clear term.

        A term is clear if it gains more than extended BIC charges for its coefficients.
        """
        problem, fit = self.problem, refit(self.problem, tuple(range(self.problem.forced)))
        prices = (problem.widths * math.log(rows) + 2 * math.log(problem.count)) / rows
        margin = 0
        while size < most:
            fit = self._grow(fit, size)
            if not (left := fit.score.objective) or not (gains(problem, fit) > prices * left).any():
                break
            size, margin = size + _LONGER, _LONGER // 2
        return min(size + margin, most)

    def _learn_from(self, unlimited: SubsetFit) -> None:
        """The optimum of any size bounds all subsets, and its strongest terms are a good start."""
        for ranking in self.rankings.values():
            ranking.bound = unlimited.score.least
        size = max(self.rankings)
        if self.rankings[size].offer(backward(self.problem, unlimited, size)):
            self.improve(size, patience=0)

    def _mark_complete(self, stalled: bool) -> None:
        """A subset has no rival if there is no other, and none better if it spans every column."""
        problem = self.problem
        for size in {problem.forced, problem.count} & set(self.rankings):
            self.rankings[size].bound = np.inf
        if stalled or not isinstance(problem.Z, ColumnView):
            ranking = self.rankings[max(self.rankings)]
            fit = refit(problem, ranking.scores[0].terms)
            if gains(problem, fit).max(initial=-1) < 0:
                ranking.bound = max(ranking.bound, fit.score.least)

    def _grow(self, fit: SubsetFit, size: int) -> SubsetFit:
        if self._whole:
            return forward(self.problem, fit, size)
        banned: list[int] = []
        while (held := len(fit.score.terms)) < size:
            gain = gains(self.problem, fit)
            gain[banned] = -1
            width = self._width if size > held + 1 else 1
            if not (promising := lowest(np.where(gain < 0, np.inf, -gain), width)).size:
                break
            part, names, inner = self._working(fit.score.terms, promising)
            larger = forward(part, inner, min(size, held + STAGE)).score.terms
            other = refit(self.problem, tuple(names[list(larger)].tolist()))
            if len(larger) > held and not other.redundant:
                fit = other
            else:
                banned += promising.tolist()
        return fit

    def _working(self, terms: Terms, promising: Array) -> tuple[SubsetProblem, Array, SubsetFit]:
        """The problem on a working set, the number that each of its terms has, and their fit."""
        if self._whole:
            return self.problem, np.arange(self.problem.count), refit(self.problem, terms)
        names = np.union1d(np.array(terms, np.intp), promising)
        part = compressed(self.problem.restricted(names))
        return part, names, refit(part, tuple(np.searchsorted(names, terms).tolist()))

    def _shrink(self) -> None:
        """Let each size gain from the next: drop the term that is missed least, then swap."""
        for size in sorted(self.rankings, reverse=True)[1:]:
            if clock.now() > self._deadline:
                return
            larger = refit(self.problem, self.rankings[size + 1].scores[0].terms)
            if self.rankings[size].offer(backward(self.problem, larger, size)):
                self.improve(size, patience=0)

    def restart(self, size: int, work: float, deadline: float) -> None:
        """Swap from fresh starts, for as long as a chosen column looks no better than noise."""
        problem, ranking = self.problem, self.rankings[size]
        if not doubtful(problem, fit := refit(problem, ranking.scores[0].terms)):
            return
        self._meter.report(f"size {size:,}: starting afresh")
        for terms in fresh_starts(problem, fit, work, deadline):
            if (start := refit(problem, terms)).redundant or len(terms) < size:
                continue
            terms = backward(problem, start, size).score.terms
            part, names, inner = self._working(terms, self.neighbours.of(terms).promising)
            terms = descend(part, inner, set(), self._deadline).score.terms
            if ranking.offer(fit := refit(problem, tuple(names[list(terms)].tolist()))):
                self.improve(size, patience=0)
                if not doubtful(problem, fit):
                    return

    def improve(self, size: int, patience: int, deadline: float = np.inf) -> None:
        """Swap to a local optimum, then kick it until `patience` kicks in a row gain nothing."""
        ranking = self.rankings[size]
        while (best := ranking.scores[0]).objective and self.problem.forced < size:
            nearby = self.neighbours.of(best.terms)
            stuck = not (nearby.predicted < best.least).any()
            if not nearby.predicted.size or (stuck and not patience):
                return
            self._meter.report(f"size {size:,}: swapping columns")
            part, names, fit = self._working(best.terms, nearby.promising)
            visited: set[Terms] = set()
            fit = descend(part, fit, visited, self._deadline)
            if stuck or self.problem.positive:  # its predictions promise too much
                fit = self._kicked(part, fit, visited, patience, min(deadline, self._deadline))
            ranking.offer(refit(self.problem, tuple(names[list(fit.score.terms)].tolist())))
            if ranking.scores[0] is best:
                return

    def _kicked(
        self,
        part: SubsetProblem,
        fit: SubsetFit,
        visited: set[Terms],
        patience: int,
        deadline: float,
    ) -> SubsetFit:
        best, size, failures = fit, len(fit.score.terms), 0
        while failures < patience and best.score.objective and clock.now() < deadline:
            free = fit.score.terms[part.forced :]
            count = min(len(free), int(self._random.integers(2, 6)))
            leaving = set(self._random.choice(free, count, replace=False).tolist())
            other = forward(part, refit(part, tuple({*fit.score.terms} - leaving)), size, leaving)
            failures += 1
            if len(other.score.terms) == size and not other.redundant:
                other = descend(part, other, visited, deadline)
                if beats(other.score, best.score):
                    best, failures = other, 0
                elif other.score.terms == best.score.terms:  # a wide basin is likely the deepest
                    failures += 2
                # Moving on from a slightly worse optimum reaches basins that no one kick does.
                if other.score.objective < best.score.objective * (1 + 4 / part.room):
                    fit = other
        return best

    def fill(self) -> None:
        """Fill the rankings with neighbours, so that a proof has good cutoffs from the start."""
        for ranking in self.rankings.values():
            for done in itertools.count():
                full = ranking.cutoff < math.inf
                if (full and done >= _FILL_STEPS) or not self._offer_neighbours(ranking):
                    break

    def settle(self) -> None:
        """Swap until no ranked subset has a neighbour that belongs in its ranking."""
        for size, ranking in self.rankings.items():
            self.improve(size, patience=0)
            while not ranking.proven and self._offer_neighbours(ranking):
                pass

    def _offer_neighbours(self, ranking: Ranking) -> bool:
        """Those of the best subset whose neighbours are new, if there is one and there is time."""
        waiting = (score.terms for score in ranking.scores if score.terms not in self._settled)
        terms = next(waiting, None)
        if terms is None or not ranking.cutoff or clock.now() > self._deadline:
            return False
        self._settled.add(terms)
        verify(self.problem, self.rankings, self.neighbours.of(terms).below(ranking.cutoff))
        return True
