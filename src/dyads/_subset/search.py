"""The plan: a local search, then whichever proofs are within reach, until the time runs out."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._base.tall import Tall
from dyads._kernels.threads import single_threaded_blas, thread_count
from dyads._subset import exhaustive, pairs, perspective
from dyads._subset.certify import Ending
from dyads._subset.deletion import Deletion, enumeration_seconds
from dyads._subset.local import LocalSearch
from dyads._subset.neighbours import Neighbours
from dyads._subset.problem import Problem, View, compressed
from dyads._subset.ranking import Ranking
from dyads._subset.request import Options
from dyads._subset.tree import Method, Tree

WIDEST_TREE = 5000  # columns; a tree holds their Gram matrix
LOCAL_SECONDS = 5.0  # the local search has at least this long, whatever the limit
_TREE_CELLS = 1 << 26
_DENSE_CELLS = 1 << 22  # a copy this small is cheaper than reading the data again
_HOPE = 3  # a proof is tried if its estimate is at most this many times the limit
_LONGEST = 3e6  # seconds, for plans without a limit
_HEAD_START = 14  # rounds, or about 0.2 s, before a second method joins in
_DUAL_POINTS = 6  # sizes of a path at which the root's dual is tuned


@dataclass
class Outcome:
    problem: Problem
    rankings: dict[int, Ranking]
    neighbours: Neighbours
    methods: dict[int, str] = field(default_factory=dict)  # the proof that each size was given
    endings: dict[int, Ending] = field(default_factory=dict)  # why a size may have none
    interrupted: bool = False


def search(problem: Problem, sizes: range, options: Options, meter: Meter) -> Outcome:
    start, limit = time.monotonic(), options.time_limit
    problem = _held(problem, limit, meter)
    local_limit = max(limit, LOCAL_SECONDS) if limit else math.inf
    local = LocalSearch(problem, options, start + local_limit, meter)
    outcome = Outcome(problem, local.rankings, local.neighbours)
    prover = _Prover(outcome, local, limit, start + limit, meter)
    try:
        with single_threaded_blas():  # its idle threads would spin against those of the search
            local.start(sizes)
            local.settle()
            prover.run()
            local.settle()
    except KeyboardInterrupt:
        if not outcome.rankings:
            raise
        outcome.interrupted = True
        outcome.endings = dict.fromkeys(outcome.rankings, Ending.INTERRUPTED)
    for tree in prover.trees:
        tree.publish()
    return outcome


def _held(problem: Problem, time_limit: float, meter: Meter) -> Problem:
    """The problem in an array of its own, if it is small or compresses to that in time."""
    Z, (n, p) = problem.Z, problem.Z.shape
    assert isinstance(Z, View)
    if isinstance(problem.y, Tall):  # the search cannot hold columns as long as these
        require_memory(64 * p * p, f"Compressing the rows of {p:,} columns", "Exclude some.")
        meter.report("compressing the rows")
        return compressed(problem)
    if n * p <= _DENSE_CELLS and (n > p or n * p <= _DENSE_CELLS >> 2):
        return compressed(problem.restricted(np.arange(problem.count)))
    seconds = Z.A.traits.gram_seconds * (p / Z.A.shape[1]) ** 2 + 1e-10 * p**3
    if p <= 512 or (p <= WIDEST_TREE and seconds <= max(time_limit / 2, 0.5)):
        meter.report("compressing the rows")
        return compressed(problem)
    return problem


class _Prover:
    def __init__(
        self, outcome: Outcome, local: LocalSearch, limit: float, deadline: float, meter: Meter
    ) -> None:
        self._outcome, self._local, self._meter = outcome, local, meter
        self._problem, self._rankings = outcome.problem, outcome.rankings
        self._seconds, self._deadline = _HOPE * min(limit, _LONGEST), deadline
        self._ridged = self._problem.count > 0 and bool(
            np.median(self._problem.penalty) >= perspective.USEFUL
        )
        self._candidates = np.arange(self._problem.count) >= self._problem.forced
        self.trees: list[Tree] = []

    def _open(self) -> list[int]:
        return [size for size, ranking in sorted(self._rankings.items()) if not ranking.proven]

    def _assign(self, sizes: list[int], method: str) -> None:
        self._outcome.methods |= dict.fromkeys(sizes, method)
        self._outcome.endings |= dict.fromkeys(sizes, Ending.OUT_OF_TIME)

    def run(self) -> None:
        problem, endings = self._problem, self._outcome.endings
        if not (sizes := self._open()):
            return
        small = self._seconds and exhaustive.is_small(problem, sizes)
        if small and exhaustive.enumerate_all(problem, self._rankings, sizes):
            self._assign(sizes, "enumeration")
            return
        endings |= dict.fromkeys(sizes, Ending.TOO_WIDE if self._seconds else Ending.NOT_TRIED)
        self._bound_roots(sizes)
        if self._seconds:
            self._enumerate_pairs()
            self._branch()
        untried = [size for size in self._open() if size not in self._outcome.methods]
        self._kick(untried, 48 if self._seconds else 12, math.inf)

    def _kick(self, sizes: list[int], patience: int, deadline: float) -> None:
        for size in sizes:  # the sizes of a path also help each other
            self._local.improve(size, max(patience // len(sizes), 2), deadline)

    def _bound_roots(self, sizes: list[int]) -> None:
        """Bounds that need no search. With a ridge they also rule columns out."""
        problem, rankings = self._problem, self._rankings
        if not isinstance(problem.Z, View) and problem.Z.shape[1] <= 1000:
            cutoffs = np.zeros(sizes[-1] + 1)
            cutoffs[sizes] = [rankings[size].cutoff for size in sizes]
            bounds = Deletion(problem, sizes, self._candidates).root_bounds(cutoffs)
            for size in sizes:
                rankings[size].bound = max(rankings[size].bound, bounds[size])
        if not self._ridged:
            return
        self._meter.report("bounding the optimum")
        hopeless = np.zeros((len(sizes), problem.count), bool)
        for place in np.unique(np.linspace(len(sizes) - 1, 0, _DUAL_POINTS).astype(int)):
            units = rankings[sizes[place]].scores[0].units
            bounds, lasts, takes = perspective.root_bounds(problem, units, sizes)
            for row, size, bound, last in zip(hopeless, sizes, bounds, lasts, strict=True):
                rankings[size].bound = max(rankings[size].bound, bound)
                row |= bound + np.maximum(last - takes, 0) >= rankings[size].cutoff
        self._candidates &= ~hopeless.all(axis=0)

    def _enumerate_pairs(self) -> None:
        """Only where no tree will run anyway, or where it would be slow to set up."""
        problem, sizes = self._problem, self._open()
        most = problem.forced + 1 + (pairs.seconds(problem) <= self._seconds)
        tiny = [size for size in sizes if size <= most]
        if tiny and not problem.grouped and (tiny == sizes or problem.count > 500):
            self._race([lambda: pairs.Pairs(problem, tiny)], tiny, "enumeration")

    def _branch(self) -> None:
        problem, candidates, sizes = self._problem, self._candidates, self._open()
        sizes = [size for size in sizes if size not in self._outcome.methods]
        count, columns = int(candidates.sum()), int(problem.widths[candidates].sum())
        if not sizes or columns > WIDEST_TREE or columns * len(problem.y) > _TREE_CELLS:
            if columns > problem.room and not self._ridged:
                self._outcome.endings |= dict.fromkeys(sizes, Ending.NO_BOUND)
            return
        # On wide data, deletion costs bound nothing until far fewer columns than rows are left.
        wide = columns >= 1.2 * problem.room
        blind = count - problem.room * count // (2 * columns) if wide else 0
        seconds = {
            size: enumeration_seconds(blind, min(size - problem.forced, blind // 2))
            for size in sizes
        }
        near = [size for size in sizes if seconds[size] <= self._seconds * thread_count()]
        dual = not problem.grouped and (self._ridged or columns < problem.room)
        makers: list[Callable[[], Method]] = []
        if near:
            makers.append(lambda: Deletion(problem, near, candidates))
        if dual:
            first = wide and max(seconds.values()) > 0.3
            makers.insert(
                0 if first else 1, lambda: perspective.Perspective(problem, sizes, candidates)
            )
        self._outcome.endings |= dict.fromkeys(sizes, Ending.NO_BOUND)
        self._race(makers, sizes if dual else near, "branch and bound")

    def _race(self, makers: list[Callable[[], Method]], sizes: list[int], name: str) -> None:
        """Advance the methods by turns, until each size is closed by one of them."""
        self._assign(sizes, name)
        running: list[Tree] = []
        next_report = 0.0
        for turn in itertools.count():
            running = [tree for tree in running if tree.wanted]
            if not set(self._open()) & set(sizes) or time.monotonic() > self._deadline:
                return
            if makers and (not running or turn >= _HEAD_START):
                running.append(Tree(makers.pop(0)(), self._problem, self._rankings))
                self.trees.append(running[-1])
                continue
            if not running:  # the dual turned out to be of no use
                for size in set(self._open()) & set(sizes):
                    del self._outcome.methods[size]
                    self._outcome.endings[size] = Ending.NO_BOUND
                return
            running.sort(key=lambda tree: tree.standing)
            running[0 if turn % 4 == 3 else -1].advance(self._deadline)
            if turn >= _HEAD_START and turn & (turn - 1) == 0:  # a better subset prunes more
                self._kick(self._open(), turn, self._deadline)
            if self._meter.listener is not None and (now := time.monotonic()) > next_report:
                self._report(running)
                next_report = now + max(0.2, 30 * (time.monotonic() - now))

    def _report(self, running: list[Tree]) -> None:
        for tree in running:
            tree.publish()
        for size in self._open()[:1]:
            ranking = self._rankings[size]
            gap = 1 - min(ranking.bound / ranking.scores[-1].objective, 1)
            self._meter.report(f"size {size:,}: proving, gap {gap:.2%}")
