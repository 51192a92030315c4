"""Plan, solve, certify: the driver behind `lstsq` and `regress`."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, penalty, tolerance, whole_number
from dyads._base.arrays import Array
from dyads._base.certificate import Certificate
from dyads._base.errors import ConvergenceWarning, InputError, noted, warn
from dyads._base.memory import memory_limit, require_memory
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.tall import lengths
from dyads._lstsq import certify, cg, direct
from dyads._lstsq.problem import Problem
from dyads._lstsq.rank import CLEAR
from dyads._lstsq.solution import Solution
from dyads._matrices.dense import Dense
from dyads._matrices.intake import can_scan, require_scan
from dyads._matrices.protocol import Storage

_DEFAULT_PASSES = 20_000
_PASSES_TO_ITERATE = 200
_SMALL_FACTOR = 600
_QR_WORK = 2e7  # up to this many multiply-adds, QR takes no time to speak of

# Rough seconds that a factorisation of sparse data may take: when iterating would do as well, when
# it alone can find the rank, and when it alone can give standard errors or an answer at all.
_QUICK, _FOR_RANK, _FOR_ERRORS = 2, 30, 300


@dataclass(frozen=True)
class Options:
    ridge: float
    method: str
    tol: float
    max_passes: int
    seed: int
    dtype: np.dtype[Any]  # of answers

    @staticmethod
    def checked(storage: Storage, dtype: np.dtype[Any], **given: Any) -> "Options":
        """Also refuses a forced method that cannot fit, before the data is read."""
        limit = given["max_passes"]
        options = Options(
            penalty("ridge", given["ridge"]),
            choice("method", given["method"], ("auto", "gram", "qr", "cg")),
            tolerance(given["tol"], storage.dtype),
            _DEFAULT_PASSES if limit is None else whole_number("max_passes", limit),
            whole_number("seed", given["seed"], least=0),
            dtype,
        )
        if options.method in ("gram", "qr"):
            (m, n), remedy = storage.shape, 'Use method="auto" or "cg".'
            require_scan(storage, f"The {options.method} method", remedy)
            require_memory(_direct_bytes(storage), f"Factoring a {m:,} x {n:,} matrix", remedy)
        return options


@dataclass(frozen=True)
class Answer:
    """A solution in the user's units and precision."""

    solution: Solution
    x: Array
    intercept: Array
    rss: Array
    certificate: Certificate
    notes: list[str]


def _direct_bytes(storage: Storage) -> float:
    m, n = storage.shape
    cells = 6 * m * n if m < n else 8 * n * n + storage.traits.opaque * m * n
    return cells * (16 if storage.dtype.kind == "c" else 8)


def _direct_seconds(storage: Storage) -> float:
    """Infinite if it does not fit."""
    m, n = storage.shape
    if not can_scan(storage) or _direct_bytes(storage) > 0.5 * memory_limit():
        return math.inf
    if m < n:
        return (2e-10 * m + 3e-8) * m * n + 6e-10 * m**3
    return storage.traits.gram_seconds + 2e-10 * n**3


def solve(problem: Problem, options: Options, *, for_regression: bool = False) -> Answer:
    # On small factors BLAS threads gain nothing, and they keep spinning into the next kernel.
    small = problem.Z.traits.compiled and problem.Z.shape[1] <= _SMALL_FACTOR
    with single_threaded_blas() if small else nullcontext():
        return _solve(problem, options, for_regression)


