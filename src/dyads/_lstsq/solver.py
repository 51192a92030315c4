"""Plan, solve, certify: the driver behind `lstsq` and `regress`."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, penalty, tolerance, whole_number
from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Certificate, Findings, announced
from dyads._base.errors import InputError
from dyads._base.memory import memory_limit, require_memory
from dyads._base.notes import caution, note
from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._kernels.threads import single_threaded_blas
from dyads._lstsq import certify, cg, direct
from dyads._lstsq.bounds import Hints
from dyads._lstsq.measure import Measured, measure, plus_means
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.rank import CLEAR
from dyads._lstsq.solution import LstsqSolution
from dyads._matrices import costs
from dyads._matrices.intake import can_scan, require_scan
from dyads._matrices.protocol import Storage

_DEFAULT_PASSES = 20_000
_SMALL_FACTOR = 600
_SMALL_OPERATOR = 1 << 24  # cells
_MOST_CORRECTIONS = 3
_NOTICEABLE = 1e-4  # a loss of R² that shows in its printed digits
_QR_WORK = 2e7  # up to this many multiply-adds, QR takes no time to speak of

# Rough seconds that a factorisation of sparse data may take: when iterating would do as well, when
# it alone can find the rank, and when it alone can give standard errors or an answer at all.
_QUICK, _FOR_RANK, _FOR_ERRORS = 2, 30, 300


@dataclass(frozen=True)
class LstsqOptions:
    ridge: float
    method: str
    tol: float
    max_passes: int
    seed: int
    dtype: np.dtype[Any]  # of answers

    @staticmethod
    def checked(storage: Storage, dtype: np.dtype[Any], **given: Any) -> "LstsqOptions":
        """Also refuses a forced method that cannot fit, before the data is read."""
        limit = given["max_passes"]
        options = LstsqOptions(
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
class LstsqAnswer:
    """A solution in the user's units and precision."""

    solution: LstsqSolution
    x: Array
    intercept: Array
    level: Array  # their fit at the means of the columns
    rss: Array
    verdict: certify.Verdict
    findings: Findings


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
        return (costs.WIDE_PRODUCTS * m + costs.WIDE_CELL) * m * n + costs.WIDE_SQUARE * m**3
    return storage.traits.gram_seconds + costs.NORMAL_EQUATIONS * n**3


def reads_whole(storage: Storage, options: LstsqOptions) -> bool:
    """Whether to replace a single-precision operator by the array of its entries.

    Its products keep seven digits, too few for a residual that cancels, while an array's are
    summed in float64. Its products with unit vectors, which measure the columns anyway, lose none.
    """
    if not storage.traits.opaque or np.finfo(storage.dtype).bits != 32:
        return False
    if options.method in ("gram", "qr"):
        return True
    seconds = _direct_seconds(storage)
    small = math.prod(storage.shape) <= _SMALL_OPERATOR and seconds < math.inf
    return small or (options.method == "auto" and seconds <= _FOR_RANK)


def solve(
    problem: LstsqProblem, options: LstsqOptions, *, for_regression: bool = False
) -> LstsqAnswer:
    # On small factors BLAS threads gain nothing, and they keep spinning into the next kernel.
    small = problem.Z.traits.compiled and problem.Z.shape[1] <= _SMALL_FACTOR
    with single_threaded_blas() if small else nullcontext():
        return _solve(problem, options, for_regression)


def _solve(problem: LstsqProblem, options: LstsqOptions, for_regression: bool) -> LstsqAnswer:
    method, stored = options.method, problem.stored
    seconds, (short, long) = _direct_seconds(stored), sorted(stored.shape)
    patience = _FOR_ERRORS if for_regression else _QUICK
    iterating = stored.traits.factoring_sweeps * stored.traits.sweep_seconds
    factoring = seconds < math.inf and seconds <= max(patience, iterating)
    if method == "cg" or (method == "auto" and not factoring):
        deadline = float(options.max_passes)
        if method == "auto" and seconds <= _FOR_ERRORS:
            deadline = min(deadline, 30 + seconds / stored.traits.sweep_seconds)
        answer = _iterated(problem, options, deadline)
        unranked = answer.solution.decision.rank is None and not problem.ridge
        wanting = answer.findings.status != "optimal" and deadline < options.max_passes
        if method == "cg" or not (wanting or (unranked and seconds <= _FOR_RANK)):
            return answer
    if method == "auto":
        method = "qr" if long * short**2 <= _QR_WORK else "gram"
    while True:
        solution = direct.solve(problem, method, relations_wanted=for_regression)
        answer = _finish(problem, solution, options)
        reachable = options.tol > 2 * certify.rounding_allowance(problem)
        settled = answer.findings.status != "unfinished" and answer.verdict.rounded
        if settled or solution.method == "qr" or not reachable:
            return answer
        method = "qr"


