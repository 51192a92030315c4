"""How good any claimed solution is, measured on the data. No solver is imported.

Two figures decide. The backward error says that x solves a nearby problem, but it is tiny for any
x that has blown up along a weak direction. The excess ``objective - least objective = |P r|^2``,
with P the projector on the range of the columns, says that no other x fits better. Over the
objective, it is the optimality gap, which is the only gap that this file speaks of.
"""

import math
from dataclasses import replace

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._linalg.tall import lengths
from dyads._lstsq.bounds import Hints, Step, backward_errors, excess_bounds, ratio
from dyads._lstsq.measure import Measured, gradient_rounding, residual_rounding
from dyads._lstsq.problem import LstsqProblem, UnitColumns
from dyads._lstsq.verdict import Verdict, least_divisor
from dyads._matrices.intake import can_scan


def rounding_allowance(problem: UnitColumns) -> float:
    """What the measurement can hide, and the last digits of columns that count as constant."""
    last_digits = 2 * float(np.finfo(problem.Z.dtype).eps) if _flattened(problem) else 0
    eps = problem.Z.eps if problem.computed else EPS * problem.Z.cancellation
    return 8 * eps + last_digits


def _flattened(problem: UnitColumns) -> bool:
    if problem.columns is None or np.count_nonzero(problem.active) == len(problem.active):
        return False
    return bool(problem.columns.spread[~problem.active].any())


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
    least = least_divisor(problem.response_lengths, problem.uncentred_lengths, tol)
    divisor = np.maximum(residual, least)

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
    stored = eps * lengths(state.Y * np.hypot(1, problem.penalty))
    stored += EPS * np.abs(intercept) * math.sqrt(problem.rows)
    return Verdict(
        R=R,
        misfit=misfit,
        units=problem.units,
        totals=problem.response_lengths,
        residual=residual,
        slack=slack,
        excess=excess,
        least_divisor=least,
        unavoidable=2 * (stored + slack + unavoidable),
        error=error,
        cutoff=cutoff,
        risk=risk,
    )


def judge_positive(
    problem: LstsqProblem, state: Measured, intercept: Array, free: Array, hints: Hints, tol: float
) -> tuple[Verdict, Array]:
    """Under ``x >= 0``, for one response; and the columns that must be `free` for a proof.

    Let s be the residual of the best fit on the free columns, of any sign. If ``Z' s <= 0`` on the
    others, the KKT conditions hold for the problem that constrains those alone, whose least
    objective is a lower bound. s is within the excess of r, and so ``Z' s`` is within it of G.
    """
    free = free | (state.X[:, 0] != 0)
    relaxed = replace(problem, active=problem.active & free)
    within = replace(state, G=state.G * free[:, None])
    eps = float(np.finfo(problem.Z.dtype).eps)
    verdict = judge(relaxed, within, intercept, hints, tol, eps)
    if (state.X < 0).any():
        return replace(verdict, error=math.inf, excess=verdict.residual), free
    # The intercept's own excess moves no gradient, since the columns are centred.
    doubt = verdict.excess * np.hypot(1, problem.penalty[:, 0]) + gradient_rounding(problem, state)
    wanted = free | (problem.active & (state.G[:, 0] + doubt > 0))
    unmet = np.where(state.X > 0, state.G, np.maximum(state.G, 0))
    error = float(backward_errors(problem, replace(state, G=unmet)).max())
    if (wanted != free).any():
        return replace(verdict, error=error, excess=verdict.residual + verdict.slack), wanted
    if not verdict.cutoff:  # changing the columns by P r y' / |y|^2 leaves the residual s
        error = min(error, float(ratio(verdict.excess, lengths(state.Y))[0]))
    return replace(verdict, error=error), free


def findings(
    problem: UnitColumns,
    verdict: Verdict,
    tol: float,
    method: str,
    *,
    shortest: bool = True,
    split: bool = False,
    conditions: str = "",
) -> Findings:
    """`shortest` says whether the search for the solution of least norm came to its end.

    `split` says that real and imaginary parts were solved apart. They must share one change of the
    columns, which doubles it. `conditions` follows the word "solution".
    """
    error = verdict.error * (2 if split else 1) + rounding_allowance(problem)
    length = "estimated length" if problem.computed and not can_scan(problem.stored) else "length"
    bound, closed = _about_the_gap(problem, verdict, tol), verdict.worst_gap <= tol
    unproven = f"that it is the best to {tol:.1e} is not proven"
    limits = ["the rank is decided from a cut-off, not proven"]
    if verdict.worst_gap < 1 and not (closed and shortest):
        limits.insert(0, bound)
    kind, ridge_row = ("ridge", ", with its ridge row,") if problem.ridge else ("least-squares", "")
    objective, lower_bound, gap = verdict.combined()
    return Findings(
        error=error,
        tolerance=tol,
        method=method,
        passes=problem.Z.meter.passes,
        objective=objective,
        lower_bound=lower_bound,
        gap=gap,
        measured=f"This is an exact {kind} solution{conditions} once each column{ridge_row} is "
        f"changed by at most {error:.1e} of its {length}",
        proof=f"and {bound}" if closed and shortest else None,
        unproven="that it is the shortest solution is not proven" if closed else unproven,
        limits=tuple(limits),
    )


def _about_the_gap(problem: UnitColumns, verdict: Verdict, tol: float) -> str:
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
