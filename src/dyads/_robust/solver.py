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
        split = _rounded(problem, iteration.left, iteration.right, Y, dtype)
        found = findings(problem, split, Y, iteration.steps, late)
        if found.error <= problem.tol or late or goal <= _LEAST_GOAL:
            break
        goal = max(min(goal, estimate) * max(problem.tol / found.error, 0.1) * 0.8, _LEAST_GOAL)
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


def _rounded(problem: Problem, left: Array, right: Array, Y: Array, dtype: np.dtype) -> Split:
    """A cell is corrupted if it differs from L by clearly more than those that Y shows are not."""
    R = left @ right
    floor = 4 * float(np.finfo(dtype).eps) * max(R.max(), -R.min())
    np.subtract(problem.A, R, out=R)
    if problem.seen is not None:
        R *= problem.seen
    sizes, clean = np.abs(R), np.abs(Y) < (1 - 1e-6) * problem.penalty
    R *= sizes > max(3 * float(sizes.max(where=clean, initial=0)), floor)
    outliers = sp.csr_array(R)
    outliers.data *= problem.unit
    signs = sign_factors(right.T)
    factors = left * (signs * problem.unit), right * signs[:, None]
    return Split(factors[0].astype(dtype), factors[1].astype(dtype), outliers.astype(dtype))
