"""The duality gap of a split into low rank and corrupted cells. No solver is imported.

Any L gives the feasible pair (L, A - L). Any Y with ``|Y|_2 <= 1`` and cells within the penalty,
and zero in the gaps, gives the lower bound ``<Y, A>``.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._base.progress import Meter
from dyads._base.shortfalls import passes_or_precision
from dyads._kernels.threads import batched
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._svd.bound import norm_bound

_CELLS_AT_ONCE = 1 << 16
_POWER_STEPS = 20


class Problem(NamedTuple):
    A: Array  # the user's over `unit`, and zero in the gaps
    seen: Array | None
    penalty: float
    unit: float
    tol: float


class Split(NamedTuple):
    """As it is returned, in the user's units and precision."""

    left: Array
    right: Array
    outliers: sp.csr_array


def findings(problem: Problem, split: Split, Y: Array, passes: int, late: bool) -> Findings:
    """Y is whatever the solver offers. It is made feasible here, in place."""
    A, seen, penalty, unit, tol = problem
    left, right = split.left.astype(float) / unit, split.right.astype(float)
    np.clip(Y, -penalty, penalty, out=Y)
    if seen is not None:
        Y *= seen
    cells, inner, sizes, missed, whole = [], [], 0.0, 0.0, 0.0
    for rows in batched(len(A), max(_CELLS_AT_ONCE // A.shape[1], 1)):
        R = (A[rows] - left[rows] @ right) * (1 if seen is None else seen[rows])
        cells.append(np.abs(R).sum())
        inner.append(np.sum(terms := Y[rows] * A[rows]))
        sizes += np.abs(terms).sum()
        R -= split.outliers[rows].toarray().astype(float) / unit
        missed, whole = missed + np.vdot(R, R), whole + np.vdot(A[rows], A[rows])
    # A sum of dyads has a nuclear norm of at most the sum of their strengths.
    nuclear = float(np.linalg.norm(left, axis=0) @ np.linalg.norm(right, axis=1))
    objective = nuclear + penalty * math.fsum(cells)
    bound = norm_bound(Matrix(Dense(Y), Meter()), _top_of(Y, right.T, tol / 8), slack=tol / 8)
    rounding = 40 * EPS * sizes  # NumPy sums in pairs
    lower = min(max(math.fsum(inner) / max(bound.value, 1) - rounding, 0), objective)
    gap = 1 - lower / objective if objective else 0.0
    left_over = math.sqrt(missed / whole) if whole else float(missed > 0)
    chance = bound.failure_probability
    caveat = f" (by a randomized test, which fails with probability at most {chance:.0e})"
    return Findings(
        error=float(np.max([gap, left_over])),
        tolerance=tol,
        method="alternating directions",
        passes=passes,
        objective=objective * unit,
        lower_bound=lower * unit,
        gap=gap,
        measured=f"The two parts add up to the table to {left_over:.1e}, and the duality gap is "
        f"{gap:.1e}",
        proof=f"so no other split has an objective lower by more{caveat if chance else ''}",
        if_missed=passes_or_precision(late, split.left.dtype),
    )


def _top_of(Y: Array, V: Array, tol: float) -> Array:
    """Power steps from V. The bound holds for any V, but is loose by as much as V is off."""
    for _ in range(_POWER_STEPS if V.size else 0):
        Z = Y.T @ (Y @ V)
        if np.linalg.norm(Z - V @ (V.T @ Z), 2) <= tol:
            break
        V = np.linalg.qr(Z)[0]
    return V
