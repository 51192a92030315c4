"""A start for patterns that come in clusters: blocks, bands and staircases.

Descent on the whole of such a pattern fits each cluster in a basis of its own, and two bases of
opposite orientation cannot be turned into one another. So fit one cluster, and go outwards from it:
a row that has enough cells in columns already fitted is a small regression, and likewise a column.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.identify import coverage
from dyads._completion.observed import Observed, Pair
from dyads._completion.regressions import nearest_fit

_MOST_CLUMPS, _MOST_STEPS = 16, 400
_DENSE = 0.3  # the share of a neighbourhood's cells that makes it a cluster
_DENSER = 1.3  # times the whole pattern's density


def stitched(data: Observed, fit: Callable[[Observed], Pair | None]) -> Pair | None:
    """Factors for both sides; None if the pattern has no clusters, or `fit` declines the first."""
    factors = [np.zeros((size, 0)) for size in data.shape]
    known, rest = [np.zeros(size, bool) for size in data.shape], data
    for done in range(_MOST_CLUMPS):
        masks = _cluster(rest)
        if not (done or _stands_out(data, masks, share=1 / 3)):
            return None
        if (found := fit(rest.only(0, masks[0]).only(1, masks[1]))) is None:
            break
        rank = found[0].shape[1]
        for axis in 0, 1:
            more = max(rank - factors[axis].shape[1], 0)
            factors[axis] = np.pad(factors[axis], ((0, 0), (0, more)))
            factors[axis][masks[axis], :rank] = found[axis]
            known[axis] |= masks[axis]
        r = factors[0].shape[1]
        for axis, new in _outwards(data, known, r) if r else ():
            part = data.only(axis, new).only(1 - axis, known[1 - axis])
            others = factors[1 - axis][known[1 - axis]]
            factors[axis][new] = nearest_fit(part, axis, others, np.zeros(r), np.eye(r))
        rest = data.subset(~known[0][data.coords(0)] & ~known[1][data.coords(1)])
        if not len(rest):
            break
    return (factors[0], factors[1]) if factors[0].size else None


def stages(data: Observed) -> list[Pair]:
    """Masks of ever more rows and columns, from a cluster outwards.

    There are none unless the cluster holds most cells of its rows and columns, yet leads to all
    the others.
    """
    if not len(data):
        return []
    known = list(_cluster(data))
    if not _stands_out(data, known, share=1 / 2):
        return []
    found = [(known[0], known[1]) for _ in _outwards(data, known, 1)]
    return found if data.counts[0][known[0]].sum() > 0.95 * len(data) else []


def _stands_out(data: Observed, masks: Sequence[Array], share: float) -> bool:
    """Whether a cluster is denser than the rest, and holds many cells of its rows and columns.

    That is half on one axis, and `share` on the other. Chance makes small dense spots that do not.
    """
    inside = np.count_nonzero(masks[0][data.coords(0)] & masks[1][data.coords(1)])
    rows, columns = (data.counts[axis][masks[axis]] for axis in (0, 1))
    dense = _DENSER * data.density * len(rows) * len(columns)
    fewer, more = sorted([rows.sum(), columns.sum()])
    return bool(inside >= max(dense, fewer / 2, share * more))


def _cluster(data: Observed) -> Pair:
    """Masks of a typical column's rows and the columns like it, or of the largest block."""
    i, j, counts = data.coords(0), data.coords(1), data.counts[1]
    order = np.argsort(counts, kind="stable")
    typical = order[np.searchsorted(np.cumsum(counts[order]), len(data) / 3)]
    rows = data.totals(0, j == typical) > 0
    shared = data.totals(1, rows[i])
    columns = shared >= max(np.sort(shared)[-2:][0] / 2, 1)
    if shared[columns].mean() >= _DENSE * rows.sum():
        return rows, columns
    groups = coverage(data, 1).groups
    return groups[0] == 0, groups[1] == 0


def _outwards(data: Observed, known: list[Array], least: int) -> Iterator[tuple[int, Array]]:
    """The axis and the mask of the next rows or columns: those with most cells in known ones.

    They are then added to `known`.
    """
    coords = data.coords(0), data.coords(1)
    for _ in range(_MOST_STEPS):
        links = [data.totals(a, known[1 - a][coords[1 - a]]) * ~known[a] for a in (0, 1)]
        axis = int(links[1].max() > links[0].max())
        if not (new := links[axis] >= max(least, links[axis].max() / 2, 1)).any():
            return
        yield axis, new
        known[axis] = known[axis] | new
