"""Branch and bound on the dual of the perspective relaxation, which holds for any width.

Split the Gram matrix as G = Q + D, with D diagonal and positive and Q positive semidefinite. For
any g, and v = c - Qg, no subset has an objective below ``y'y - g'Qg`` less the sum of v²/d over
its columns. So the picks with the largest v²/d give a bound, wherever the search for g stops.

A ridge supplies D. So does the least eigenvalue, when the columns are far from dependent.

The relaxation is that of Frangioni and Gentile (2006), and for a ridge that of Pilanci, Wainwright
and El Ghaoui (2015). Columns are screened out as by Atamtürk and Gómez (2020), and nodes are solved
by coordinate descent on an active set, as by Hazimeh, Mazumder and Saab (2022).
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._kernels.buffers import aligned_zeros, round_up
from dyads._kernels.threads import thread_count
from dyads._matrices.rows import squared_lengths
from dyads._subset.fit import outside, span
from dyads._subset.neighbours import lowest
from dyads._subset.problem import SubsetProblem, Terms
from dyads._subset.proofs.tree import Expansion, TreeNode

USEFUL = 1e-6  # a typical d below this gives no bound worth having
_LEAST_EIGENVALUE = 0.05  # below it, deletion costs alone do better
_ROOT_ROUNDS, _ROOT_STEPS = 5, 30
_LANES = 16  # the kernel reads rows in whole vectors


class PerspectiveBranch(NamedTuple):
    status: Array
    active: Array  # where the last g is not zero
    values: Array


class Perspective:
    def __init__(self, problem: SubsetProblem, sizes: list[int], candidates: Array) -> None:
        self._forced, self.threads = tuple(range(problem.forced)), thread_count()
        fit, columns = span(problem, self._forced), np.flatnonzero(candidates)
        V, usable = outside(problem, fit, columns)
        V, self._columns = V[:, usable], columns[usable]
        self.roots: list[TreeNode] = []
        if problem.needs_dependent and not usable.all():
            return
        penalty, Q, p = problem.penalty[self._columns], V.T @ V, V.shape[1]
        squares, least = Q.diagonal().copy(), 0.0
        if 0 < p <= problem.room - problem.forced and squares.all():
            unit = Q / np.sqrt(np.outer(squares, squares))
            least = scipy.linalg.eigvalsh(unit, subset_by_index=(0, 0))[0]
            least = 0.999 * least - problem.gram_shift(p) if least > _LEAST_EIGENVALUE else 0.0
        d = penalty + max(least, 0) * squares
        if not p or np.median(d) < USEFUL or d.min() < 1e-100:
            return
        np.fill_diagonal(Q, squares * (1 - max(least, 0)))
        self._Q = aligned_zeros((p, round_up(p, _LANES)))
        np.divide(Q, np.sqrt(np.outer(d, d)), out=self._Q[:, :p])
        self._c, self._total = fit.residual @ V / np.sqrt(d), float(fit.residual @ fit.residual)
        self._lengths = np.sqrt((squares + penalty) / d)
        self._problem, start = (
            problem,
            PerspectiveBranch(np.ones(p, np.int8), np.empty(0, int), np.empty(0)),
        )
        self.roots = [TreeNode(size, np.zeros(1), start) for size in sizes]

    def expand(self, node: TreeNode, cutoffs: Array, budget: float) -> Expansion:
        from dyads._subset.proofs import perspective_kernel as compiled

        given, size, cutoff = node.state.status, node.first - len(self._forced), cutoffs[node.first]
        kept, Q = self._narrowed(given, budget)
        held = (*self._forced, *self._columns[given == compiled.IN].tolist())
        (p, stride), picks = Q.shape, node.first - len(held)
        room = round_up(min(p, 128 + 6 * size) + compiled.ENTERING, _LANES)  # for active columns
        rounding = self._problem.gram_shift(size) + room * self._problem.eps
        task = compiled.PerspectiveTask(
            picks, int(budget), self._total, float(cutoff), float(rounding)
        )
        stack = compiled.PerspectiveStack(
            status=np.zeros((picks, p), np.int8),
            points=np.zeros((picks, p)),
            bounds=np.full(picks, node.lower[0]),
            branches=np.empty(picks, np.intp),
        )
        stack.status[0] = given[kept]
        stack.points[0, np.searchsorted(kept, node.state.active)] = node.state.values
        space = compiled.PerspectiveWorkspace(
            A=aligned_zeros((room * room,)),
            rows=aligned_zeros((size + 2, stride)),
            small=aligned_zeros((3, room)),
            places=np.empty((3, room), np.intp),
        )
        leaves, bounds = (
            np.empty((compiled.LEAVES + p, picks), np.intp),
            np.empty(compiled.LEAVES + p),
        )
        c, lengths = self._c[kept], self._lengths[kept]
        found, levels = compiled.explore(Q, c, lengths, task, stack, space, leaves, bounds)
        children = []
        for level in np.flatnonzero(stack.bounds[:levels] < cutoff):
            whole, active = np.zeros_like(given), np.flatnonzero(stack.points[level])
            whole[kept] = stack.status[level]
            branch = PerspectiveBranch(whole, kept[active], stack.points[level, active])
            children.append(TreeNode(node.first, stack.bounds[level : level + 1].copy(), branch))
        picked = self._columns[kept][leaves[:found]].tolist()
        return children, [(float(bounds[i]), (*held, *own)) for i, own in enumerate(picked)]

    def _narrowed(self, status: Array, budget: float) -> tuple[Array, Array]:
        """The columns that are not out and Q on them, if the slice is long enough to gain by it."""
        kept = np.flatnonzero(status)
        if 2 * len(kept) >= len(self._Q) or 20 * len(kept) ** 2 >= budget:
            return np.arange(len(self._Q)), self._Q
        Q = aligned_zeros((len(kept), round_up(len(kept) + 1, _LANES)))
        Q[:, : len(kept)] = self._Q[np.ix_(kept, kept)]
        return kept, Q


def root_bounds(
    problem: SubsetProblem, terms: Terms, sizes: list[int]
) -> tuple[Array, Array, Array]:
    """Bounds from the ridge alone, for data of any width, with g tuned near the given subset.

    Returns each size's bound, what its last pick takes off it, and what each term would.
    """
    forced, picks = problem.forced, np.array(sizes) - problem.forced
    working, best = np.array(terms, np.intp), None
    for _ in range(_ROOT_ROUNDS):
        part = problem.restricted(working)
        residual = _relaxed_residual(part, len(terms) - forced)
        v = problem.cross(residual[:, None])[0]
        v = np.maximum(v, 0 if problem.positive else -v) + problem.gram_shift(0) + 16 * problem.eps
        takes = np.add.reduceat(v**2 / np.maximum(problem.penalty, 1e-200), problem.starts[:-1])
        base = residual @ (2 * problem.y - residual) - takes[:forced].sum() - problem.gram_shift(3)
        takes[:forced] = 0
        ranked = -np.sort(-takes)[: max(*picks, len(terms) - forced)]
        value = base - ranked[: len(terms) - forced].sum()
        if best is None or value > best[0]:
            best = value, (base - ranked.cumsum()[picks - 1], ranked[picks - 1], takes)
        more = np.setdiff1d(lowest(-takes, 2 * len(terms) + 32), working)
        if not more.size:
            break
        working = np.union1d(working, more)
    assert best is not None
    return best[1]


def _relaxed_residual(part: SubsetProblem, picks: int) -> Array:
    """Minimise with the penalty ``sum(penalty g² / z)``, by turns over g and over the shares z."""
    Z = part.take(np.arange(part.starts[-1]))
    G, c, shares = Z.T @ Z, part.y @ Z, np.ones(part.count)
    ridge = np.maximum(part.penalty, 1e-12 * squared_lengths(Z, axis=0) + 1e-200)
    for _ in range(_ROOT_STEPS if part.count > part.forced + picks else 1):
        g = np.linalg.solve(G + np.diag(ridge / np.repeat(shares, part.widths)), c)
        sizes = np.sqrt(np.add.reduceat(ridge * g**2, part.starts[:-1]))[part.forced :]
        # The shares are min(1, size / level), where the level makes them sum to the picks.
        tails = np.sort(sizes).cumsum()[::-1][:picks]
        level = (tails / np.arange(picks, 0, -1)).min()
        shares[part.forced :] = np.clip(sizes / max(level, 1e-200), 1e-12, 1)
    return np.asarray(part.y - Z @ g)
