"""Which proof to try for each size, and the race between those that may work."""

import importlib
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from dyads._base.progress import Meter
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._kernels.threads import thread_count
from dyads._matrices import costs
from dyads._subset.heuristics.local import LocalSearch
from dyads._subset.problem import ColumnView
from dyads._subset.proofs import cone, exhaustive, pairs, perspective
from dyads._subset.proofs.deletion import Deletion, enumeration_seconds
from dyads._subset.proofs.tree import BoundingMethod, Tree
from dyads._subset.ranking import verify

WIDEST_TREE = 5000  # columns; a tree holds their Gram matrix
_TREE_CELLS = 1 << 26
_WIDEST_ROOT = 1000  # columns, for a bound by deletion costs when there is no search
_WIDE = 1.2  # from this many columns for each row, deletion costs bound next to nothing
_HOPE = 2  # a proof is tried if its estimate is at most this many times the limit
_SIDE_SHARE = 0.1  # of the limit, for the small sizes of a path whose largest is out of reach
_LONGEST = 3e6  # seconds, for plans without a limit
_WEAK_DUAL = 0.1  # no search lifts a root bound below this share of the objective all the way
_HEAD_START = 16  # rounds, or about 0.3 s, before a second method joins in
_RESTARTS = 3  # sizes of a path at which the local search may start afresh
_START_WORK = 1e9  # multiply-adds for fresh starts, for each second of the limit
_DUAL_POINTS = 6  # sizes of a path at which the root's dual is tuned


