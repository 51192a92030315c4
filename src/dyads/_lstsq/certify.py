"""How good any claimed solution is, measured on the data. No solver is imported.

Two figures decide. The backward error says that x solves a nearby problem, but it is tiny for any
x that has blown up along a weak direction. The excess ``objective - least objective = |P r|^2``,
with P the projector on the range of the columns, says that no other x fits better. Over the
objective, it is the optimality gap, which is the only gap that this file speaks of.
"""

import math
from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._linalg.tall import lengths
from dyads._lstsq.bounds import Hints, Step, backward_errors, excess_bounds, ratio
from dyads._lstsq.measure import Measured, residual_rounding
from dyads._lstsq.problem import LstsqProblem
from dyads._matrices.intake import can_scan


@dataclass(frozen=True)
class Verdict:
    """The figures for the returned numbers. Arrays have an entry or a column for each response."""

    R: Array  # with the returned intercept
    misfit: Array  # the lengths of its columns
    error: float
    objective: float
    lower_bound: float
    gap: float
    worst_gap: float  # of any one response
    exact: bool  # some objective was too small to divide by; see `_least_divisor`
    rounded: bool  # rounding explains the gap, so no method would close it
    lost: float  # the excess over the objective of x = 0
    cutoff: float  # the bound leaves out the directions that were dropped at this cut-off
    risk: float


def rounding_allowance(problem: LstsqProblem) -> float:
    """What the measurement can hide, and the last digits of columns that count as constant."""
    return 8 * problem.Z.eps + 2 * float(np.finfo(problem.Z.dtype).eps) * _flattened(problem)


def _flattened(problem: LstsqProblem) -> bool:
    return problem.columns is not None and bool(problem.columns.spread[~problem.active].any())


def _least_divisor(problem: LstsqProblem, tol: float) -> Array:
    """The square root of the smallest objective that a gap is relative to.

    An exact fit leaves only rounding, all of it excess. With this divisor a gap within `tol` puts
    the fit within ``tol |T|`` of the best one, or within the last digits of the response.
    """
    near = tol * problem.response_lengths + 4 * EPS * problem.uncentred_lengths
    return np.asarray(near / math.sqrt(tol))


def _with_intercept(
    problem: LstsqProblem, state: Measured, intercept: Array
) -> tuple[Array, Array, Array]:
    """The residuals, their lengths, and the lengths of their parts along the constant column."""
    if problem.columns is None:
        return state.R, state.misfit, np.zeros(1)
    shift, root = (state.intercept[0] - intercept) + state.intercept[1], math.sqrt(problem.rows)
    if problem.weights is None:
        R = state.R + shift
        total = R.sum(axis=0)
    else:
        roots = np.sqrt(problem.weights)[:, None]
        R = state.R + roots * shift
        total = (roots * R).sum(axis=0)
    hidden = 0 if state.precise else EPS * np.abs(problem.level) * root  # T's mean, in one double
    return R, lengths(R), np.abs(total) / root + hidden


def judge(
    problem: LstsqProblem, state: Measured, intercept: Array, hints: Hints, tol: float, eps: float
) -> Verdict:
    """For the coefficients of `state` and this intercept. `eps` is that of the returned type."""
    step = None if hints.step is None else Step(problem, state, hints.step)
    error = float(backward_errors(problem, state, step).max())
    R, misfit, constant = _with_intercept(problem, state, intercept)
    residual, slack = np.hypot(misfit, state.penalised), residual_rounding(problem, state)
    divisor = np.maximum(residual, least_divisor := _least_divisor(problem, tol))

    excess, unavoidable = np.full(len(residual), np.inf), np.zeros(len(residual))
    cutoff = risk = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for bound in excess_bounds(problem, state, hints, step):
            length = np.hypot(bound.length + slack, constant)
            # A response whose gap is closed keeps the bound that closed it, which assumes least.
            if (better := (length < excess) & (ratio(excess, divisor) ** 2 > tol)).any():
                excess = np.where(better, length, excess)
                unavoidable = np.where(better, bound.rounding, unavoidable)
                cutoff, risk = max(cutoff, bound.cutoff), max(risk, bound.risk)
            if (ratio(excess, divisor) ** 2 <= tol).all():
                break
    gaps = np.minimum(ratio(excess, divisor), 1) ** 2
    stored = eps * lengths(state.Y * np.hypot(1, problem.penalty))
    stored += EPS * np.abs(intercept) * math.sqrt(problem.rows)
    rounded = (gaps <= tol) | (excess <= 2 * (stored + slack + unavoidable))
    # The computed objective has its own rounding, which the lower bound must clear too.
    least = np.maximum(residual - slack, 0)
    least = np.sqrt(np.maximum(least - excess, 0) * (least + np.minimum(excess, least)))
    shares = problem.units / problem.units.max()
    gap = ratio(
        lengths((np.sqrt(gaps) * divisor * shares)[:, None]), lengths((divisor * shares)[:, None])
    )
    with np.errstate(over="ignore", under="ignore"):
        objective, lower_bound = (np.sum((x * problem.units) ** 2) for x in (residual, least))
    return Verdict(
        R=R,
        misfit=misfit,
        error=error,
        objective=float(objective),
        lower_bound=float(lower_bound),
        gap=float(gap[0] ** 2),
        worst_gap=float(gaps.max()),
        exact=bool((residual < least_divisor).any()),
        rounded=bool(rounded.all()),
        lost=float(ratio(excess, np.maximum(problem.response_lengths, least_divisor)).max() ** 2),
        cutoff=cutoff,
        risk=risk,
    )


def findings(
    problem: LstsqProblem, verdict: Verdict, tol: float, method: str, *, shortest: bool, split: bool
) -> Findings:
    """`shortest` says whether the search for the solution of least norm came to its end.

    `split` says that real and imaginary parts were solved apart. They must share one change of the
    columns, which doubles it.
    """
    error = verdict.error * (2 if split else 1) + rounding_allowance(problem)
    length = "length" if can_scan(problem.stored) else "estimated length"
    bound, closed = _about_the_gap(problem, verdict, tol), verdict.worst_gap <= tol
    unproven = f"that it is the best to {tol:.1e} is not proven"
    limits = ["the rank is decided from a cut-off, not proven"]
    if verdict.worst_gap < 1 and not (closed and shortest):
        limits.insert(0, bound)
    return Findings(
        error=error,
        tolerance=tol,
        method=method,
        passes=problem.Z.meter.passes,
        objective=verdict.objective,
        lower_bound=verdict.lower_bound,
        gap=verdict.gap,
        measured=f"This is an exact {'ridge' if problem.ridge else 'least-squares'} solution once "
        f"each column{', with its ridge row,' if problem.ridge else ''} is changed by at most "
        f"{error:.1e} of its {length}",
        proof=f"and {bound}" if closed and shortest else None,
        unproven="that it is the shortest solution is not proven" if closed else unproven,
        limits=tuple(limits),
    )


def _about_the_gap(problem: LstsqProblem, verdict: Verdict, tol: float) -> str:
    text = "no other"
    if verdict.cutoff:
        text += f" that differs only along the directions kept at a cut-off of {verdict.cutoff:.1e}"
    text += f" has an objective lower by more than {verdict.worst_gap:.1e} of it"
    if verdict.exact:
        text += f" (for a nearly exact fit, of {tol:.1e} times the response's sum of squares)"
    if _flattened(problem):
        text += ", if columns that vary only in their last digit count as constant"
    if verdict.risk:
        text += f", with a failure probability below {verdict.risk:.0e}"
    return text
