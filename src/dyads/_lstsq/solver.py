"""Plan, solve, certify: the driver behind `lstsq` and `regress`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Certificate, announced
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._kernels.threads import sparing_blas
from dyads._lstsq import certify, cg, direct, full_rank, nonnegative, plain
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import Measured, measure, plus_means
from dyads._lstsq.plan import (
    FOR_ERRORS,
    FOR_RANK,
    QUICK,
    LstsqOptions,
    direct_method,
    direct_seconds,
    reads_whole,
)
from dyads._lstsq.problem import LstsqProblem, pose
from dyads._lstsq.rank import CLEAR
from dyads._lstsq.shifted import Shifted
from dyads._lstsq.solution import LstsqAnswer, LstsqSolution
from dyads._matrices.protocol import Storage, working_dtype

_SMALL_FACTOR = 600
_MANY_ROWS = 32  # from here, QR and precise residuals would be most of a wide matrix's cost
_SMALL_CELLS = 1 << 20  # up to here, NumPy's and SciPy's BLAS threads only spin against each other
_THREADED_CELLS = 1 << 12  # with fewer, the short route starts none
_MOST_CORRECTIONS = 3
_KKT = " with no negative coefficient, meeting the KKT conditions,"
_NOTICEABLE = 1e-4  # a loss of R² that shows in its printed digits


def solve(
    values: Any,
    storage: Storage,
    B: Array,
    weights: Array | None,
    options: LstsqOptions,
    labels: Labels,
    meter: Meter,
    *,
    intercept: bool = False,
    for_regression: bool = False,
    noise: Array | None = None,
) -> LstsqAnswer:
    """`storage` is that of `values`. `noise` is as for `pose`."""
    ordinary = options.method == "auto" and not (options.ridge or options.positive)
    if ordinary and options.dtype.kind != "c" and plain.suits(values, B):
        with sparing_blas(max(values.size, B.size) > _THREADED_CELLS):
            system = Shifted(values, B, weights, intercept, meter)
            answer = plain.solve(system, storage, options.tol, options.dtype, noise)
        if answer:
            return answer
    B, whole = B.astype(working_dtype(B.dtype), copy=False), reads_whole(storage, options)
    problem = pose(
        storage, B, weights, options.ridge, intercept, labels, meter, as_array=whole, noise=noise
    )
    m, n = problem.Z.shape
    numpy_alone = m < n and not for_regression  # with no rival pool, its threads gain sooner
    small = m * n <= _SMALL_CELLS // (4 if numpy_alone else 1)
    with sparing_blas(small or (problem.Z.traits.compiled and n <= _SMALL_FACTOR)):
        if options.positive:
            return _positive(problem, options)
        return _solve(problem, options, for_regression)


def _solve(problem: LstsqProblem, options: LstsqOptions, for_regression: bool) -> LstsqAnswer:
    method, stored = options.method, problem.stored
    seconds = direct_seconds(stored)
    patience = FOR_ERRORS if for_regression else QUICK
    iterating = stored.traits.factoring_sweeps * stored.traits.sweep_seconds
    factoring = seconds < math.inf and seconds <= max(patience, iterating)
    if method == "cg" or (method == "auto" and not factoring):
        deadline = float(options.max_passes)
        if method == "auto" and seconds <= FOR_ERRORS:
            deadline = min(deadline, 30 + seconds / stored.traits.sweep_seconds)
        answer = _iterated(problem, options, deadline)
        unranked = answer.factors.decision.rank is None and not problem.ridge
        wanting = answer.findings.status != "optimal" and deadline < options.max_passes
        if method == "cg" or not (wanting or (unranked and seconds <= FOR_RANK)):
            return answer
    if method == "auto" and not for_regression and (solution := full_rank.solve(problem)):
        answer = _finish(problem, solution, options)[0]
        if answer.findings.status == "optimal":
            return answer
    wide = _MANY_ROWS <= stored.shape[0] < stored.shape[1]
    method = "gram" if method == "auto" and wide else direct_method(stored, method)
    while True:
        solution = direct.solve(problem, method, relations_wanted=for_regression)
        answer = _finish(problem, solution, options)[0]
        reachable = options.tol > 2 * certify.rounding_allowance(problem)
        settled = answer.findings.status != "unfinished" and answer.verdict.rounded(options.tol)
        if settled or solution.method == "qr" or not reachable:
            return answer
        method = "qr"


def _positive(problem: LstsqProblem, options: LstsqOptions) -> LstsqAnswer:
    solution, verdict = nonnegative.solve(
        problem,
        direct_method(problem.stored, options.method),
        options.tol,
        lambda own, X: _rounded(own, X, options) / own.units,
    )
    found = certify.findings(problem, verdict, options.tol, solution.method, conditions=_KKT)
    state = solution.state
    intercept = _intercept(problem, state, solution.step)
    level = plus_means(problem, intercept, state.X)[0] * problem.units
    x = _rounded(problem, state.X, options)
    intercept = intercept * problem.units
    return LstsqAnswer(problem, solution.factors, x, intercept, level, verdict, found)


def _iterated(problem: LstsqProblem, options: LstsqOptions, deadline: float) -> LstsqAnswer:
    """Iterating stops at a small backward error. Closing the optimality gap can take more."""
    random, meter = np.random.default_rng(options.seed), problem.Z.meter
    answer, solution = _finish(problem, cg.solve(problem, options.tol, deadline, random), options)
    if options.tol <= 2 * certify.rounding_allowance(problem):
        return answer
    deadline, sizes = min(deadline, 4 * meter.passes + 200), problem.lengths[:, None]
    best = answer
    for count in range(_MOST_CORRECTIONS):
        if _shortfall(best) == (options.tol, options.tol) or meter.passes >= deadline:
            break
        if count:  # at first, the step is only a hint: it may prove the solution as it stands
            X = _rounded(problem, solution.state.X + solution.step / sizes, options) / problem.units
            solution = replace(solution, state=measure(problem, X))
        step = cg.next_step(problem, solution, deadline)
        answer, solution = _finish(problem, replace(solution, step=step), options)
        best = min(best, answer, key=_shortfall)
    return best._replace(findings=replace(best.findings, passes=meter.passes))


def _shortfall(answer: LstsqAnswer) -> tuple[float, float]:
    """The backward error, then the optimality gap, where they exceed the tolerance."""
    tol = answer.findings.tolerance
    return max(answer.findings.error, tol), max(answer.verdict.worst_gap, tol)


def _is_split(problem: LstsqProblem, options: LstsqOptions) -> bool:
    return options.dtype.kind == "c" and problem.Z.dtype.kind != "c"


def _rounded(problem: LstsqProblem, X: Array, options: LstsqOptions) -> Array:
    """In the user's units and precision."""
    dtype = np.finfo(options.dtype).dtype if _is_split(problem, options) else options.dtype
    with np.errstate(over="ignore", under="ignore"):
        x = (X * problem.units).astype(dtype)
    if not np.isfinite(x).all():
        raise InputError(
            f"The coefficients are too large for {options.dtype}. Change the units of the data."
        )
    return np.asarray(x)


