"""Measuring sparse components on the data, against the search's ceilings. No solver is imported.

Component j is judged on ``A_j = A (I - v_1 v_1') ... (I - v_{j-1} v_{j-1}')``. Its scores are
``A_j v_j``, so the variances that the components take add up, whether or not they are orthogonal.
"""

from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.labels import counted
from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._matrices.blocks import gram_depth
from dyads._matrices.matrix import Matrix
from dyads._svd.certify import Perturbation, rounding_allowance


class Measured(NamedTuple):
    projection: Array  # the scores are A times this
    gram: Array  # of the scores
    residual: float  # of the eigenvalue equations on the supports
    nonzeros: int  # the most that a component has
    taken: Array  # from each column's sum of squares


def measure(A: Matrix, V: Array) -> Measured:
    V = V / np.linalg.norm(V, axis=0)
    projection = V.copy()
    for j in range(1, V.shape[1]):
        projection[:, j] -= projection[:, :j] @ (V[:, :j].T @ V[:, j])
    scores, slopes = A.both_products(projection)
    gram = scores.T @ scores
    taken = np.sum(V * (2 * slopes - V @ gram), axis=1)
    for j in range(V.shape[1] - 1):
        slopes[:, j + 1 :] -= np.outer(V[:, j], V[:, j] @ slopes[:, j + 1 :])
    residual = np.linalg.norm(slopes * (V != 0) - V * gram.diagonal(), axis=0).max()
    nonzeros = int(np.count_nonzero(V, axis=0).max())
    return Measured(projection, gram, float(residual), nonzeros, taken)


def findings(
    A: Matrix,
    measured: Measured,
    ceilings: Array,
    size: int,
    rows: int,
    tol: float,
    doubt: Perturbation,
    obstacle: Shortfall | None,
) -> Findings:
    """The objective is the variance that is left. `rows` counts those of positive weight."""
    values, total, k = measured.gram.diagonal(), (A.norm or 0) ** 2, len(ceilings)
    largest = float(values.max())
    error = measured.residual / (largest or 1) + rounding_allowance(A)
    error = error if measured.nonzeros <= size else np.inf
    # An entry of the Gram matrix is off by a share of the lengths of its two columns, and no
    # support's trace is above `size` times the first ceiling. The tree is Cholesky's method.
    steps = (gram_depth(A.storage) + size + 8 * k) * A.cancellation
    first = max(float(ceilings[0]), largest)
    rounding = k * (steps * A.eps * min(size * first, total))
    rounding += k * 4 * doubt.share_of(np.sqrt(first)) * first
    objective = max(total - float(values.sum()), 0)
    if exact := objective <= 2 * rounding:  # but whole columns can hide in a large one's rounding
        squares = A.column_squares()
        left = np.maximum(squares - measured.taken, 0)
        exact = bool((left <= 2 * rounding / (first or 1) * squares).all())
        objective = objective if exact else float(left.sum())
    slack = min(float(np.maximum(ceilings - values, 0).sum()) + rounding, objective)
    gap = 0.0 if exact else slack / objective
    proven = gap <= tol and (ceilings >= values - rounding).all()

    def variance(squares: float) -> float:
        with np.errstate(over="ignore", under="ignore"):
            return float(A.in_user_units(A.in_user_units(squares / (rows - 1))))

    share = f"{gap:.2%}" if gap >= 1e-4 else f"{100 * gap:.0e}%"
    others = f"no other {counted(size, 'column')}"
    proof = f"and {others} would leave less variance, to {gap:.1e} of it"
    return Findings(
        error=max(error, gap) if proven else error,
        tolerance=tol,
        method="branch and bound" if proven or obstacle is Shortfall.TIME else "local search",
        passes=A.meter.passes,
        objective=variance(objective),
        lower_bound=variance(objective - slack),
        gap=gap,
        measured=f"The loadings are the leading direction on their columns to {error:.1e}",
        proof=("and they leave no variance but rounding" if exact else proof) if proven else None,
        unproven=f"other columns might leave up to {share} less variance",
        limits=("each component is judged given those before it",) * (k > 1),
        if_missed=passes_or_precision(False, A.dtype),
        obstacle=None if proven else obstacle or passes_or_precision(False, A.dtype),
    )
