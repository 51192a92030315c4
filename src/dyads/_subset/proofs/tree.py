"""Branch and bound in slices: the open nodes of a search, taken best first on all cores.

A slice explores one node depth first for a fixed amount of work, and hands back what is still
open. Work is counted, not timed, and rounds are merged in order, so a search is repeatable.
"""

import heapq
import itertools
from typing import Any, NamedTuple, Protocol

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import clock
from dyads._kernels.threads import run_each
from dyads._subset.problem import SubsetProblem
from dyads._subset.ranking import Leaf, Ranking, verify

SLICES = 8  # for each thread in a round
FIRST_BUDGET, LAST_BUDGET = 2e5, 1.6e7  # of a slice, in rough nanoseconds
_CROWDED = 50_000  # with more open nodes than this the search turns depth first, to bound memory


class TreeNode(NamedTuple):
    """Some subsets of consecutive sizes, and a lower bound for each size."""

    first: int
    lower: Array
    state: Any
    urgent: bool = False  # it holds memory, so it goes before its parent's peers

    @property
    def sizes(self) -> slice:
        return slice(self.first, self.first + len(self.lower))


Expansion = tuple[list[TreeNode], list[Leaf]]


class BoundingMethod(Protocol):
    threads: int
    roots: list[TreeNode]  # in the order in which they should be finished

    def expand(self, node: TreeNode, cutoffs: Array, budget: float) -> Expansion:
        """Nodes and leaves that hold every subset of the node that may be below its cutoff."""


class Tree:
    def __init__(
        self, method: BoundingMethod, problem: SubsetProblem, rankings: dict[int, Ranking]
    ) -> None:
        self.method, self._problem, self._rankings = method, problem, rankings
        self._serial, self._budget = itertools.count(), FIRST_BUDGET
        self._open = [(i, 0.0, -next(self._serial), root) for i, root in enumerate(method.roots)]
        self._running: list[tuple[int, float, int, TreeNode]] = []
        self._nodes = np.zeros(max(rankings) + 1, int)  # open, for each size
        for root in method.roots:
            self._nodes[root.sizes] += 1
        self._sizes = np.flatnonzero(self._nodes).tolist()

    @property
    def wanted(self) -> bool:
        return not all(self._rankings[size].proven for size in self._sizes)

    @property
    def standing(self) -> tuple[int, float]:
        """How far the search has come: larger is further."""
        return self._open[0][3].first, self._open[0][1]

    def advance(self, deadline: float) -> None:
        """One round. Wherever Ctrl-C stops it, every subset is still in some node."""
        cutoffs = np.full(len(self._nodes), -np.inf)
        for size in self._sizes:
            if not (ranking := self._rankings[size]).proven:
                cutoffs[size] = ranking.cutoff
        while self._open and len(self._running) < SLICES * self.method.threads:
            self._running.append(self._open[0])
            heapq.heappop(self._open)

        def task(node: TreeNode) -> Expansion:
            if (node.lower >= cutoffs[node.sizes]).all():
                return [], []
            if clock.now() > deadline:
                return [node], []
            return self.method.expand(node, cutoffs, self._budget)

        results = run_each(task, [entry[3] for entry in self._running], self.method.threads)
        for (root, ratio, _, node), (children, leaves) in zip(self._running, results, strict=True):
            if not verify(self._problem, self._rankings, leaves, deadline):
                children = [node]
            self._nodes[node.sizes] -= 1
            for child in children:
                inherited = node.lower[child.first - node.first :][: len(child.lower)]
                np.maximum(child.lower, inherited, out=child.lower)
                self._nodes[child.sizes] += 1
                key = ratio
                if not child.urgent and len(self._open) < _CROWDED:
                    key = float((child.lower / np.abs(cutoffs[child.sizes])).min())
                heapq.heappush(self._open, (root, key, -next(self._serial), child))
        self._running = []
        self._budget = min(1.5 * self._budget, LAST_BUDGET)
        for size in self._sizes:
            if not self._nodes[size]:
                self._rankings[size].bound = np.inf

    def publish(self) -> None:
        """Give each ranking the least bound of its open nodes."""
        lower = np.full(len(self._nodes), np.inf)
        for *_, node in self._open + self._running:
            np.minimum(lower[node.sizes], node.lower, out=lower[node.sizes])
        for size in self._sizes:
            self._rankings[size].bound = max(self._rankings[size].bound, float(lower[size]))
