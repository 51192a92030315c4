"""Branch and bound: whether any few columns have an eigenvalue above a ceiling c.

None do if ``c I - G`` is positive definite on every support. Scaled to a unit diagonal that matrix
is ``I - N``, so the question is whether N has an eigenvalue of 1 on some support. Forcing a column
in is one step of Cholesky's method, which leaves the same question of the Schur complement, with
room for one column less. So the forced columns count exactly, and only the free ones are bounded.

The bound refines Gershgorin's. Scale such an eigenvector x so that its largest entry, the leader,
is 1. Then ``|x_i| <= u_i`` for u = 1, and again after each update of ``u_i`` to the sum of the
largest ``|N_ij| u_j`` that there is room for. Only a column with ``u_i >= 1`` can lead, and only
columns that can bring a leader's sum up to 1 can join it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._pca.sparse.gram import DeflatedGram, most_formed

_SHRUNK = 0.7  # a node is bounded afresh once only this share of its columns is left
_CROWDED = 3  # eigenvalues bound a node that has room for one in so many of its columns
_MOST_EIGENVECTORS = 300


class _Node(NamedTuple):
    N: Array  # with a zero diagonal
    free: Array  # the columns of N
    forced: tuple[int, ...]
    room: int


def support_above(
    G: DeflatedGram, size: int, ceiling: float, fewer: float, deadline: float
) -> Array | Shortfall | None:
    """At most `size` columns that reach the ceiling, None if there are none, or what stopped it.

    `fewer` is a ceiling that is known to hold for one column less.
    """
    diagonal = G.diagonal
    if diagonal.max() >= ceiling:
        return np.argmax(diagonal, keepdims=True)
    # A column adds no more than its own square to an eigenvalue, which is also below the trace.
    fewer = min(fewer, float(np.sort(diagonal)[len(diagonal) - size + 1 :].sum()))
    if len(free := np.flatnonzero(diagonal + fewer >= ceiling)) < 2:
        return None
    if len(free) > most_formed() or len(free) * G.row_seconds > deadline - clock.now() > 0:
        return Shortfall.MANY_COLUMNS
    if clock.now() > deadline:
        return Shortfall.TIME
    M = G.among(free)
    np.fill_diagonal(M, 0)
    if fewer < ceiling and len(free) > size:  # what it adds is bounded by a 2 x 2 eigenvalue too
        couplings = _top(M**2, size - 1).sum(axis=1)
        useful = couplings >= (ceiling - fewer) * (ceiling - diagonal[free])
        M, free = M[useful][:, useful], free[useful]
    root = _Node(_normalised(M, ceiling - diagonal[free]), free, (), size)
    path, cells, most = [_branches(root)], [root.N.size], 4 * most_formed() ** 2
    while path:
        if clock.now() > deadline:
            return Shortfall.TIME
        if (child := next(path[-1], None)) is None:
            del path[-1], cells[-1]
        elif not isinstance(child, _Node):
            return child
        elif cells[-1] + child.N.size > most:
            return Shortfall.MANY_COLUMNS
        else:
            path.append(_branches(child))
            cells.append(cells[-1] + child.N.size)
    return None


def _normalised(M: Array, pivots: Array) -> Array:
    scales = 1 / np.sqrt(pivots)
    M *= scales
    M *= scales[:, None]
    np.fill_diagonal(M, 0)
    return M


def _branches(node: _Node) -> Iterator[_Node | Array]:
    """The children that the bounds leave open, or a support that reaches the ceiling."""
    N, free, forced, room = node
    while len(free) > 1:
        sizes, count = np.abs(N), len(free)
        if sizes.flat[pair := sizes.argmax()] >= 1:
            yield np.r_[forced, free[list(divmod(pair, count))]].astype(np.intp)
        if room == 2:
            return
        if crowded := count <= max(room, min(_CROWDED * room, _MOST_EIGENVECTORS)):
            if _spectral_bound(N, room) < 1:
                return
            if count <= room:
                yield np.r_[forced, free].astype(np.intp)
        u = np.minimum(_top(sizes, room - 1).sum(axis=1), 1)
        if u.max() < 1:
            return
        u = np.minimum(_top(sizes * u, room - 1).sum(axis=1), u)
        alive, enough = np.ones(count, bool), count - 1 if crowded else _SHRUNK * count
        while (leaders := np.flatnonzero(u >= 1)).size:
            terms = sizes[leaders] * u
            top = _top(terms, room - 1)
            sums = top.sum(axis=1)
            u[leaders] = np.minimum(sums, 1)
            if (leads := sums >= 1).any():
                joins = terms >= (1 - sums + top[:, 0])[:, None]
                joins[np.arange(len(leaders)), leaders] = True
                joins = joins[leads]
                alive &= joins.any(axis=0)
                u *= alive
                if np.count_nonzero(alive) <= enough:
                    break
                b = leaders[np.argmax(sums)]
                alive[b], u[b] = False, 0
                others = np.flatnonzero(alive & joins[joins[:, b]].any(axis=0))
                column, M = N[b, others], N[others][:, others]
                M += np.outer(column, column)
                pivots = (1 - column) * (1 + column)
                yield _Node(_normalised(M, pivots), free[others], (*forced, free[b]), room - 1)
        else:
            return
        N, free = N[alive][:, alive], free[alive]


def _top(terms: Array, count: int) -> Array:
    """The largest few of each row, with the least of them first."""
    return np.partition(terms, -count, axis=1)[:, -count:]


def _spectral_bound(N: Array, room: int) -> float:
    """From ``N <= second * I + (first - second) v v'``, for the two largest eigenvalues."""
    values, vectors = np.linalg.eigh(N)
    held = np.sort(vectors[:, -1] ** 2)[-room:].sum()
    return float(values[-2] + (values[-1] - values[-2]) * held)
