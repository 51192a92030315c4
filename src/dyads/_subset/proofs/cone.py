"""What non-negative coefficients add to the bounds.

A bound on the fit with free signs holds as it is, but is weak where y leans against some columns.
For any r with ``Z'r <= 0``, and any x >= 0,

    |y - Z x|² >= |y - r - Z x|² + 2 r'y - r'r,

which is the Lagrangian of the signs with the multipliers -2 Z'r. The residual of the non-negative
fit on all columns is the best such r. The proofs then run on y - r, from which a negative
coefficient gains little.
"""

from dataclasses import replace

import numpy as np

from dyads._subset.problem import ColumnView, SubsetProblem

_MOST_WORK = 2e9  # multiply-adds, for the fit on all columns
_LEAST_GAIN = 1e-8


def relaxed(problem: SubsetProblem) -> tuple[SubsetProblem, float]:
    """A problem whose fits with free signs bound those of this one, and a bound for every size."""
    Z, y, (n, p) = problem.Z, problem.y, problem.Z.shape
    if not problem.positive or isinstance(Z, ColumnView) or n * p * min(n, p) > _MOST_WORK:
        return problem, 0.0
    from scipy.optimize import nnls

    used = Z[:, Z.any(axis=0)]
    try:
        r = y - used @ nnls(used, y)[0] if used.size else y
    except RuntimeError:  # it cycled
        return problem, 0.0
    # Move r just inside the cone, so that rounding in the products cannot hide a positive one.
    margin, leaning = (n + 16) * problem.eps * float(np.linalg.norm(r)), r @ used
    if (near := leaning > -4 * margin).any():
        r = r - np.linalg.lstsq(used[:, near].T, leaning[near] + 4 * margin)[0]
    base = float(r @ (2 * y - r)) - 4 * margin
    if (r @ used > -margin).any() or base < _LEAST_GAIN:
        return problem, 0.0
    padded = np.asfortranarray(np.r_[Z, np.zeros((1, p))])
    return replace(problem, Z=padded, y=np.r_[y - r, base**0.5], correlations=(y - r) @ Z), base
