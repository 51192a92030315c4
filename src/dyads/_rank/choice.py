"""What ``k="auto"`` means: how far to search, and what to do about gaps."""

from dataclasses import replace

import numpy as np

from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._completion.filling import Filling, dense_with_gaps
from dyads._kernels.threads import sparing_blas
from dyads._matrices.centring import Columns, measure_columns
from dyads._matrices.dense import Dense
from dyads._matrices.protocol import Storage
from dyads._rank.result import RankChoice
from dyads._rank.rules import ONATSKI_TAIL
from dyads._rank.search import Search, Verdict
from dyads._rank.table import WHOLE_SPECTRUM, StandardisedTable
from dyads._svd.solver import SVDSolver

TOL = 1e-4  # eigenvalues are then right to about its square, which is far more than a rule needs
_LIMITS, _LARGE_LIMITS = (20, 40, 80, 160), (20, 50)
FIRST_COUNT = _LIMITS[0] + ONATSKI_TAIL  # the values that a search begins with


def at_least_one(choice: RankChoice | Verdict, noun: str) -> int:
    """What ``k="auto"`` keeps. A note says why."""
    if choice.k:
        note(f"choose_rank chose {counted(choice.k, noun)}.", *choice.notes)
    else:
        caution(
            f"choose_rank found no factor that the columns share. One {noun} was kept. Give k to "
            "keep more."
        )
    return max(choice.k, 1)


def drawn(storage: Storage, filling: Filling, labels: Labels, meter: Meter, seed: int) -> Columns:
    """The table with each gap drawn from the model of the gaps, given the rest of its row.

    Filling with means would make those cells less noisy than the others, and every rule would
    mistake that for structure.
    """
    X = dense_with_gaps(storage, labels, meter)
    assert X is not None
    filling.model.draw(X, np.random.default_rng([seed, 1]))
    return measure_columns(Dense(X), filling.columns.weights, labels, meter)


def rank_of(
    table: StandardisedTable, solver: SVDSolver, max_k: int | None = None
) -> tuple[Verdict, Search]:
    """With the last search that was made."""
    # With the last third of the eigenvalues in play, the rules would be reading only each other.
    most = max(min(table.size - 1, max_k or -(-2 * table.size // 3)), 1)
    small = min(table.A.shape) <= WHOLE_SPECTRUM
    for limit in (most,) if max_k else _LIMITS if small else _LARGE_LIMITS:
        table.A.meter.report(f"choosing the rank, up to {min(limit, most)}")
        with sparing_blas(table.A.traits.compiled):
            verdict = (search := Search(table, solver, min(limit, most))).verdict()
        if verdict.k < limit or limit >= most:
            break
    return replace(verdict, notes=(*verdict.notes, *table.advice)), search
