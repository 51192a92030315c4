"""`robust_low_rank`."""

import math
from typing import Any

import numpy as np

from dyads._base import arguments
from dyads._base.arrays import Array
from dyads._base.certificate import announced
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note, taking_notes
from dyads._base.progress import Meter, Progress, listening
from dyads._linalg.tall import lengths
from dyads._read.inputs import in_memory
from dyads._read.options import AS_MATRIX
from dyads._results.result import common_fields
from dyads._robust.certify import Problem
from dyads._robust.result import RobustLowRankResult, cells_of
from dyads._robust.solver import solved
from dyads._robust.splitting import typical_cell

_MOST_PASSES = 10_000


def robust_low_rank(
    A: Any,
    *,
    penalty: float | None = None,
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> RobustLowRankResult:
    """A table as a part of low rank, plus a few corrupted cells of any size.

    It minimises ``|L|_* + penalty * |S|_1`` with ``L + S = A``: the sum of the singular values of
    L, and of the sizes of the cells of S. That is principal component pursuit.

    Parameters
    ----------
    A : array, sparse matrix or data frame
        NaN and masked cells are gaps, which L fills. The work is dense whatever the storage.
    penalty : float, optional
        By default ``1 / sqrt(max(m, n))``. A higher one gives fewer corrupted cells and a higher
        rank.
    tol : float, optional
        The largest duality gap allowed, over the objective. By default 1e-6, or 1e-5 for float32.
    max_passes : int, optional
        The most iterations. By default 10,000.
    seed, progress
        As for `svd`.

    Returns
    -------
    RobustLowRankResult

    Examples
    --------
    >>> import dyads, numpy as np
    >>> A = np.outer(np.arange(20) % 3 + 2.0, np.arange(20) % 2 + 1.0)
    >>> A[4, 7] += 100
    >>> fit = dyads.robust_low_rank(A)
    >>> fit.rank, fit.outliers.nnz, round(float(fit.outliers[4, 7]), 3), fit.certificate.status
    (1, 1, 100.0, 'optimal')
    """
    with taking_notes(), listening(progress) as listener:
        table = in_memory(A, "robust_low_rank", AS_MATRIX)
        penalty = 1 / math.sqrt(max(*table.shape, 1)) if penalty is None else penalty
        if not (penalty := arguments.penalty("penalty", penalty)):
            raise InputError("penalty must be above 0, or every cell would count as corrupted.")
        tol = None if tol is None else arguments.fraction("tol", tol)
        most = _MOST_PASSES if max_passes is None else max_passes
        most, seed = (
            arguments.whole_number("max_passes", most),
            arguments.whole_number("seed", seed, 0),
        )
        cells, dtype = cells_of(table, copies=14)

        unit, seen = typical_cell(cells), ~np.isnan(cells)
        if gaps := cells.size - int(seen.sum()):
            note(f"The low-rank part fills the gaps ({counted(gaps, 'cell')}).")
            cells[~seen] = 0
            _caution_empty(seen, table.labels)
        cells /= unit
        tol = tol or (1e-5 if dtype == np.float32 else 1e-6)
        problem = Problem(cells, seen if gaps else None, penalty, unit, tol)
        split, found = solved(problem, dtype, most, seed, Meter(listener))

        if found.status == "optimal" and 2 * split.outliers.nnz > cells.size - gaps:
            caution(
                "Most cells differ from the low-rank part, so the table has noise throughout. "
                "Only the large outliers are corrupted cells, and the rank counts noise too."
            )
        return RobustLowRankResult(
            left=split.left,
            right=split.right,
            rank=len(split.right),
            s=lengths(split.left.astype(float)).astype(dtype),
            penalty=penalty,
            outlier_cells=np.column_stack(split.outliers.tocoo().coords),
            outlier_values=split.outliers.data,
            certificate=announced(found),
            **common_fields(table.labels),
        )


def _caution_empty(seen: Array, labels: Labels) -> None:
    for axis, noun, name in ((1, "row", labels.row), (0, "column", labels.column)):
        if empty := np.flatnonzero(~seen.any(axis=axis)).tolist():
            caution(
                f"The low-rank part is zero, and no estimate, in {counted(len(empty), noun)} with "
                f"no values, first {name(empty[0])}."
            )
