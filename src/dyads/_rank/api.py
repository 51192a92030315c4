"""`choose_rank`, and what ``k="auto"`` means."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import flag, fraction, whole_number
from dyads._base.errors import InputError, noted
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter, Progress, listening
from dyads._base.result import common_fields
from dyads._completion.intake import with_gaps
from dyads._matrices.centring import Columns, measure_columns
from dyads._matrices.dense import Dense
from dyads._matrices.intake import require_scan
from dyads._matrices.protocol import Storage
from dyads._outofcore.anywhere import anywhere_to_numpy
from dyads._pca.gaps import Gaps, gappy_table, measured
from dyads._pca.new_rows import real_storage
from dyads._rank.result import RankChoice
from dyads._rank.search import REMEDY, Prepared, search
from dyads._svd.solver import SVDOptions, SVDSolver

_TOL = 1e-4  # eigenvalues are then right to about its square, which is far more than a rule needs
_GAPS_TOL = 1e-5  # the model of the gaps is only drawn from
_WHOLE_SPECTRUM = 500  # up to this short side, every eigenvalue is found
_LIMITS, _LARGE_LIMITS = (20, 40, 80, 160), (20, 50)
_UNLIKE_SPREADS = 30
_NOTHING = "choose_rank found no factor that the columns share."


@anywhere_to_numpy
def choose_rank(
    X: Any,
    *,
    max_k: int | None = None,
    center: bool = True,
    scale: bool = False,
    tol: float | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> RankChoice:
    """How many factors a table has, by five rules, with one recommendation.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Rows are observations or dates. NaN and masked cells are gaps.
    max_k : int, optional
        How far to search. By default that is 20, and further while the answer is at the limit.
    center, scale : bool
        Subtract each column's mean, and divide by its spread. The defaults are those of `pca`.
    tol : float, optional
        The relative residual of the eigenvectors, 1e-4 by default.
    seed, memory, progress
        As for `svd`.

    Returns
    -------
    RankChoice

    Examples
    --------
    >>> import dyads, numpy as np
    >>> random = np.random.default_rng(0)
    >>> noise = random.normal(size=(200, 30))
    >>> signal = random.normal(size=(200, 3)) @ random.normal(size=(3, 30))
    >>> dyads.choose_rank(signal + noise).k, dyads.choose_rank(noise).k
    (3, 0)
    """
    storage, labels = real_storage(with_gaps(X))
    require_scan(storage, "Choosing the rank", "Pass an array or a sparse matrix.")
    options = SVDOptions.checked(storage.dtype, "auto", _GAPS_TOL, False, None, seed)
    tol = _TOL if tol is None else fraction("tol", tol)
    center, scale = flag("center", center), flag("scale", scale)
    max_k = None if max_k is None else whole_number("max_k", max_k)
    if storage.shape[0] < 2:
        raise InputError("Choosing the rank needs at least two rows.")
    with listening(progress) as listener:
        meter = Meter(listener)
        columns, gaps = measured(storage, None, labels, options, meter)
        if gaps:
            columns = drawn(storage, gaps, labels, meter, seed)
        choice = rank_of(columns, labels, meter, seed, center, scale, max_k, tol)
    notes = list(choice.notes)
    if gaps:
        factors = counted(gaps.model.loadings.shape[1], "factor")
        notes += [
            f"For the rules, the gaps were drawn from a model with {factors}.",
            *gaps.notes[1:],
        ]
    return replace(choice, **common_fields(labels, notes))


def at_least_one(choice: RankChoice, noun: str, notes: list[str]) -> int:
    """What ``k="auto"`` keeps. The notes are told why."""
    if choice.k:
        notes += [f"choose_rank chose {counted(choice.k, noun)}.", *choice.notes]
    else:
        notes.append(noted(f"{_NOTHING} One {noun} was kept. Give k to keep more."))
    return max(choice.k, 1)


def drawn(storage: Storage, gaps: Gaps, labels: Labels, meter: Meter, seed: int) -> Columns:
    """The table with each gap drawn from the model of the gaps, given the rest of its row.

    Filling with means would make those cells less noisy than the others, and every rule would
    mistake that for structure. A draw is a simulated row, moved to agree with the known cells.
    """
    X, data = gappy_table(storage, labels, meter)  # type: ignore[misc]
    model, random = gaps.model, np.random.default_rng([seed, 1])
    simulated = random.normal(size=(len(X), model.loadings.shape[1])) @ model.loadings.T
    simulated += random.normal(size=X.shape)
    simulated *= model.noise
    moved = X - simulated
    model.fill(moved, data.with_values(moved[data.lines(0), data.lines(1)]))
    np.add(moved, simulated, out=X, where=np.isnan(X))
    return measure_columns(Dense(X), gaps.columns.weights, labels, meter)


def rank_of(
    columns: Columns,
    labels: Labels,
    meter: Meter,
    seed: int,
    center: bool,
    scale: bool,
    max_k: int | None = None,
    tol: float = _TOL,
) -> RankChoice:
    """For a table without gaps."""
    table = Prepared.of(columns, labels, meter, center, scale)
    small = min(table.A.shape) <= _WHOLE_SPECTRUM
    solver = SVDSolver(
        table.A, SVDOptions("gram" if small else "auto", tol, False, None, seed), REMEDY
    )
    # With the last third of the eigenvalues in play, the rules would be reading only each other.
    most = max(min(table.size - 1, max_k or -(-2 * table.size // 3)), 1)
    for limit in (most,) if max_k else _LIMITS if small else _LARGE_LIMITS:
        meter.report(f"choosing the rank, up to {min(limit, most)}")
        choice = search(table, solver, min(limit, most))
        if choice.k < limit or limit >= most:
            break
    spreads = columns.spread[~columns.constant]
    if not scale and len(spreads) and spreads.max() > _UNLIKE_SPREADS * np.median(spreads):
        note = "The columns' spreads differ widely. If their units differ, use scale=True."
        return replace(choice, notes=(*choice.notes, note))
    return choice
