"""What the pattern of observed cells can determine.

The rank of the Jacobian at a random point decides whether a pattern has a locally unique completion
(Singer and Cucuringu, 2010). For the conditions on its bipartite graph, see Király, Theran and
Tomioka (2015).
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._completion.blocks import inverses, outer, widened
from dyads._completion.jacobian import (
    conjugate_gradients,
    freedom,
    halves,
    normal_product,
    preconditioner,
)
from dyads._completion.observed import Observed, Pair

# A Gaussian vector's part along a given direction is this small with about this probability.
_UNSEEN = 1e-6
_MOST_CROSSING = 2000  # rows in which to look for a block with no gaps
_NO_EFFECT = 1e-9  # of what a typical step of the same size does to the observed cells


@dataclass(frozen=True)
class Coverage:
    """The necessary conditions for a unique completion."""

    rank: int
    groups: Pair  # the block of each row and column: 0 for the largest, -1 with too few cells
    undetermined: Pair
    cells: int  # in the largest block
    freedom: int  # of the largest block

    @property
    def enough(self) -> bool:
        return self.cells >= self.freedom and not any(map(len, self.undetermined))


def coverage(
    data: Observed,
    rank: int,
    offsets: tuple[bool, bool] = (False, False),
    deficient: Pair | None = None,
) -> Coverage:
    """A row or column needs a cell for each of its factors, and one for any offset.

    Those that are `deficient` fall short whatever their count.
    """
    from scipy.sparse.csgraph import connected_components

    (m, n), needs = data.shape, (rank + offsets[0], rank + offsets[1])
    kept = _core(data, needs, deficient)
    core = data
    if not (kept[0].all() and kept[1].all()):
        core = data.subset(kept[0][data.coords(0)] & kept[1][data.coords(1)])
    long = data.shape[data.long_axis]
    starts = np.pad(core.starts, (0, m + n - long), mode="edge")
    graph = sp.csr_array((np.ones(len(core)), core.indices + long, starts), shape=(m + n, m + n))
    blocks = np.roll(connected_components(graph, directed=False)[1], m * data.long_axis)
    sizes = np.bincount(blocks[:m], core.counts[0], m + n)
    blocks = np.argsort(np.argsort(-sizes, kind="stable"))[blocks]
    groups = [np.where(kept[axis], part, -1) for axis, part in enumerate(np.split(blocks, [m]))]
    if not rank and not all(offsets):  # nothing ties a row to a column
        groups = [np.minimum(group, 0) for group in groups]
    rows, columns = (
        np.flatnonzero((groups[axis] != 0) & (data.counts[axis] < data.shape[1 - axis]))
        for axis in (0, 1)
    )
    inside = [int(np.sum(group == 0)) for group in groups]
    unknowns = inside[0] * needs[0] + inside[1] * needs[1] - needs[0] * needs[1]
    cells = int(core.counts[0][groups[0] == 0].sum())
    return Coverage(rank, (groups[0], groups[1]), (rows, columns), cells, max(unknowns, 0))


def spare_cells(data: Observed, rank: int) -> int:
    """At least this many cells are beyond what a fit of this rank can match whatever they hold.

    A row or column with no more cells than the rank can match them all, so it spares none.
    """
    rows, columns = _core(data, (rank + 1, rank + 1))
    cells = np.count_nonzero(rows[data.coords(0)] & columns[data.coords(1)])
    return max(int(cells) - freedom((int(rows.sum()), int(columns.sum())), rank), 0) if cells else 0


def rank_deficient(data: Observed, factors: Pair) -> Pair:
    """The rows and columns whose cells leave a direction of their own factors free.

    Too few cells do that, and so do cells in columns that repeat each other or are zero.
    """
    r = factors[0].shape[1]

    def on_axis(axis: int) -> Array:
        basis = np.linalg.qr(factors[1 - axis])[0]
        lengths = np.linalg.norm(basis, axis=1, keepdims=True)  # units must not matter
        basis = np.linalg.qr(basis / np.where(lengths > 1e-13, lengths, np.inf))[0]
        packed = inverses(data.sums(axis, outer(basis)), np.full(r, 1e-14), data.compiled)
        return ~(packed[:, np.cumsum(np.arange(1, r + 1)) - 1].sum(axis=1) < 1e12)

    few = data.counts[0] < r, data.counts[1] < r
    return (few[0] | on_axis(0), few[1] | on_axis(1)) if r else few


def _core(data: Observed, needs: tuple[int, int], deficient: Pair | None = None) -> Pair:
    """The k-core: what is left when rows and columns with too few cells go, again and again."""
    counts = [count.copy() for count in data.counts]
    kept = counts[0] >= needs[0], counts[1] >= needs[1]
    if deficient is not None:
        kept = kept[0] & ~deficient[0], kept[1] & ~deficient[1]
    if all(needs) and not (kept[0].any() and kept[1].any()):
        return kept[0] & False, kept[1] & False
    leaving = [np.flatnonzero(~mask) for mask in kept]
    if any(map(len, leaving)):
        pattern = data.to_sparse(np.ones(len(data), bool))
        by_axis = pattern.tocsr(), pattern.T.tocsr()
    while any(map(len, leaving)):
        touched = by_axis[1][leaving[1]].indices, by_axis[0][leaving[0]].indices
        for axis in 0, 1:
            places, losses = np.unique(touched[axis], return_counts=True)
            counts[axis][places] -= losses
            leaving[axis] = places[kept[axis][places] & (counts[axis][places] < needs[axis])]
            kept[axis][leaving[axis]] = False
    return kept


class Uniqueness(Enum):
    """What the Jacobian of the observed cells shows about a fit."""

    SHOWN = auto()  # it has full rank, so no nearby matrix of this rank has the same cells
    LOOSE_HERE = auto()  # it lacks rank at this fit
    LOOSE_EVERYWHERE = auto()  # it lacks rank at a random point too, so the pattern is at fault
    UNKNOWN = auto()


def uniqueness(data: Observed, U: Array, V: Array, random: np.random.Generator) -> Uniqueness:
    full = _has_full_rank(data, U, V, random)
    if full is not False:
        return Uniqueness.SHOWN if full else Uniqueness.UNKNOWN
    U, V = random.standard_normal(U.shape), random.standard_normal(V.shape)
    anywhere = _has_full_rank(data, U, V, random)
    return Uniqueness.LOOSE_EVERYWHERE if anywhere is False else Uniqueness.LOOSE_HERE


def _has_full_rank(data: Observed, U: Array, V: Array, random: np.random.Generator) -> bool | None:
    """Whether the Jacobian at U V' has; None if the test ran out of steps.

    A random step is recovered from its effect on the observed cells. Conjugate gradients take
    nothing from its part in the Jacobian's null space, so that part is left over.
    """
    r, density = U.shape[1], data.density
    P, Q = np.linalg.qr(U)[0], np.linalg.qr(V)[0]
    X = widened(np.concatenate([P, Q]))
    left_over = widened(random.standard_normal((len(X), r)))
    precondition = preconditioner(data, X, np.full(r, 1e-9 * density))
    for _ in range(8):
        data.meter.report("checking that the answer is unique")
        dU, dV = halves(data, left_over[:, :r])
        mixing = P.T @ dU  # (P A, -Q A') changes the factors but not their product
        dU -= P @ mixing
        dV += Q @ mixing.T
        if (size := np.linalg.norm(left_over)) <= _UNSEEN:
            return True
        effect = np.linalg.norm(data.dots(np.hstack([dU, P]), np.hstack([Q, dV])))
        if effect <= _NO_EFFECT * np.sqrt(density) * size:
            return False
        image = normal_product(data, X, left_over)
        left_over -= conjugate_gradients(
            lambda step: normal_product(data, X, step), precondition, image, 1e-5, 400
        )
    return None


def least_rank(data: Observed, most: int) -> int:
    """A rank that every nearly exact fit must have, up to ``most + 1``, from a block with no gaps.

    The block is picked greedily from the fullest rows and columns.
    """
    for axis, count in (1 - data.long_axis, 4 * (most + 1)), (data.long_axis, _MOST_CROSSING):
        fullest = np.zeros(data.shape[axis], bool)
        fullest[np.argsort(-data.counts[axis], kind="stable")[:count]] = True
        data = data.only(axis, fullest)
    table = np.full(data.shape, np.nan)
    table[data.coords(0), data.coords(1)] = data.values
    table = table.T if data.long_axis else table
    chosen: list[int] = []
    for _ in range(min(most + 1, table.shape[1])):
        counts = np.sum(~np.isnan(table), axis=0)
        counts[chosen] = -1
        if counts[best := int(np.argmax(counts))] <= len(chosen):
            break
        table, chosen = table[~np.isnan(table[:, best])], [*chosen, best]
    if not (block := table[:, chosen]).size:
        return 0
    s = np.linalg.svd(block, compute_uv=False)
    return int(np.sum(s > 1e-3 * np.linalg.norm(block - block.mean()) + 1e-6 * s[0]))
