"""How many components to keep: a number, a share of the variance, or the choice of rank."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.labels import Labels
from dyads._base.notes import caution
from dyads._base.progress import Meter
from dyads._matrices.protocol import Storage
from dyads._pca.components import Axes, principal_axes
from dyads._pca.mixed import Indicators
from dyads._pca.standardised import Standardised
from dyads._rank.choice import at_least_one, drawn, rank_of
from dyads._svd.low_rank import rank_leaving, within
from dyads._svd.remainder import CANCELLING
from dyads._svd.solver import SVDSolution, SVDSolver

_FIRST_TRY = 10


def automatic_count(
    data: Standardised,
    solver: SVDSolver,
    storage: Storage,
    labels: Labels,
    indicators: Indicators | None,
    meter: Meter,
) -> int:
    """The same choice as that of `choose_rank`."""
    seed = solver.options.seed
    filling, columns = data.filling, replace(data.columns, varying=None)
    columns = columns if filling is None else drawn(storage, filling, labels, meter, seed)
    return at_least_one(rank_of(columns, labels, meter, seed, True, data.scale), "component")


def leading_axes(
    solver: SVDSolver, data: Standardised, count: int | None, share: Any
) -> tuple[SVDSolution, Axes]:
    """`count` components, or else the fewest that hold this share of the variance."""

    def solved(k: int) -> tuple[SVDSolution, Axes]:
        solution = solver.solve(k)
        return solution, principal_axes(data.A, data.plain, data.columns, solution.triplets)

    if count is not None:
        return solved(count)
    most = min(data.columns.count - 1, data.A.shape[1])
    k = _count_with_gaps(solver, share, most) if data.filling else _count_for_share(solver, share)
    solution, axes = solved(k)
    if not axes.signal[-1]:  # no share of the variance needs noise
        return solved(int(np.flatnonzero(axes.signal).max(initial=0)) + 1)
    return solution, axes


def _count_for_share(solver: SVDSolver, share: Any) -> int:
    norm, left = solver.A.norm, 1 - float(share)
    if not norm:
        return 1
    if left >= CANCELLING:
        return rank_leaving(solver, (left + 1e-12) * norm**2)  # an exact tie counts as met
    return max(within(solver, np.sqrt(left)).left.shape[1], 1)


def _count_with_gaps(solver: SVDSolver, share: Any, most: int) -> int:
    """The noise in the gaps lies in every direction, so a wide table may not reach the share."""
    wanted, k = (share - 1e-12) * (solver.A.norm or 0) ** 2, min(_FIRST_TRY, most)
    while (kept := np.cumsum(solver.solve(k).triplets.s ** 2))[-1] < wanted and k < most:
        k = min(2 * k, most)
    if kept[-1] < wanted:
        caution(f"All {most:,} components together hold less than the share asked for.")
    return min(int(np.searchsorted(kept, wanted)) + 1, k)