class Prover:
    """Raises the bounds of the local search's rankings, and improves the rankings on the way."""

    def __init__(self, local: LocalSearch, limit: float, deadline: float, meter: Meter) -> None:
        self._local, self._meter, self._deadline = local, meter, deadline
        self._problem, self._rankings = local.problem, local.rankings
        self._limit = min(limit, _LONGEST)
        penalty = self._problem.penalty
        self._ridged = bool(penalty.size and np.median(penalty) >= perspective.USEFUL)
        self._candidates = np.arange(self._problem.count) >= self._problem.forced
        self._trees: list[Tree] = []
        self.methods: dict[int, str] = {}
        self.endings: dict[int, Shortfall] = {}

    def run(self) -> None:
        if not (sizes := self._open()):
            return
        self._problem, floor = cone.relaxed(self._problem)  # for bounds; leaves get the true one
        for size in sizes:
            self._rankings[size].bound = max(self._rankings[size].bound, floor)
        if self._limit and exhaustive.is_small(self._problem, sizes) and self._enumerate(sizes):
            return
        self._bound_by_deletion(sizes)
        self._bound_by_ridge(sizes)
        self.methods |= dict.fromkeys(set(sizes) - set(self._open()), "root bound")
        self.endings |= dict.fromkeys(sizes, self._obstacle())
        if self._limit and self._open():
            seconds = _HOPE * self._limit
            if not self._within_reach(self._open()[-1], seconds):
                seconds = _SIDE_SHARE * self._limit
            self._enumerate_pairs(_HOPE * self._limit if len(sizes) == 1 else seconds)
            self._branch(seconds)
        untried = self._untried() if self._local.options.thorough else []
        self._restart(untried)
        self._kick(untried, 48 if self._limit else 12)

    def publish(self) -> None:
        """Bring the rankings' bounds up to date with the open nodes."""
        for tree in self._trees:
            tree.publish()

    def _open(self) -> list[int]:
        return [size for size, ranking in sorted(self._rankings.items()) if not ranking.proven]

    def _untried(self) -> list[int]:
        return [size for size in self._open() if size not in self.methods]

    @property
    def _columns(self) -> int:
        return int(self._problem.widths[self._candidates].sum())

    def _obstacle(self) -> Shortfall:
        if not self._limit:
            return Shortfall.NOT_TRIED
        return Shortfall.NO_BOUND if self._columns > self._problem.room else Shortfall.TOO_WIDE

    def _enumerate(self, sizes: list[int]) -> bool:
        if (leaves := exhaustive.contenders(self._problem, self._rankings, sizes)) is None:
            return False
        self.methods |= dict.fromkeys(sizes, "enumeration")
        if verify(self._local.problem, self._rankings, leaves, self._deadline):
            for size in sizes:
                self._rankings[size].bound = np.inf
        else:
            self.endings |= dict.fromkeys(sizes, Shortfall.TIME)
        return True

    def _restart(self, sizes: list[int]) -> None:
        chosen = [sizes[-1 - i] for i in range(0, len(sizes), -(-len(sizes) // _RESTARTS) or 1)]
        work = _START_WORK * min(max(self._limit, 3), 30)
        for size in chosen:
            self._local.restart(size, work / len(chosen), self._deadline)

    def _kick(self, sizes: list[int], patience: int) -> None:
        for size in sizes:  # the sizes of a path also help each other
            self._local.improve(size, max(patience // len(sizes), 2), self._deadline)

    def _bound_by_deletion(self, sizes: list[int]) -> None:
        problem, rankings = self._problem, self._rankings
        if isinstance(problem.Z, ColumnView) or problem.Z.shape[1] > _WIDEST_ROOT:
            return
        cutoffs = np.zeros(sizes[-1] + 1)
        cutoffs[sizes] = [rankings[size].cutoff for size in sizes]
        bounds = Deletion(problem, sizes, self._candidates).root_bounds(cutoffs)
        for size in sizes:
            rankings[size].bound = max(rankings[size].bound, bounds[size])

    def _bound_by_ridge(self, sizes: list[int]) -> None:
        """The dual at the root, which also rules out the terms that would lift it too high."""
        if not self._ridged:
            return
        self._meter.report("bounding the optimum")
        problem, rankings = self._problem, self._rankings
        hopeless = np.zeros((len(sizes), problem.count), bool)
        places = np.unique(np.linspace(len(sizes) - 1, 0, _DUAL_POINTS).astype(int))
        for place in places if self._local.options.thorough or self._limit else [len(sizes) // 2]:
            terms = rankings[sizes[place]].scores[0].terms
            bounds, lasts, takes = perspective.root_bounds(problem, terms, sizes)
            for row, size, bound, last in zip(hopeless, sizes, bounds, lasts, strict=True):
                rankings[size].bound = max(rankings[size].bound, bound)
                row |= bound + np.maximum(last - takes, 0) >= rankings[size].cutoff
        self._candidates &= ~hopeless.all(axis=0)

    def unbounded_seconds(self, size: int) -> float:
        """The part of a deletion tree that has no bound: until half as many columns as rows."""
        problem, count, columns = self._problem, int(self._candidates.sum()), self._columns
        if columns < _WIDE * problem.room or not columns:
            return 0.0
        unbounded = count - problem.room * count // (2 * columns)
        return (
            enumeration_seconds(unbounded, min(size - problem.forced, unbounded // 2))
            / thread_count()
        )

    def has_dual(self, size: int) -> bool:
        problem, ranking = self._problem, self._rankings[size]
        strong = self._ridged and ranking.bound >= _WEAK_DUAL * ranking.scores[0].objective
        return not problem.grouped and (strong or self._columns <= problem.room)

    def _tree_fits(self, seconds: float) -> bool:
        """Whether its matrices fit in memory, and can be set up in time."""
        n, p = len(self._problem.y), self._columns
        setup = costs.CHOLESKY * p * p * (n + p * (p <= self._problem.room))
        return p <= WIDEST_TREE and n * p <= _TREE_CELLS and setup <= max(seconds, 0.5)

    def _within_reach(self, size: int, seconds: float) -> bool:
        if size <= self._problem.forced + 2 and pairs.seconds(self._problem) <= seconds:
            return True
        bounded = self.has_dual(size) or self.unbounded_seconds(size) <= seconds
        return bounded and self._tree_fits(seconds)

    def _enumerate_pairs(self, seconds: float) -> None:
        """Only where no tree will run anyway, or where it would be slow to set up."""
        problem, sizes = self._problem, self._open()
        most = problem.forced + 1 + (pairs.seconds(problem) <= seconds)
        tiny = [size for size in sizes if size <= most]
        if tiny and not problem.grouped and (tiny == sizes or problem.count > 500):
            self._race([partial(pairs.PairEnumeration, problem, tiny)], tiny, "enumeration")

    def _branch(self, seconds: float) -> None:
        if not (sizes := self._untried()) or not self._tree_fits(seconds):
            return
        near = [size for size in sizes if self.unbounded_seconds(size) <= seconds]
        dual = [size for size in sizes if self.has_dual(size)]
        if near or dual:
            with clock.stopped():  # loading the compiler is no part of the search
                importlib.import_module("dyads._kernels.lanes")
        plans: list[tuple[Callable[..., BoundingMethod], list[int]]] = [
            (Deletion, near),
            (perspective.Perspective, dual),
        ]
        if self.unbounded_seconds(sizes[-1]) > 0.2:
            plans.reverse()
        makers = [partial(kind, self._problem, own, self._candidates) for kind, own in plans if own]
        self._race([*makers], sorted({*near, *dual}), "branch and bound")

    def _race(
        self, makers: list[Callable[[], BoundingMethod]], sizes: list[int], name: str
    ) -> None:
        """Advance the methods by turns, until each size is closed by one of them."""
        self.methods |= dict.fromkeys(sizes, name)
        self.endings |= dict.fromkeys(sizes, Shortfall.TIME)
        running: list[Tree] = []
        next_report = 0.0
        for turn in itertools.count():
            running = [tree for tree in running if tree.wanted]
            waiting = [size for size in self._open() if size in sizes]
            if not waiting or clock.now() > self._deadline:
                return
            if makers and (not running or turn > _HEAD_START):
                running.append(Tree(makers.pop(0)(), self._local.problem, self._rankings))
                self._trees.append(running[-1])
                continue
            if not running:  # the methods turned out to be of no use
                for size in waiting:
                    del self.methods[size]
                    self.endings[size] = self._obstacle()
                return
            running.sort(key=lambda tree: tree.standing)
            running[0 if turn % 4 == 3 else -1].advance(self._deadline)
            if turn == _HEAD_START:
                self._restart(waiting)
            if turn >= _HEAD_START and turn & (turn - 1) == 0:  # a better subset prunes more
                self._kick(waiting, turn)
            if self._meter.listener is not None and (now := clock.now()) > next_report:
                self._report(waiting[0])
                next_report = now + max(0.2, 30 * (clock.now() - now))

    def _report(self, size: int) -> None:
        self.publish()
        ranking = self._rankings[size]
        gap = 0 if ranking.proven else max(1 - ranking.bound / ranking.scores[-1].objective, 0)
        self._meter.report(f"size {size:,}: proving, gap {gap:.2%}")
