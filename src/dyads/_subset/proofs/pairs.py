"""Every choice of one or two columns, by block products, for data of any width.

With r the residual of the forced columns and g what a pair must gain, the pair gains that much
only if ``V'V - V'r r'V / g`` is not positive definite on it. Scaled to a unit diagonal, that is an
entry of size 1 or more, so a block of pairs costs one product and a look at its extremes.
"""

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import split, thread_count
from dyads._matrices import costs
from dyads._subset.fit import outside, span
from dyads._subset.neighbours import survey
from dyads._subset.problem import ColumnView, SubsetProblem
from dyads._subset.proofs.tree import Expansion, TreeNode
from dyads._subset.ranking import Leaf

BLOCK_CELLS = 1 << 21


def seconds(problem: SubsetProblem) -> float:
    """A rough time for all the pairs."""
    (n, p), Z = problem.Z.shape, problem.Z
    if isinstance(Z, ColumnView) and Z.plain is None:
        return p * (Z.A.traits.sweep_seconds / 8 + costs.PAIR_THROUGH_STORAGE * p)
    return p * p * (costs.PRODUCT * n + costs.PAIR)


class PairEnumeration:
    def __init__(self, problem: SubsetProblem, sizes: list[int]) -> None:
        self._problem, forced = problem, problem.forced
        self._fit = span(problem, tuple(range(forced)))
        self._seen = survey(problem, self._fit)
        self._usable = self._seen.usable
        self._shift = problem.gram_shift(forced + 2) + 16 * problem.eps
        self.threads = (
            1 if isinstance(problem.Z, ColumnView) else thread_count()
        )  # a view has its own
        blind = problem.needs_dependent and not self._usable[forced:].all()
        self.roots = [] if blind else [TreeNode(size, np.zeros(1), None) for size in sizes]

    def expand(self, node: TreeNode, cutoffs: Array, budget: float) -> Expansion:
        problem, cutoff = self._problem, cutoffs[node.first]
        held, columns = tuple(range(problem.forced)), np.flatnonzero(self._usable)
        total = self._fit.score.objective * (1 - self._shift)
        if node.first == problem.forced + 1:
            s, t = self._seen.s[columns] - self._shift, self._seen.t[columns]
            lower = np.where(s > 0, total - t**2 / np.maximum(s, 1e-300), 0)
            below = lower < cutoff
            pairs = zip(lower[below].tolist(), columns[below].tolist(), strict=True)
            return [], [(value, (*held, j)) for value, j in pairs]
        if node.state is None:
            height = int(np.clip(BLOCK_CELLS // max(problem.Z.shape), 8, 256))
            parts = split(len(columns), -(-len(columns) // height))
            return [TreeNode(node.first, np.zeros(1), columns[a:b]) for a, b in parts if b > a], []
        return [], self._pairs_below(node.state, total, cutoff)

    def _pairs_below(self, block: Array, total: float, cutoff: float) -> list[Leaf]:
        """Among the pairs whose later column is in the block."""
        problem, d, end = self._problem, len(self._problem.y), block[-1] + 1
        s, t = self._seen.s[:end] - self._shift, self._seen.t[:end]
        V, gain = outside(problem, self._fit, block)[0][:d], max(total - cutoff, 1e-100)
        diagonal = np.where(self._usable[:end], s - t**2 / gain, np.inf)
        roots = np.sqrt(np.maximum(diagonal, 0))
        scale = np.where(roots[block] > 0, roots[block], 1)
        V = (V - np.outer(self._fit.residual[:d], t[block] / gain)) / scale
        M = problem.cross(V, end)
        M[np.arange(len(block)), block] = 0
        doubtful = (roots[block] == 0) | (total <= cutoff)
        peaks = np.maximum(M.max(axis=0), -M.min(axis=0))
        others = np.flatnonzero(self._usable[:end] & ((peaks >= roots) | doubtful.any()))
        rows, places = np.nonzero((np.abs(M[:, others]) >= roots[others]) | doubtful[:, None])
        rows, j = (x[others[places] < block[rows]] for x in (rows, others[places]))
        i = block[rows]
        g = M[rows, j] * scale[rows] + t[i] * t[j] / gain
        with np.errstate(all="ignore"):
            pivot = s[j] - g * g / s[i]
            lower = total - t[i] ** 2 / s[i] - (t[j] - g * t[i] / s[i]) ** 2 / pivot
        # Recovering g from M is accurate only while t t / gain is moderate.
        lower = np.where((s[i] > 0) & (pivot > 0) & (np.abs(t[i] * t[j]) < 4 * gain), lower, 0)
        below = np.flatnonzero(lower < cutoff)
        held = tuple(range(problem.forced))
        return [(float(lower[at]), (*held, int(j[at]), int(i[at]))) for at in below]
