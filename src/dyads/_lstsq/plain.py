"""The normal equations for well-conditioned arrays, in two passes and with little set-up.

This serves small calls, where set-up is all the cost, and many responses, where passes are. It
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
from dyads._lstsq.relations import Relations
from dyads._lstsq.shifted import Shifted
from dyads._lstsq.solution import Factors, LstsqAnswer
from dyads._matrices.centring import Columns
from dyads._matrices.dense import COMPILED_CELLS
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage

_MOST_COLUMNS = 200
_MANY_RESPONSES = 8
_MODERATE = 1e100  # for a sum of squares
_UNREFINED = 4  # the condition up to which squaring it costs only the last digit
_MOST_CONDITION = 50  # beyond these two, residuals to twice the digits are worth their time
_MOST_CANCELLATION = 300  # among the terms of the intercept


def suits(values: Any, B: Any) -> bool:
    if not (isinstance(values, np.ndarray) and isinstance(B, np.ndarray)):
        return False
    (m, n), real = values.shape, "c" not in (values.dtype.kind, B.dtype.kind)
    narrow = n <= _MOST_COLUMNS and n < m and max(values.itemsize, B.itemsize) <= 8
    return real and narrow and (m * n < COMPILED_CELLS or B.shape[1] >= _MANY_RESPONSES)


@np.errstate(all="ignore")
def solve(
    system: Shifted, storage: Storage, tol: float, dtype: np.dtype[Any], noise: Array | None
) -> LstsqAnswer | None:
    """None unless the answer is proven optimal."""
    (gram, cross, squares), first = system.products, int(system.intercept)
    sizes = gram.diagonal().tolist() + squares.tolist()
    if not (min(sizes) > 1 / _MODERATE and sum(sizes) < _MODERATE):
        return None
    # With the constant first, the rest of the factor is that of the centred columns.
    U, failed = lapack.dpotrf(gram)
    if failed:
        return None
    F = U[first:, first:]
    lengths = np.sqrt(np.vecdot(F, F, axis=0))
    F = F / lengths
    largest, smallest = lapack.dgesvd(F, compute_uv=0)[1][[0, -1]].tolist()
    problem = _unit_columns(system, storage, lengths, noise)
    cutoff = float(problem.noise_floors(largest).max())
    off_centre = math.sqrt((gram.diagonal()[first:] / lengths**2).max())
    if not (largest * off_centre < _MOST_CONDITION * smallest and smallest > CLEAR * cutoff):
        return None

    Z = lapack.dpotrs(U, cross)[0]
    if largest * off_centre > _UNREFINED * smallest:
        Z += lapack.dpotrs(U, system.residuals(Z)[1])[0]
    x, level, intercept = Z[first:].astype(dtype), np.zeros(len(squares)), np.zeros(len(squares))
    if problem.columns is not None:  # the best for the rounded coefficients
        level = system.shifts[1] + (Z[0] + problem.columns.rest @ Z[1:])
        intercept = level - problem.mean @ x
    verdict = shifted.judge(system, x, intercept, tol)
    if first:
        seen = np.maximum(np.abs(intercept), verdict.misfit / math.sqrt(problem.rows))
        terms = np.abs(level) + np.abs(problem.mean) @ np.abs(x)
        if not ((terms < _MOST_CANCELLATION * seen) & (squares < 1e4 * verdict.totals**2)).all():
            return None
    found = certify.findings(problem, verdict, tol, "gram")
    if found.status != "optimal":
        return None
    decision = Decision(len(F), largest / smallest, cutoff, smallest, largest=largest)
    factors = Factors(decision, lapack.dtrtri(F)[0], Relations.none())
    return LstsqAnswer(problem, factors, x, intercept, level, verdict, found)


def _unit_columns(
    system: Shifted, storage: Storage, lengths: Array, noise: Array | None
) -> UnitColumns:
    """The same columns for later products, such as those of robust errors."""
    weights, gram, columns = system.weights, system.products[0], None
    by, data = Adjustment(None if weights is None else np.sqrt(weights), 1 / lengths), storage
    if system.intercept:
        shift, rest = system.shifts[0], gram[0, 1:] / gram[0, 0]
        held = shift.astype(storage.dtype).astype(float)  # exact in the kernels
        data, rest = storage.shifted(held), rest + (shift - held)
        columns = Columns(data, held, rest, lengths / math.sqrt(gram[0, 0]), weights)
        by = Adjustment(by.row_scale, by.column_scale, np.ones(len(system.A)), rest)
    return UnitColumns(
        Z=Matrix(data, system.meter, by),
        lengths=lengths,
        active=lengths > 0,
        ridge=0.0,
        stored=storage,
        weights=weights,
        columns=columns,
        noise=noise,
    )
