"""Large sparse matrices and operators: conjugate gradients, refined with residuals from the data.

A step is one fused pass, and keeps no vector as long as the rows. Unit columns make it converge
quickly, but to the shortest solution in the wrong units. So random starts with a zero response ride
along in the same passes. What the iteration cannot remove from them is a sample of the null space,
and the effort that removes the rest bounds the other singular values from below.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import gaussian
from dyads._linalg.tall import lengths
from dyads._lstsq.bounds import SingularBound, backward_errors
from dyads._lstsq.cg_round import GONE, PROBES, Start, dots, eased, one_round
from dyads._lstsq.gram import gram_factor
from dyads._lstsq.measure import Measured, measure
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.rank import Decision, decide
from dyads._lstsq.relations import NO_RELATIONS, Relations, from_basis, from_factor
from dyads._lstsq.solution import Factors, LstsqSolution
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator
from dyads._matrices.protocol import constant_column

_MORE_PROBES = 8
_FEW_COLUMNS = 1500  # the relations among this many come from their own Gram matrix
_FIRM_RIDGE = 1e-2  # for a unit column: the square root of the ridge
_MOST_ROUNDS = 8
SEEN, RISK = 1e-3, 1e-9  # three Gaussian starts all this short in one direction: 5e-10


class _Run(NamedTuple):
    state: Measured
    step: Array
    finished: bool
    effort: Array


class _Probed(NamedTuple):
    X: Array  # for the responses
    samples: Array  # orthonormal null vectors
    singular: SingularBound | None
    finished: bool
    condition: float  # from below


def _finest_goal(problem: LstsqProblem) -> float:
    return max(1e-14, 2 * float(np.finfo(problem.Z.dtype).eps), 2 * problem.Z.eps)


def solve(
    problem: LstsqProblem, tol: float, deadline: float, random: np.random.Generator
) -> LstsqSolution:
    """Stops when the meter reaches `deadline` passes."""
    q, meter, pure = problem.T.shape[1], problem.Z.meter, replace(problem, ridge=0.0)
    goal = max(1e-3 * tol, _finest_goal(problem))
    if not problem.ridge:
        first = _with_probes(problem, q, PROBES, goal, deadline, random, tol)
        X = first.X
    else:
        run = _descend(problem, np.zeros((problem.Z.shape[1], q), problem.T.dtype), goal, deadline)
        if not run.finished or problem.penalty[problem.active].min(initial=1) >= _FIRM_RIDGE:
            return LstsqSolution("cg", run.state, run.step, Factors(Decision(None, math.nan, goal)))
        # A weak ridge leaves the null directions to rounding, though its solution has none.
        deadline = min(deadline, 10 * meter.passes + 100)
        first, X = _with_probes(pure, 0, PROBES, goal, deadline, random, tol), run.state.X
    samples = first.samples
    relations, rank, shortest = None, None, first.finished
    if first.finished and (relations := _relations(pure, samples, goal, deadline, random)):
        rank = int(problem.active.sum()) - len(relations.free)
        if rank > problem.rows - (problem.columns is not None):  # so some relations were missed
            relations = rank = None
    if relations:
        sizes = problem.lengths[:, None]
        X = relations.shortest(problem.lengths, X * sizes) / sizes
    elif first.finished:
        shorter, shortest = _shortened(pure, X, involved_in(samples, goal), goal, deadline)
        X = shorter if shortest else X
    clear = first.singular if not problem.ridge and not samples.size else None
    last = _descend(problem, X, eased(goal, tol, clear.smallest) if clear else goal, deadline)
    decision = Decision(rank, first.condition, goal)
    factors = Factors(decision, None, relations, samples if first.finished else None)
    return LstsqSolution(
        "cg", last.state, last.step, factors, shortest or problem.ridge > 0, first.singular
    )


def next_step(problem: LstsqProblem, solution: LstsqSolution, deadline: float) -> Array:
    """The correction of a solution, as accurate as the arithmetic and the cut-off allow."""
    goal, pending = _finest_goal(problem), np.ones(problem.T.shape[1], bool)
    if (samples := solution.factors.null_samples) is None or samples.size:
        # A finer goal would fit the noise in the null directions.
        goal = max(
            goal, min(solution.factors.decision.cutoff, float(problem.noise_floors(1).max()))
        )
    return one_round(problem, solution.state, pending, 0, goal, deadline).step


def involved_in(samples: Array, noise: float) -> Array:
    """The columns that take part in these null vectors."""
    size = np.abs(samples).max(axis=1, initial=0)
    return np.asarray(size > math.sqrt(noise) * size.max())


def _with_probes(
    problem: LstsqProblem,
    q: int,
    count: int,
    goal: float,
    deadline: float,
    random: np.random.Generator,
    tol: float | None = None,
) -> _Probed:
    """Solve for the first q responses. With `tol`, bound the singular values if that needs it."""
    n, dtype = problem.Z.shape[1], problem.T.dtype
    starts = gaussian(random, n, count, dtype) * problem.active[:, None]
    short_enough, sizes = np.r_[np.zeros(q), np.full(count, GONE)], problem.lengths[:, None]
    start = _opening(problem, q, starts)
    pending = lengths(start.G) > 10 * goal * start.residual
    first = one_round(problem, start, pending, short_enough, goal, deadline, tol or 0)
    Y, finished = start.Y + first.step, problem.Z.meter.passes < deadline
    X, left, effort, singular = Y[:, :q] / sizes, Y[:, q:], first.effort[q:], None
    zeros = np.outer(constant_column(problem.stored, 0), np.zeros(0 if _gone(left) else count))
    exact = False
    if not _gone(left):
        both = replace(problem, T=np.hstack([problem.T[:, :q], zeros]), level=np.zeros(q + count))
        run = _descend(both, Y / sizes, goal, deadline, short_enough)
        X, left, finished = run.state.X[:, :q], (run.state.Y + run.step)[:, q:], run.finished
        effort = effort + run.effort[q:]
        near = run.state.misfit[:q] <= (tol or 0) / 10 * problem.response_lengths[:q]
        exact = q > 0 and bool(near.all())
    if finished and tol is not None and (not exact or _gone(left)):  # an exact fit is its own proof
        probes = replace(problem, T=zeros, level=np.zeros(count))
        left, singular = _singular_bound(probes, left, effort, first.largest, deadline)
    samples = left[:, :0]
    if not _gone(left):
        U, s, _ = dense_svd(left)
        samples = U[:, s > max(2 * GONE, math.sqrt(goal) * s[0])]
    return _Probed(X, samples, singular, finished, first.largest / first.smallest)


def _opening(problem: LstsqProblem, q: int, starts: Array) -> Start:
    """The responses at zero and the probes at their starts, without forming their residuals."""
    H = problem.Z.gram_product(starts)
    start = Start(starts, -H, np.sqrt(np.abs(dots(starts, H))))
    if not q:
        return start
    G = problem.Z.adjoint_product(problem.T)
    return Start(*map(np.hstack, zip((0 * G, G, problem.response_lengths), start, strict=True)))


def _gone(probes: Array) -> bool:
    return bool(lengths(probes).max() <= 2 * GONE)


def _singular_bound(
    problem: LstsqProblem, Y: Array, effort: Array, largest: float, deadline: float
) -> tuple[Array, SingularBound | None]:
    """Iterate on the probes Y until they are gone, or are null vectors to the noise of the data.

    From a start g, the iteration leaves ``y = p(Z^H Z) g``, for a polynomial p with positive roots
    and p(0) = 1. Its `effort` is -p'(0), the sum of their reciprocals, so ``p(s^2) >= 1/2`` for any
    ``s^2 <= 1 / (2 effort)``. A singular vector v with such a value keeps half of its share of g:
    ``|y| >= |v^H g| / 2``, and ``|Z y|`` is at least s times that. For some start, ``|v^H g|``
    exceeds `SEEN`. So no such v exists if the probes are gone, and else ``s <= 2 |Z y| / SEEN``.
    """
    meter, given, cutoff = problem.Z.meter, Y, 0.0
    floors = problem.noise_floors(float(np.fmax(largest, 1)))[:, None]
    deadline = min(deadline, (deadline + meter.passes) / 2, 4 * meter.passes + 200)
    for _ in range(_MOST_ROUNDS):
        if _gone(Y):
            break
        state = measure(problem, Y / problem.lengths[:, None])
        noise = lengths(floors * Y)
        if not (pending := state.misfit > noise).any():
            cutoff = 2 * float((state.misfit + 8 * problem.Z.eps * lengths(Y)).max()) / SEEN
            break
        if meter.passes >= deadline:
            return given, None
        goal = float((noise[pending] / lengths(Y)[pending]).min()) / 3
        found = one_round(problem, state, pending, GONE, goal, deadline)
        Y, effort = Y + found.step, effort + found.effort
    else:
        return given, None
    smallest = 1 / math.sqrt(max(2 * float(effort.max()), 1))
    if not smallest > floors.min():  # rounding, and not p, may have removed the probes
        return given, None
    return Y, SingularBound(smallest, min(cutoff, smallest), RISK)


def _relations(
    problem: LstsqProblem, samples: Array, goal: float, deadline: float, random: np.random.Generator
) -> Relations | None:
    """All of them, if they are few or involve few columns."""
    places = np.flatnonzero(involved_in(samples, goal))
    if not places.size:
        return NO_RELATIONS
    if samples.shape[1] == PROBES and len(places) <= _FEW_COLUMNS:
        return _among(problem, places)
    if samples.shape[1] == PROBES:
        if problem.active.sum() - problem.rows >= _MORE_PROBES:
            return None
        _, samples, _, finished, _ = _with_probes(problem, 0, _MORE_PROBES, goal, deadline, random)
        if not finished or samples.shape[1] == _MORE_PROBES:
            return None
    return from_basis(samples, math.sqrt(goal)).balanced(problem.lengths)


def _among(problem: LstsqProblem, places: Array) -> Relations | None:
    Z = problem.Z

    def forward(X: Array) -> Array:
        whole = np.zeros((Z.shape[1], X.shape[1]), X.dtype)
        whole[places] = X
        return Z.product(whole)

    precision = Z.dtype if Z.traits.opaque else Z.working_dtype
    part = Operator(
        (Z.shape[0], len(places)), precision, forward, lambda W: Z.adjoint_product(W)[places]
    )
    view = Matrix(part, Meter(), cancellation=Z.cancellation)
    floors = problem.noise_floors(2)[places]
    if (found := gram_factor(view, np.ones(len(places), bool), float(floors.min()))) is None:
        return None
    decision = decide(*found, floors)
    return from_factor(found[0], places, floors, problem.lengths, decision).balanced(
        problem.lengths
    )


def _shortened(
    problem: LstsqProblem, X: Array, involved: Array, goal: float, deadline: float
) -> tuple[Array, bool]:
    """The shortest solution of ``A x = A X``, and whether it was reached.

    Every null vector lies in the involved columns, so giving those one common scale keeps the
    minimum norm. The system is consistent, so its rows may be scaled freely.
    """
    Z, sizes = problem.Z, problem.lengths.copy()
    sizes[involved] = lengths(sizes[involved, None]) / math.sqrt(involved.sum())
    A, T = Z.with_columns_times(problem.lengths / sizes), Z.product(X * problem.lengths[:, None])
    if not Z.traits.opaque:
        squares = A.row_squares()
        weights = 1 / np.where(squares > 1e-100, squares, 1)
        weights *= A.shape[1] / max(float(weights @ squares), 1)  # columns stay near unit length
        A, T = A.weighted(weights), T * np.sqrt(weights)[:, None]
    consistent = replace(problem, Z=A, T=T, lengths=sizes, columns=None)
    # Where this converges far more slowly than the fit did, the fit alone is worth more.
    deadline = min((deadline + Z.meter.passes) / 2, max(30 * Z.meter.passes, 3000))
    run = _descend(consistent, np.zeros_like(X), goal, deadline)
    return run.state.X, run.finished


def _descend(
    problem: LstsqProblem, X: Array, goal: float, deadline: float, short_enough: Array | float = 0
) -> _Run:
    """Rounds of conjugate gradients, until each column of X is exact to `goal` or short enough."""
    effort = np.zeros(X.shape[1])
    for _ in range(_MOST_ROUNDS):
        state = measure(problem, X)
        size = lengths(state.Y)
        pending = (backward_errors(problem, state) > 10 * goal) & ~(size < short_enough)
        found = one_round(problem, state, pending, short_enough, goal, deadline)
        step, gain, effort = found.step, found.gain, effort + found.effort
        late = problem.Z.meter.passes >= deadline
        if not pending.any() or (not late and (gain <= 10 * goal * size).all()):
            return _Run(state, step, True, effort)
        X = X + step / problem.lengths[:, None]
        if late:
            break
    return _Run(measure(problem, X), 0 * step, False, effort)
