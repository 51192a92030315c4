"""How many components to keep: a number, a share of the variance, or the choice of rank."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.labels import Labels
from dyads._base.notes import caution
from dyads._base.progress import Meter
from dyads._matrices.protocol import Storage
from dyads._pca.standardised import Standardised
from dyads._rank.choice import TOL, at_least_one, drawn, rank_of
from dyads._rank.parallel import above_noise
from dyads._rank.search import REMEDY, Verdict
from dyads._rank.table import StandardisedTable, leading_values, method_for
from dyads._svd.certify import Perturbation
from dyads._svd.low_rank import rank_leaving, within
from dyads._svd.options import SVDOptions
from dyads._svd.remainder import CANCELLING
from dyads._svd.solver import SVDSolver

_FIRST_TRY, _MOST_FOR_LEVELS = 10, 20


def automatic_count(
    data: Standardised,
    storage: Storage,
    labels: Labels,
    options: SVDOptions,
    doubt: Perturbation,
    meter: Meter,
) -> tuple[int, SVDSolver | None]:
    """The same choice as that of `choose_rank`, with its solver if the fit can go on from there.

    Otherwise `meter` counts its passes, which `max_passes` does not limit.
    """
    filling, columns, method = data.filling, data.columns, method_for(data.A)
    plain = options.method == "auto" and options.max_passes is None and options.tol <= TOL
    if shared := plain and filling is None and columns.varying is None:
        table = StandardisedTable.of(columns, labels, meter, True, data.scale, data.A)
        solver = SVDSolver(data.A, replace(options, method=method), REMEDY, doubt)
    else:
        columns = replace(columns, varying=None)
        columns = drawn(storage, filling, labels, meter, options.seed) if filling else columns
        table = StandardisedTable.of(columns, labels, meter, True, data.scale)
        own = SVDOptions(method_for(table.A), TOL, False, None, options.seed)
        solver = SVDSolver(table.A, own, REMEDY)
    count = at_least_one(rank_of(table, solver)[0], "component")
    return count, solver if shared and method in ("auto", solver.method) else None


def count_for_levels(data: Standardised, solver: SVDSolver, dimensions: int) -> int:
    """A column's levels predict each other, so of all the rules only parallel analysis applies."""
    rows, weights = data.columns.count, data.columns.weights
    rows = rows if weights is None else rows**2 / (weights @ weights)
    most = max(min(_MOST_FOR_LEVELS, dimensions, int(rows) - 1), 1)
    shares = (leading_values(solver, most, dimensions)[0][:most] / (data.A.norm or 1)) ** 2
    count = above_noise(shares, max(rows - 1, 1), max(dimensions, 1))
    notes = ("With categories, the choice rests on parallel analysis alone.",)
    return at_least_one(Verdict(count, {}, notes), "component")


def count_for_share(solver: SVDSolver, data: Standardised, share: Any) -> int:
    """The fewest components that hold this share of the variance."""
    if data.filling:
        return _count_with_gaps(solver, share, min(data.columns.count - 1, data.A.shape[1]))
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
