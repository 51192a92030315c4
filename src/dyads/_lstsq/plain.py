"""The normal equations for well-conditioned arrays, in two passes and with little set-up.

This serves small calls, where set-up is all the cost, and few columns or many responses. It
gives up at any doubt, such as a dependency, a gap or an extreme unit, and leaves it to `direct`.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from dyads._base.arrays import Array
from dyads._lstsq import certify, shifted
from dyads._lstsq.problem import UnitColumns
from dyads._lstsq.rank import CLEAR, Decision
from dyads._lstsq.relations import NO_RELATIONS
from dyads._lstsq.shifted import Moments, Shifted
from dyads._lstsq.solution import Factors, LstsqAnswer
from dyads._matrices.centring import Columns
from dyads._matrices.dense import COMPILED_CELLS
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage

_FEW_COLUMNS, _MOST_COLUMNS = 24, 200
_MANY_RESPONSES = 8
_UNREFINED = 4  # the condition up to which squaring it costs only the last digit
_MOST_CONDITION = 50  # beyond these two, residuals to twice the digits are worth their time
_MOST_CANCELLATION = 300  # among the terms of the intercept


def suits(values: Any, B: Any) -> bool:
    """For a real problem. Otherwise the kernels are faster, or the rows are not in memory."""
    if not (isinstance(values, np.ndarray) and isinstance(B, np.ndarray)):
        return False
    m, n = values.shape
    fits = n <= _MOST_COLUMNS and n < m and max(values.itemsize, B.itemsize) <= 8
    return fits and (m * n < COMPILED_CELLS or n <= _FEW_COLUMNS or B.shape[1] >= _MANY_RESPONSES)


def solve(
    system: Shifted, storage: Storage, tol: float, dtype: np.dtype[Any], noise: Array | None
) -> LstsqAnswer | None:
    """None unless the answer is proven optimal."""
    if (known := system.moments) is None:
        return None
    stretched, lengths = known.largest * known.off_centre, known.lengths
    if not stretched < _MOST_CONDITION * known.smallest:
        return None
    problem = _unit_columns(system, known, storage)
    mean, rows = problem.mean, problem.rows
    offset = math.hypot(1, max(map(abs, (mean / lengths).tolist())) * math.sqrt(rows))
    cutoff = sum(problem.rounding(known.largest, offset))
    cutoff += 0 if noise is None else float((noise / lengths).max())
    if not known.smallest > CLEAR * cutoff:
        return None

    K = lapack.dtrtri(lapack.dpotrf(known.gram)[0])[0]
    root = K / lengths[:, None]
    x, level = known.cross.dot(root).dot(root.T), known.drift
    if stretched > _UNREFINED * known.smallest:
        _, total, G, _ = system.residuals(x, level - x @ known.rest)
        x, level = x + G @ root @ root.T, level + total / known.weight
    if dtype != x.dtype:
        with np.errstate(all="ignore"):
            if not np.isfinite(x := x.astype(dtype)).all():
                return None
    level = level + system.level
    intercept = level - x.dot(mean)  # the best for the rounded coefficients
    verdict = shifted.judge(system, x, intercept, tol)
    seen = abs(intercept) + verdict.misfit.reshape(level.shape)[()] / math.sqrt(rows)
    cancels = abs(level) + np.abs(x).dot(np.abs(mean)) > _MOST_CANCELLATION * seen
    found = certify.findings(problem, verdict, tol, "gram")
    if found.status != "optimal" or np.count_nonzero(cancels | (known.outer > 100 * known.totals)):
        return None
    condition = known.largest / known.smallest
    decision = Decision(len(K), condition, cutoff, known.smallest, largest=known.largest)
    intercept, level = np.array([intercept, level]).reshape(2, -1)
    factors = Factors(decision, K, NO_RELATIONS)
    return LstsqAnswer(problem, factors, x.T.reshape(len(K), -1), intercept, level, verdict, found)


def _unit_columns(system: Shifted, known: Moments, storage: Storage) -> UnitColumns:
    """The same columns for later products, such as those of robust errors."""
    weights, shift, rest, lengths = system.weights, system.shift, known.rest, known.lengths
    scales, data, columns = (
        (None if weights is None else np.sqrt(weights), 1 / lengths),
        storage,
        None,
    )
    if system.intercept:
        if storage.dtype != shift.dtype:  # to be exact in the kernels
            shift = shift.astype(storage.dtype).astype(float)
            rest = rest + (system.shift - shift)
        data = storage.shifted(shift)
        columns = Columns(data, shift, rest, lengths / math.sqrt(known.weight), weights)
    by = Adjustment(*scales, np.ones(len(system.A)), rest) if columns else Adjustment(*scales)
    return UnitColumns(
        Z=Matrix(data, system.meter, by),
        lengths=lengths,
        active=lengths > 0,
        ridge=0.0,
        stored=storage,
        weights=weights,
        columns=columns,
    )
