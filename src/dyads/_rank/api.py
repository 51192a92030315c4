"""`choose_rank`."""

from dataclasses import replace
from typing import Any

from dyads._base.arguments import flag, fraction, whole_number
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.notes import note
from dyads._base.progress import Meter, Progress, listening
from dyads._completion.filling import measured
from dyads._data.convert import real_numbers_of
from dyads._matrices.intake import require_scan
from dyads._rank.choice import TOL, drawn, rank_of
from dyads._rank.result import RankChoice
from dyads._read.inputs import opened
from dyads._results.delivery import delivered
from dyads._results.result import common_fields
from dyads._svd.solver import SVDOptions

_GAPS_TOL = 1e-5  # the model of the gaps is only drawn from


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
    with opened(X, memory) as table, listening(progress) as listener:
        storage, labels = real_numbers_of(table, "PCA", "centre it and call svd"), table.labels
        require_scan(storage, "Choosing the rank", "Pass an array or a sparse matrix.")
        options = SVDOptions.checked(storage.dtype, "auto", _GAPS_TOL, False, None, seed)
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
        choice = rank_of(columns, labels, meter, seed, center, scale, max_k, tol)
        return delivered(replace(choice, **common_fields(labels, *choice.notes)), table)._on_host()