def _solve(problem: Problem, options: Options, for_regression: bool) -> Answer:
    method, stored = options.method, problem.stored
    seconds, (short, long) = _direct_seconds(stored), sorted(stored.shape)
    patience = _FOR_ERRORS if for_regression else _QUICK
    factoring = seconds <= patience or (isinstance(stored, Dense) and seconds < math.inf)
    if stored.traits.place:  # passes are the cost, and iterating takes hundreds
        factoring |= seconds <= _PASSES_TO_ITERATE * stored.traits.sweep_seconds
    if method == "cg" or (method == "auto" and not factoring):
        deadline = float(options.max_passes)
        if method == "auto" and seconds <= _FOR_ERRORS:
            deadline = min(deadline, 30 + seconds / stored.traits.sweep_seconds)
        random = np.random.default_rng(options.seed)
        answer = _finish(problem, cg.solve(problem, options.tol, deadline, random), options)
        unranked = answer.solution.decision.rank is None and not problem.ridge
        wanting = answer.certificate.status != "optimal" and deadline < options.max_passes
        if method == "cg" or not (wanting or (unranked and seconds <= _FOR_RANK)):
            return _announced(answer, options)
    if method == "auto":
        method = "qr" if long * short**2 <= _QR_WORK else "gram"
    while True:
        solution = direct.solve(problem, method, relations_wanted=for_regression)
        answer = _finish(problem, solution, options)
        reachable = options.tol > 2 * certify.rounding_allowance(problem)
        if answer.certificate.status == "optimal" or solution.method == "qr" or not reachable:
            return _announced(answer, options)
        method = "qr"


def _finish(problem: Problem, solution: Solution, options: Options) -> Answer:
    """Round to the answer's type, and measure what the user will get."""
    state, step, sizes = solution.state, solution.step, problem.lengths[:, None]
    split = options.dtype.kind == "c" and problem.Z.dtype.kind != "c"
    with np.errstate(over="ignore", under="ignore"):
        x = (state.X * problem.units).astype(
            np.finfo(options.dtype).dtype if split else options.dtype
        )
    if not np.isfinite(x).all():
        raise InputError(
            f"The coefficients are too large for {options.dtype}. Change the units of the data."
        )
    if np.array_equal(stored := x / problem.units, state.X):
        intercept = state.intercept - problem.mean @ (step / sizes)  # true to x's unrounded value
    else:
        step = step + (state.X - stored) * sizes
        state = certify.measure(problem, stored, solution.precise)
        intercept = state.intercept
    # Real and imaginary parts that were solved apart must share one change of the columns.
    error = float(certify.backward_errors(problem, state, step).max()) * (2 if split else 1)
    error += certify.rounding_allowance(problem)
    with np.errstate(over="ignore", under="ignore"):
        rss = (lengths(state.R) * problem.units) ** 2
        objective = rss.sum() + np.sum((lengths(problem.penalty * state.Y) * problem.units) ** 2)
    certificate = certify.certificate(
        problem, error, options.tol, float(objective), solution.method, solution.shortest
    )
    return Answer(
        replace(solution, state=state), x, intercept * problem.units, rss, certificate, []
    )


def _announced(answer: Answer, options: Options) -> Answer:
    """With the notes and warnings about the run."""
    certificate, decision, notes = answer.certificate, answer.solution.decision, answer.notes
    if options.method == "gram" and certificate.method == "qr":
        notes.append("The Gram matrix loses too many digits on these columns, so QR took over.")
    if decision.smallest_kept < CLEAR * decision.cutoff:
        note = (
            f"The rank is not clear: a singular value of {decision.smallest_kept:.1e} was kept, "
            f"near the cut-off of {decision.cutoff:.1e}. The coefficients may be mostly noise."
        )
        notes.append(noted(note))
    if certificate.status == "unfinished":
        iterated = certificate.passes >= options.max_passes and certificate.method == "cg"
        warn(
            f"Stopped after {certificate.passes:,} passes with a backward error of "
            f"{certificate.error:.1e}, above tol={options.tol:.1e}. "
            + ("Raise max_passes or tol, or add a ridge." if iterated else "Raise tol."),
            ConvergenceWarning,
        )
    elif certificate.status == "converged":
        note = (
            "The fit is the best one, but the search for the shortest such solution ran out of "
            "passes. Raise max_passes, or give the columns similar units."
        )
        notes.append(noted(note, ConvergenceWarning))
    return answer
