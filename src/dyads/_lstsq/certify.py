"""The backward error of any claimed solution, measured on the data. No solver is imported."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, status_from
from dyads._linalg.tall import lengths
from dyads._lstsq.precise import precise_residuals
from dyads._lstsq.problem import Problem
from dyads._matrices.intake import can_scan

_NEGLIGIBLE = 1e-12  # a smaller error is not worth a pass to bound it better


@dataclass(frozen=True)
class Measured:
    """Coefficients, and what the data says about them."""

    X: Array
    Y: Array  # X for the unit columns
    R: Array
    G: Array  # minus half the objective's gradient in Y
    intercept: Array  # the best one for X


def measure(problem: Problem, X: Array, precise: bool = False) -> Measured:
    Y, penalty = X * problem.lengths[:, None], problem.penalty
    if precise:
        R, G, intercept = precise_residuals(problem, X)
    else:
        (R, G), intercept = problem.Z.residual_products(Y, problem.T), problem.level
        intercept = intercept - problem.mean @ X
    return Measured(X, Y, R, G - penalty * (penalty * Y), intercept)


def backward_errors(problem: Problem, state: Measured, step: Array | None = None) -> Array:
    """For each response, a bound on the least change E of the columns that makes X exact.

    Take any d, and let ``s = r - Z d``. Then ``E = (I - P) Z d y^H / |y|^2 - P Z``, with P the
    projection on s, leaves y a residual along s, to which ``Z + E`` is orthogonal. Its norm is at
    most ``hypot(|Z d| / |y|, |Z^H s| / |s|)``. With d = 0 that needs no pass, and nor does
    ``E = r y^H / |y|^2``. A solver may offer its next step as d: a poor one only loosens the bound.
    A ridge counts as extra rows of Z.
    """
    penalty = problem.penalty
    # A column is measured against its centred length, unless its own rounding is near that large.
    share = 0.1 if np.finfo(problem.Z.dtype).bits == 32 else 1e-6
    reach = np.hypot(np.maximum(share * problem.offsets, 1)[:, None], penalty)
    size = lengths(state.Y * reach)
    residual = np.hypot(lengths(state.R), lengths(penalty * state.Y))
    errors = np.minimum(_ratio(lengths(state.G / reach), residual), _ratio(residual, size))
    if step is None or errors.max() <= _NEGLIGIBLE:
        return np.asarray(errors)
    W, H = problem.Z.both_products(step)
    moved = np.hypot(lengths(W), lengths(penalty * step))
    left = np.hypot(lengths(state.R - W), lengths(penalty * (state.Y + step)))
    # The gradient at the end of the step is a difference, and carries the rounding of both terms.
    slope = lengths((state.G - H - penalty * (penalty * step)) / reach) + 4 * problem.Z.eps * moved
    return np.asarray(np.fmin(errors, np.hypot(_ratio(moved, size), _ratio(slope, left))))


def _ratio(top: Array, bottom: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(top == 0, 0, top / bottom)


def rounding_allowance(problem: Problem) -> float:
    """What the measurement can hide, and the last digits of columns that count as constant."""
    flattened = problem.columns is not None and problem.columns.spread[~problem.active].any()
    return 8 * problem.Z.eps + 2 * float(np.finfo(problem.Z.dtype).eps) * bool(flattened)


def certificate(
    problem: Problem, error: float, tol: float, objective: float, method: str, shortest: bool
) -> Certificate:
    """The problem is convex, so a small backward error proves a global optimum.

    `shortest` says whether the search for the solution of least norm came to its end.
    """
    status = status_from(error, tol, shortest)
    length = "length" if can_scan(problem.stored) else "estimated length"
    held = (
        f"This is an exact {'ridge' if problem.ridge else 'least-squares'} solution once each "
        f"column{', with its ridge row,' if problem.ridge else ''} is changed by at most "
        f"{error:.1e} of its {length}"
    )
    ending = {
        "optimal": "; the rank is decided from a cut-off, not proven.",
        "converged": "; it was not shown to be the shortest one.",
        "unfinished": f", which misses the tolerance of {tol:.1e}; nothing more is proven.",
    }
    return Certificate(
        status=status,
        claim=held + ending[status],
        error=error,
        tolerance=tol,
        objective=objective,
        method=method,
        passes=problem.Z.meter.passes,
    )
