"""Iterating until the certificate holds."""

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.progress import Meter
from dyads._linalg.signs import sign_factors
from dyads._robust.certify import Problem, Split, findings
from dyads._robust.splitting import Splitting

_LEAST_GOAL = 1e-14
_ATTEMPTS = 12
_PULL = 0.02  # about how far such an error moves L, as a share of itself


def solved(
    problem: Problem, dtype: np.dtype, max_passes: int, seed: int, meter: Meter
) -> tuple[Split, Findings]:
    """The iteration's own estimate is relative to the low-rank part alone, so that a huge corrupted
    cell, which swells the objective, does not loosen the tolerance on the others."""
    iteration = Splitting(problem.A, problem.seen, problem.penalty, seed)
    goal = max(problem.tol / 2, _LEAST_GOAL)
    for _ in range(_ATTEMPTS):
        Y, estimate = _within(iteration, goal, max_passes, meter)
        late = iteration.steps >= max_passes
        split, doubt = _rounded(problem, iteration.left, iteration.right, Y, dtype)
        found = findings(problem, split, Y, iteration.steps, late)
        if (error := max(found.error, doubt)) <= problem.tol or late or goal <= _LEAST_GOAL:
            break
        goal = max(min(goal, estimate) * max(problem.tol / error, 0.1) * 0.8, _LEAST_GOAL)
    return split, found


def _within(iteration: Splitting, goal: float, most: int, meter: Meter) -> tuple[Array, float]:
    """The dual matrix, and the estimate of the gap, once that meets the goal or the passes end."""
    while True:
        estimate, late = iteration.step(), iteration.steps >= most
        if late or estimate <= goal:
            Y, excess = iteration.dual(goal)
            if (estimate := max(estimate, excess)) <= goal or late:
                return Y, estimate
        meter.passes = iteration.steps
        meter.report(f"rank {len(iteration.right):,}, gap about {estimate:.0e}")


def _rounded(
    problem: Problem, left: Array, right: Array, Y: Array, dtype: np.dtype
) -> tuple[Split, float]:
    """With about the relative error that tiny errors, which Y has yet to find, leave in L.

    A cell is corrupted if it differs from L by clearly more than those that Y shows are not, or if
    it stands out among those.
    """
    R = left @ right
    largest = max(float(R.max()), -float(R.min()))
    np.subtract(problem.A, R, out=R)
    if problem.seen is not None:
        R *= problem.seen
    sizes, clean = np.abs(R), np.abs(Y) < (1 - 1e-6) * problem.penalty
    worst = float(sizes.max(where=clean, initial=0))
    least = min(3 * worst, max(worst / 10, 3 * problem.tol * largest))
    R *= sizes > max(least, 4 * float(np.finfo(dtype).eps) * largest)
    outliers = sp.csr_array(R)
    outliers.data *= problem.unit
    signs = sign_factors(right.T)
    factors = left * (signs * problem.unit), right * signs[:, None]
    split = Split(factors[0].astype(dtype), factors[1].astype(dtype), outliers.astype(dtype))
    return split, _PULL * worst / max(largest, 1)
