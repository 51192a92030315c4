"""Branch and bound on the cost of dropping columns, which is enumeration where there is no bound.

A node has taken some terms and may take r more of its candidates. No subset of it beats the fit on
all of them, and at least one of the r + 1 candidates that cost most to drop must go. So that fit
plus the (r + 1)-th largest cost is a lower bound.

Rounding is allowed for in advance, by changing the diagonals of G and of its inverse H in the
direction that can only lower a bound. Where that would leave the bound useless, the node is
factored again from the columns themselves, or split on a column that the others explain.

The bound by the fit on all columns is that of Furnival and Wilson (1974). For ordering the columns
by the cost of dropping them, see Gatu and Kontoghiorghes (2006).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._kernels.buffers import aligned_zeros, round_up
from dyads._kernels.threads import thread_count
from dyads._linalg.qr import r_factor
from dyads._matrices import costs
from dyads._subset.fit import SubsetFit, inverse, outside, span, unit_gram
from dyads._subset.problem import SubsetProblem, Terms
from dyads._subset.proofs.tree import Expansion, TreeNode
from dyads._subset.ranking import Leaf

WORTH_SPLITTING = 5e-3  # seconds of enumeration; a split in Python costs a tenth of that
_WIDEST_RIDGE_INVERSE = 256  # with more columns than this and than rows, the bound is too weak
_MOST_INFLATION = 1e-4


def enumeration_seconds(count: int, picks: int) -> float:
    """A rough time for one core to try every choice of `picks` among `count`."""
    picks = min(picks, count)
    prefixes = min(math.comb(count, max(picks - 1, 0)), 10**300)  # so that they fit in a float
    columns = min(math.comb(count, picks) * (picks + 3), 10**300)
    return costs.SUBSET_PREFIX * prefixes + costs.SUBSET_COLUMN * columns


class FullFit(NamedTuple):
    """The fit on all of a node's columns: its objective, and ``H = W W'`` and ``b = W z``."""

    objective: float
    W: Array | None  # with a row of zeros for each column that the bound never drops
    z: Array
    dependent: Array  # those columns, most dependent first


@dataclass(frozen=True)
class NodeMatrices:
    """The kernel's matrices for a node, which serve every node below it too."""

    chosen: Terms
    rank: int  # of those
    owners: Array  # the term of each column
    terms: Array
    lasts: Array  # the column that stands for each term
    firsts: Array  # for each column, the first of its term
    G: Array
    H: Array
    state: Array
    objective: float
    base: float
    least_pivot: float

    def picked(self, record: Array) -> Terms:
        """The terms on the path in one of the kernel's records."""
        return (*self.chosen, *self.owners[record[3 : 3 + record[0]]].tolist())


class DeletionBranch(NamedTuple):
    chosen: Terms
    candidates: Array  # a flag for each term of the problem
    basis: NodeMatrices | None = None