def _finish(
    problem: LstsqProblem, solution: LstsqSolution, options: LstsqOptions
) -> tuple[LstsqAnswer, LstsqSolution]:
    """Round to the answer's type, and measure what the user will get."""
    state, step, units = solution.state, solution.step, problem.units
    x, split = _rounded(problem, state.X, options), _is_split(problem, options)
    if not np.array_equal(stored := x / units, state.X):
        step = step + (state.X - stored) * problem.lengths[:, None]
        state = measure(problem, stored, state.precise)
    intercept, known = _intercept(problem, state, step) * units, solution.factors
    hints = Hints(
        step, known.root, known.decision.cutoff, solution.singular, known.relations, solution.floor
    )
    verdict = certify.judge(
        problem, state, intercept / units, hints, options.tol, float(np.finfo(x.dtype).eps)
    )
    findings = certify.findings(
        problem, verdict, options.tol, solution.method, shortest=solution.shortest, split=split
    )
    level = plus_means(problem, intercept / units, state.X)[0] * units
    answer = LstsqAnswer(problem, known, x, intercept, level, verdict, findings)
    return answer, replace(solution, state=state, step=step)


def _intercept(problem: LstsqProblem, state: Measured, step: Array) -> Array:
    """The best one for the coefficients, or that of the exact solution if it fits as well.

    Where ``mean @ X`` cancels, the last bits of X decide several digits of the intercept. `step`
    holds the bits beyond them, and is used only if it changes the objective by less than rounding.
    """
    high, low = state.intercept
    if problem.columns is None:
        return np.zeros(len(high))
    change = problem.mean @ (step / problem.lengths[:, None])
    within_last_bits = np.abs(change) <= EPS * (np.abs(problem.mean) @ np.abs(state.X))
    unseen = math.sqrt(EPS) * state.residual + EPS * problem.response_lengths
    harmless = within_last_bits & (np.abs(change) * math.sqrt(problem.rows) <= unseen)
    intercept = high + (low - np.where(harmless, change, 0))
    with np.errstate(over="ignore", under="ignore"):
        if not np.isfinite(intercept * problem.units).all():
            raise InputError(
                "The intercept is too large for float64. Change the units of the data."
            )
    return np.asarray(intercept)


def certificate_of(answer: LstsqAnswer, options: LstsqOptions) -> Certificate:
    """With the notes and warnings about the run."""
    found, verdict, decision = answer.findings, answer.verdict, answer.factors.decision
    if options.method == "gram" and found.method == "qr":
        note("The Gram matrix loses too many digits on these columns, so QR took over.")
    if decision.smallest_kept < CLEAR * decision.cutoff:
        caution(
            f"The rank is not clear: a singular value of {decision.smallest_kept:.1e} was kept, "
            f"near the cut-off of {decision.cutoff:.1e}. The coefficients may be mostly noise."
        )
    if found.status == "optimal":
        return announced(found)
    open_, rounded = verdict.worst_gap > options.tol, verdict.rounded(options.tol)
    spent = found.method in ("cg", "absorb") and found.passes >= options.max_passes
    if not open_:  # then only the search for the shortest solution can be wanting
        obstacle = Shortfall.PASSES
    elif rounded:
        single = np.finfo(options.dtype).bits == 32
        obstacle = Shortfall.SINGLE_PRECISION if single else Shortfall.DEPENDENT
    elif spent:
        obstacle = Shortfall.PASSES
    elif found.method == "absorb":
        obstacle = Shortfall.PRECISION
    else:
        obstacle = Shortfall.ITERATING if found.method == "cg" else Shortfall.DEPENDENT
    unseen = open_ and rounded and verdict.lost <= _NOTICEABLE  # in the fit
    limit = passes_or_precision(spent, options.dtype)
    return announced(replace(found, if_missed=limit, obstacle=obstacle), harmless=unseen)
