"""The duality gap of a penalised completion. No solver is imported.

Take any Y on the observed cells with ``|Y|_2 <= penalty`` and, if there are offsets, with rows and
columns that sum to zero. Then every model has

    |M - model|^2 / 2 + penalty |L|_*  >=  <Y, M> - |Y|^2 / 2.

The residual, centred and scaled down to that norm, is such a Y, and closes the gap at the optimum.
"""

import math
from dataclasses import replace

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._base.progress import Meter
from dyads._completion.blocks import widened
from dyads._completion.jacobian import conjugate_gradients, halves, singular_form
from dyads._completion.observed import Observed
from dyads._completion.problem import CompletionProblem
from dyads._completion.units import Factors
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix
from dyads._svd.bound import norm_bound

MOST_CHECKS = 4  # of one fit: each is another chance for a randomized test to fail
_ROUNDS = 4


def duality_gap(
    problem: CompletionProblem,
    factors: Factors,
    penalty: float,
    capped: bool,
    leading: Array | None = None,
) -> Findings:
    """For the returned arrays, in the problem's unit. If `capped`, the rank is at its limit.

    `leading` is a guess at the residual's leading right vectors, which are by default the model's.
    A poor one only weakens the bound.
    """
    data, (left, right, a, b), r = problem.data, factors, len(factors[1])
    U, s, V = singular_form(left, right.T) if r else (left, np.zeros(0), right.T)
    # Offsets are free, so taking these out changes no optimum, and large levels cancel here.
    rest = data.values - b[data.coords(1)] - a[data.coords(0)]
    residual = rest - data.dots(left, right.T)
    objective = float(residual @ residual / 2 + penalty * s.sum())

    Y, leftover = _centred(data, residual) if problem.offsets else (residual, 0.0)
    bound, size, agreement = None, float(Y @ Y), float(Y @ rest)
    lower = 0.0
    if size and agreement > 0:
        # The exactly centred matrix is within `leftover` of Y, in either norm.
        matrix = Matrix(storage_of(data.to_sparse(Y)), Meter())
        bound = norm_bound(matrix, V if leading is None else leading, problem.tol / 4, problem.seed)
        t, length = min(penalty / (bound.value + leftover), agreement / size), math.sqrt(size)
        rounding = 2 * EPS * length * float(np.linalg.norm(data.values - b[data.coords(1)]))
        agreement -= rounding + (leftover + 32 * EPS * length) * float(np.linalg.norm(rest))
        lower = max(t * agreement - (t * (length + leftover)) ** 2 / 2, 0.0)
    # An objective that is all rounding has nothing left to gain.
    excess, floor = max(objective - lower, 0), problem.goal.floor**2
    gap = excess / (objective or 1)
    measured = f"The penalised objective is within {gap:.1e} of a lower bound from its dual"
    if gap > problem.tol and objective <= floor:
        gap = problem.tol * excess / floor
        measured = "The penalised objective is no more than the rounding of the data would leave"
    chance = MOST_CHECKS * bound.failure_probability if bound else 0
    caveat = f" (by a randomized test, which fails with probability at most {chance:.0e})"
    found = Findings(
        error=gap,
        tolerance=problem.tol,
        method="nuclear norm",
        passes=data.meter.passes,
        objective=objective * problem.unit * problem.unit,
        lower_bound=min(lower, objective) * problem.unit * problem.unit,
        gap=gap,
        measured=measured,
        proof=f"so no matrix of any rank does better by more than that{caveat if chance else ''}",
        limits=("this alone does not show that the gaps are right",),
    )
    if gap <= problem.tol or not capped:
        return found
    sums = data.both_sums(residual, widened(U), widened(V))
    misses = np.concatenate(sums)[:, :r] - penalty * np.concatenate([U, V])
    slope = math.hypot(np.linalg.norm(misses), np.linalg.norm(residual - Y)) / problem.goal.norm
    return replace(
        found,
        error=slope,
        measured=f"The gradient of the penalised objective at rank {r} is {slope:.1e} of "
        "the data's size",
        proof=None,
        unproven=f"a higher rank may lower the objective, by at most {gap:.1e} of it",
    )


def _centred(data: Observed, residual: Array) -> tuple[Array, float]:
    """Without its best row and column offsets, and about how far that is from being exact."""
    i, j = data.coords(0), data.coords(1)
    counts = np.maximum(np.concatenate(data.counts), 1)

    def spread(offsets: Array) -> Array:
        a, b = halves(data, offsets)
        return a[i] + b[j]

    def totals(values: Array) -> Array:
        return np.concatenate([data.totals(0, values), data.totals(1, values)])

    for _ in range(_ROUNDS):  # the last correction measures what the others left
        offsets = conjugate_gradients(
            lambda x: totals(spread(x)) + 1e-12 * counts * x,
            lambda x: x / counts,
            totals(residual),
            1e-6,
            len(counts),
        )
        residual = residual - (change := spread(offsets))
        if (leftover := float(np.linalg.norm(change))) <= 1e-13 * np.linalg.norm(residual):
            break
    return residual, leftover