class Deletion:
    def __init__(self, problem: SubsetProblem, sizes: list[int], candidates: Array) -> None:
        self._problem, self.threads = problem, thread_count()
        self._ridged = bool(problem.penalty.any())
        branch = DeletionBranch(tuple(range(problem.forced)), candidates)
        # Sizes share a tree, but those that are far easier are finished first.
        self._count = count = int(candidates.sum())
        bands: dict[int, list[int]] = {}
        for size in sizes:
            choices = math.comb(count, min(size - problem.forced, count // 2))
            bands.setdefault(max(choices.bit_length() - 30, 0) // 7, []).append(size)
        self.roots = [TreeNode(b[0], np.zeros(b[-1] - b[0] + 1), branch) for b in bands.values()]

    def root_bounds(self, cutoffs: Array) -> Array:
        """The bound for each size, without any search."""
        chosen, candidates, _ = self.roots[0].state
        fit, columns, owners, V = self._project(chosen, candidates)
        picks = np.maximum(np.arange(len(cutoffs)) - len(chosen), 0)
        if not self._has_inverse(fit, len(columns)):
            return np.zeros(len(cutoffs))
        factor = self._factor(fit, columns, V)
        H, b, base = _inflated(factor, len(columns), cutoffs[cutoffs > 0].min(), fit)
        costs = np.zeros(len(candidates) + 1)
        if len(H):
            np.maximum.at(costs, owners, b**2 / H.diagonal())
        return base + np.sort(costs)[::-1][np.minimum(picks, len(candidates))]

    def expand(self, node: TreeNode, cutoffs: Array, budget: float) -> Expansion:
        chosen, candidates, basis = node.state
        if basis is not None and not self._stale(node):
            return self._explore(node, basis, cutoffs, budget)
        fit, columns, owners, V = self._project(chosen, candidates)
        if fit.redundant and not self._problem.needs_dependent:
            return [], []
        terms, held, last = np.unique(owners), len(chosen), node.sizes.stop - 1
        leaves: list[Leaf] = [(fit.score.objective, chosen)] if node.first == held else []
        idle = np.setdiff1d(np.flatnonzero(candidates), terms)
        if self._problem.needs_dependent and idle.size and last > held:
            return _split(node, int(idle[0])), leaves
        if self._problem.grouped:  # groups that add nothing may be needed to make up the number
            spare = (*terms.tolist(), *idle.tolist())
            short = range(max(len(terms) + 1, node.first - held), min(last - held, len(spare)) + 1)
            leaves += [(0.0, (*chosen, *spare[:picks])) for picks in short]
        first, last = max(node.first, held + 1), min(last, held + len(terms))
        least = self._limits(cutoffs, slice(first, last + 1), len(fit.columns) - held)
        if not (least > 0).any():
            return [], leaves
        candidates = np.isin(np.arange(len(candidates)), terms)
        factor = FullFit(0.0, None, np.empty(0), np.empty(0, np.intp))
        if self._has_inverse(fit, len(columns)):
            factor = self._factor(fit, columns, V)
        lower = np.full(last - first + 1, factor.objective)
        if (lower >= least).all():
            return [], leaves
        if factor.dependent.size and self._worth_splitting(len(terms), first - held, last - held):
            node = TreeNode(first, lower, DeletionBranch(chosen, candidates))
            return _split(node, int(owners[factor.dependent[0]])), leaves
        basis = self._basis(fit, columns, owners, V, factor, last - held, least[least > 0].min())
        node = TreeNode(first, lower, DeletionBranch(fit.score.terms, candidates, basis))
        children, more = self._explore(node, basis, cutoffs, budget)
        return children, leaves + more

    def _limits(self, cutoffs: Array, sizes: slice, extra: int | Array) -> Array:
        """The cutoffs for the objectives of subsets with `extra` more columns than terms."""
        own = np.arange(len(cutoffs))[sizes]
        return np.asarray(self._problem.uncharged(cutoffs[sizes], own, own + extra))

    @staticmethod
    def _worth_splitting(count: int, fewest: int, most: int) -> bool:
        return enumeration_seconds(count, min(max(fewest, count // 2), most)) > WORTH_SPLITTING

    def _stale(self, node: TreeNode) -> bool:
        """Whether so many columns have gone that new matrices would pay."""
        chosen, candidates, basis = node.state
        count, picks = int(candidates.sum()), np.array([node.first, node.sizes.stop - 1])
        if len(basis.H):
            return False
        room = 0.9 * (self._problem.room - len(chosen))
        return count < min(room, 0.9 * len(basis.terms)) and self._worth_splitting(
            count, *(picks - len(chosen)).tolist()
        )

    def _project(self, chosen: Terms, candidates: Array) -> tuple[SubsetFit, Array, Array, Array]:
        """The node's fit, and the columns that can add to it: their terms and what is left."""
        problem, terms = self._problem, np.flatnonzero(candidates)
        fit, columns = span(problem, chosen), problem.columns_of(terms)
        V, usable = outside(problem, fit, columns)
        return fit, columns[usable], np.repeat(terms, problem.widths[terms])[usable], V[:, usable]

    def _has_inverse(self, fit: SubsetFit, columns: int) -> bool:
        room = self._problem.room - len(fit.columns)
        return 0 < columns <= (max(room, _WIDEST_RIDGE_INVERSE) if self._ridged else room)

    def _factor(self, fit: SubsetFit, columns: Array, V: Array) -> FullFit:
        m, roots = len(columns), np.sqrt(self._problem.penalty[columns])
        A = np.c_[V, fit.residual]
        if self._ridged:
            A = np.r_[A, np.eye(m, m + 1) * roots[:, None]]
        A[:, :m] /= np.linalg.norm(A[:, :m], axis=0)
        R = r_factor(np.vstack([A, np.zeros(m + 1)]))  # square, even if the columns fill the rows
        with np.errstate(all="ignore"):
            W = inverse(R[:m, :m])
            lengths = np.nan_to_num(np.linalg.norm(W, axis=1), nan=1e300, posinf=1e300)
            order = np.argsort(-lengths, kind="stable")
            t = np.count_nonzero(lengths > min(1e8, 1e4 * np.median(lengths)))
        if t:  # put those columns first, so that the rest of R stands apart from them
            R, W = r_factor(R[:, [*order, m]]), np.zeros((m, m))
            W[order[t:], t:] = inverse(R[t:m, t:m])
        return FullFit(float(R[m, m] ** 2), W if t < m else None, R[:m, m], order[:t])

    def _basis(
        self,
        fit: SubsetFit,
        columns: Array,
        owners: Array,
        V: Array,
        factor: FullFit,
        picks: int,
        cutoff: float,
    ) -> NodeMatrices:
        from dyads._subset.proofs.deletion_kernel import COST, LANES, ROWS, TINY, B, D, S, T

        problem, m = self._problem, len(columns)
        H, b, base = _inflated(factor, m, cutoff, fit)
        diagonal = H.diagonal() if len(H) else np.ones(m)
        costs = (b**2 + TINY) / diagonal
        # The kernel narrows its rows as the last columns are used, so the strongest go last.
        strength = np.zeros(problem.count)
        np.maximum.at(strength, owners, costs if len(H) else np.abs(fit.residual @ V))
        order = np.lexsort((owners, strength[owners]))
        owners, stride = owners[order], round_up(m, LANES)
        lasts = np.flatnonzero(np.diff(owners, append=-1))
        starts = np.r_[0, lasts[:-1] + 1]
        gram, lengths = unit_gram(V[:, order], problem.penalty[columns[order]], fit.residual)
        shift = problem.gram_shift(m if problem.grouped else picks)
        G, inverse_gram = aligned_zeros((m, stride)), aligned_zeros((len(H), stride))
        G[:, :m] = gram[:m, :m]
        np.fill_diagonal(G, 1 - shift)
        if len(H):
            inverse_gram[:, :m] = H[np.ix_(order, order)]
        state = np.zeros((ROWS, stride))
        state[[S, D]] = np.inf
        state[S, :m], state[T, :m] = 1 - shift, gram[m, :m] * lengths[m]
        state[D, :m], state[B, :m] = diagonal[order], b[order]
        state[COST, lasts] = np.maximum.reduceat(costs[order], starts)
        return NodeMatrices(
            chosen=fit.score.terms,
            rank=len(fit.columns),
            owners=owners,
            terms=owners[lasts],
            lasts=lasts,
            firsts=np.repeat(starts, lasts - starts + 1),
            G=G,
            H=inverse_gram,
            state=state,
            objective=float(lengths[m] ** 2 * (1 - shift)),
            base=float(base),
            least_pivot=min(1e4 * shift, 1e-4),
        )

    def _explore(
        self, node: TreeNode, basis: NodeMatrices, cutoffs: Array, budget: float
    ) -> Expansion:
        from dyads._subset.proofs import deletion_kernel as compiled

        chosen, candidates, _ = node.state
        (m, stride), held, grouped = basis.G.shape, len(basis.chosen), self._problem.grouped
        low, high, script = (
            node.first - held,
            node.sizes.stop - 1 - held,
            _script(node.state, basis),
        )
        extras = np.arange(1 if self._problem.charge is None else m - len(basis.terms) + 1)
        limits = np.full((2 * len(extras), high + 2), -np.inf)
        extras = extras[:, None] + basis.rank - held
        limits[::2, low : high + 1] = self._limits(cutoffs, node.sizes, extras)
        limits[1::2] = np.maximum.accumulate(limits[::2, ::-1], axis=1)[:, ::-1]
        if len(basis.H):  # outweigh the script, which every slice follows again
            budget = max(budget, len(script) ** 2 * stride / 8)
        counts = low, high, len(basis.terms), int(grouped), int(budget)
        task = compiled.DeletionTask(
            script, limits, *counts, basis.objective, basis.base, basis.least_pivot
        )
        space = compiled.DeletionWorkspace(
            state=aligned_zeros(((high + 2) * basis.state.size,)),
            G_rows=aligned_zeros((m if grouped else high + 1, stride)),
            H_rows=aligned_zeros(basis.H.shape),
            frames=np.empty((high + 1, 7), np.intp),
            sums=np.empty((high + 1, 2)),
            path=np.empty(high + 1, np.intp),
        )
        space.state[: basis.state.size] = basis.state.ravel()
        leaves, nodes = compiled.LEAVES + m, compiled.UNSOUND + high + 2
        output = compiled.DeletionOutput(
            leaves=np.empty((leaves, high + 4), np.intp),
            leaf_bounds=np.empty(leaves),
            nodes=np.empty((nodes, high + 4), np.intp),
            node_costs=np.empty((nodes, stride + 1)),
        )
        leaves, nodes = compiled.explore(basis.G, basis.H, basis.firsts, task, space, output)
        if leaves < 0:
            return [TreeNode(node.first, node.lower, DeletionBranch(chosen, candidates))], []
        opened = zip(output.nodes[:nodes], output.node_costs, strict=False)
        found = zip(output.leaf_bounds[:leaves].tolist(), output.leaves, strict=False)
        return [self._child(basis, *pair) for pair in opened], [
            (bound, basis.picked(row) + (() if grouped else (int(basis.owners[row[1]]),)))
            for bound, row in found
        ]

    def _child(self, basis: NodeMatrices, record: Array, costs: Array) -> TreeNode:
        """An open node, from what the kernel wrote about it."""
        (level, low, high), base, costs = record[:3].tolist(), costs[-1], costs[basis.lasts]
        free = np.zeros(self._problem.count, bool)
        free[basis.terms] = costs > 0
        ranked = np.concatenate([np.sort(costs)[::-1], np.zeros(abs(high) + 1)])
        lower = base + ranked[low - level : abs(high) - level + 1]
        branch = DeletionBranch(basis.picked(record), free, basis if high > 0 else None)
        shared = len(basis.chosen) == self._problem.forced and len(basis.terms) == self._count
        return TreeNode(len(basis.chosen) + low, lower, branch, urgent=high > 0 and not shared)


def _split(node: TreeNode, term: int) -> list[TreeNode]:
    """The subsets of a node without a term, and those with it. The chosen alone are left out."""
    chosen, candidates = node.state.chosen, node.state.candidates.copy()
    candidates[term], first = False, max(node.first, len(chosen) + 1)
    sides = DeletionBranch(chosen, candidates), DeletionBranch((*chosen, term), candidates)
    return [TreeNode(first, node.lower[first - node.first :].copy(), side) for side in sides]


def _script(branch: DeletionBranch, basis: NodeMatrices) -> Array:
    """The kernel's steps from the node of the basis to this one: the drops, then the picks."""
    column = np.zeros(len(branch.candidates), np.intp)
    column[basis.terms] = basis.lasts
    gone, taken = ~branch.candidates, list(branch.chosen[len(basis.chosen) :])
    gone[taken] = False
    return np.concatenate([~basis.lasts[gone[basis.terms]], column[taken]])


def _inflated(factor: FullFit, m: int, cutoff: float, fit: SubsetFit) -> tuple[Array, Array, float]:
    """H, b and the base of the bound, such that rounding cannot make a bound too high.

    For a subset with residual r, the computed W gives ``W r = b + e`` on the dropped columns, with
    ``|e_j| <= error |W_j| / sqrt(m)``. By Cauchy and Schwarz, H with its diagonal inflated by the
    factor 1 + s then overstates ``|r|²`` by at most ``error² / s``, which comes off the base.
    """
    none = np.empty((0, 0)), np.zeros(m), factor.objective
    if factor.W is None:
        return none
    with np.errstate(all="ignore"):
        squares, length = np.sum(factor.W**2, axis=1), math.sqrt(fit.residual @ fit.residual)
        error = m**1.5 * EPS / 2 * (1 + float(np.sqrt(squares).sum())) * length
    if not 0 < error < _MOST_INFLATION * length:
        return none
    cutoff = min(cutoff, length**2)
    s, elimination = min(error / math.sqrt(cutoff), _MOST_INFLATION), 2 * (m + 2) ** 2 * EPS
    H = factor.W @ factor.W.T
    np.fill_diagonal(H, np.where(squares > 0, squares * (1 + s + elimination), 1))
    return H, factor.W @ factor.z, factor.objective - error**2 / s - elimination * length**2