def _iterated(problem: LstsqProblem, options: LstsqOptions, deadline: float) -> LstsqAnswer:
    """Iterating stops at a small backward error. Closing the optimality gap can take more."""
    random, meter = np.random.default_rng(options.seed), problem.Z.meter
    answer = _finish(problem, cg.solve(problem, options.tol, deadline, random), options)
    if options.tol <= 2 * certify.rounding_allowance(problem):
        return answer
    deadline, sizes = min(deadline, 4 * meter.passes + 200), problem.lengths[:, None]
    best = answer
    for count in range(_MOST_CORRECTIONS):
        if _shortfall(best) == (options.tol, options.tol) or meter.passes >= deadline:
            break
        solution = answer.solution
        if count:  # at first, the step is only a hint: it may prove the solution as it stands
            X = _rounded(problem, solution.state.X + solution.step / sizes, options) / problem.units
            solution = replace(solution, state=measure(problem, X))
        step = cg.next_step(problem, solution, deadline)
        answer = _finish(problem, replace(solution, step=step), options)
        best = min(best, answer, key=_shortfall)
    return replace(best, findings=replace(best.findings, passes=meter.passes))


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


def _finish(problem: LstsqProblem, solution: LstsqSolution, options: LstsqOptions) -> LstsqAnswer:
    """Round to the answer's type, and measure what the user will get."""
    state, step, units = solution.state, solution.step, problem.units
    x, split = _rounded(problem, state.X, options), _is_split(problem, options)
    if not np.array_equal(stored := x / units, state.X):
        step = step + (state.X - stored) * problem.lengths[:, None]
        state = measure(problem, stored, state.precise)
    with np.errstate(over="ignore", under="ignore"):
        intercept = _intercept(problem, state, step) * units
    if not np.isfinite(intercept).all():
        raise InputError("The intercept is too large for float64. Change the units of the data.")
    hints = Hints(
        step, solution.root, solution.decision.cutoff, solution.singular, solution.relations
    )
    verdict = certify.judge(
        problem, state, intercept / units, hints, options.tol, float(np.finfo(x.dtype).eps)
    )
    findings = certify.findings(
        problem, verdict, options.tol, solution.method, shortest=solution.shortest, split=split
    )
    level = plus_means(problem, intercept / units, state.X)[0] * units
    with np.errstate(over="ignore", under="ignore"):
        rss = (verdict.misfit * units) ** 2
    solution = replace(solution, state=state, step=step)
    return LstsqAnswer(solution, x, intercept, level, rss, verdict, findings)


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
    return np.asarray(high + (low - np.where(harmless, change, 0)))


def certificate_of(answer: LstsqAnswer, options: LstsqOptions) -> Certificate:
    """With the notes and warnings about the run."""
    found, verdict, decision = answer.findings, answer.verdict, answer.solution.decision
    if options.method == "gram" and found.method == "qr":
        note("The Gram matrix loses too many digits on these columns, so QR took over.")
    if decision.smallest_kept < CLEAR * decision.cutoff:
        caution(
            f"The rank is not clear: a singular value of {decision.smallest_kept:.1e} was kept, "
            f"near the cut-off of {decision.cutoff:.1e}. The coefficients may be mostly noise."
        )
    iterated, open_ = found.method == "cg", verdict.worst_gap > options.tol
    limit = passes_or_precision(iterated and found.passes >= options.max_passes, options.dtype)
    if not open_:  # then only the search for the shortest solution can be wanting
        obstacle = Shortfall.PASSES
    elif verdict.rounded:
        single = np.finfo(options.dtype).bits == 32
        obstacle = Shortfall.SINGLE_PRECISION if single else Shortfall.DEPENDENT
    elif iterated:
        obstacle = limit if limit is Shortfall.PASSES else Shortfall.ITERATING
    else:
        obstacle = Shortfall.DEPENDENT
    unseen = open_ and verdict.rounded and verdict.lost <= _NOTICEABLE  # in the fit
    return announced(replace(found, if_missed=limit, obstacle=obstacle), harmless=unseen)
