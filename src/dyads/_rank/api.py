"""`choose_rank`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import flag, fraction, whole_number
from dyads._base.certificate import Findings, announced
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.notes import note
from dyads._base.progress import Meter, Progress, listening
from dyads._completion.filling import measured
from dyads._data.annotated import highly_variable_in
from dyads._data.convert import real_numbers_of
from dyads._matrices.intake import require_scan
from dyads._matrices.protocol import between_kernels
from dyads._rank.choice import TOL, drawn, rank_of
from dyads._rank.result import RankChoice
from dyads._rank.search import REMEDY
from dyads._rank.table import StandardisedTable, method_for
from dyads._read.inputs import opened
from dyads._results.delivery import delivered
from dyads._results.result import common_fields
from dyads._svd.options import SVDOptions
from dyads._svd.solver import SVDSolver


def choose_rank(
    X: Any,
    *,
    max_k: int | None = None,
    center: bool = True,
    scale: bool = False,
    highly_variable: bool = True,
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
    highly_variable : bool
        As for `pca`.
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
    with opened(X, memory) as table, listening(progress) as listener:
        if flag("highly_variable", highly_variable):
            table = highly_variable_in(table)
        storage, labels = real_numbers_of(table, "PCA", "centre it and call svd"), table.labels
        require_scan(storage, "Choosing the rank", "Pass an array or a sparse matrix.")
        options = SVDOptions.checked(storage.dtype, "auto", None, False, None, seed)
        tol = TOL if tol is None else fraction("tol", tol)
        center, scale = flag("center", center), flag("scale", scale)
        max_k = None if max_k is None else whole_number("max_k", max_k)
        if storage.shape[0] < 2:
            raise InputError("Choosing the rank needs at least two rows.")

        columns, filling = measured(storage, None, labels, options, meter := Meter(listener))
        if filling:
            factors = counted(filling.model.loadings.shape[1], "factor")
            note(f"For the rules, the gaps were drawn from a model with {factors}.")
            columns = drawn(storage, filling, labels, meter, seed)
        standard = StandardisedTable.of(columns, labels, meter, center, scale)
        options = replace(options, method=method_for(standard.A), tol=tol)
        solver = SVDSolver(standard.A, options, REMEDY)
        verdict, search = rank_of(standard, solver, max_k)
        with between_kernels(standard.A.storage):
            by_rule, solution = search.with_validation(verdict.by_rule), solver.solve(search.count)
        shares = (solution.triplets.s[: search.limit] / (standard.A.norm or 1)) ** 2
        choice = RankChoice(
            k=verdict.k,
            by_rule=by_rule,
            max_k=search.limit,
            variance_ratio=shares.astype(storage.dtype),
            held_out_error=np.array(search.errors if search.can_validate else [], storage.dtype),
            certificate=announced(_findings(solver, solution.error)),
            **common_fields(labels, *verdict.notes),
        )
        return delivered(choice, table)._on_host()


def _findings(solver: SVDSolver, error: float) -> Findings:
    return Findings(
        error=error,
        tolerance=solver.options.tol,
        method=solver.method,
        passes=solver.A.meter.passes,
        measured=f"The leading eigenvectors have a residual of {error:.1e}",
        unproven="the number of factors is a statistical estimate, and is not proven",
    )
