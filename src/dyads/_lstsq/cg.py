"""Large sparse matrices and operators: conjugate gradients, refined with residuals from the data.

A step is one fused pass, and keeps no vector as long as the rows. Unit columns make it converge
quickly, but to the shortest solution in the wrong units. So random starts with a zero response ride
along in the same passes. What the iteration cannot remove from them is a sample of the null space.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import gaussian
from dyads._linalg.tall import lengths
from dyads._lstsq.certify import Measured, backward_errors, measure
from dyads._lstsq.gram import gram_factor
from dyads._lstsq.problem import Problem
from dyads._lstsq.rank import Decision, decide
from dyads._lstsq.relations import Relations, from_basis, from_factor
from dyads._lstsq.solution import Solution
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator
from dyads._matrices.protocol import constant_column

_PROBES, _MORE_PROBES = 3, 8
_GONE = 1e-4  # three Gaussian starts all this short in a null direction: probability 5e-13
_FEW_COLUMNS = 1500  # the relations among this many come from their own Gram matrix
_FIRM_RIDGE = 1e-2  # for a unit column: the square root of the ridge
_MOST_ROUNDS = 8


class _Run(NamedTuple):
    state: Measured
    step: Array
    finished: bool
    condition: float


def solve(problem: Problem, tol: float, deadline: float, random: np.random.Generator) -> Solution:
    """Stops when the meter reaches `deadline` passes."""
    q, meter, pure = problem.T.shape[1], problem.Z.meter, replace(problem, ridge=0.0)
    goal = max(1e-3 * tol, 1e-14, 2 * float(np.finfo(problem.Z.dtype).eps), 2 * problem.Z.eps)
    if not problem.ridge:
        first, X, samples = _with_probes(problem, q, _PROBES, goal, deadline, random)
    else:
        first = _descend(
            problem, np.zeros((problem.Z.shape[1], q), problem.T.dtype), goal, deadline
        )
        X = first.state.X
        if not first.finished or problem.penalty[problem.active].min(initial=1) >= _FIRM_RIDGE:
            return Solution("cg", first.state, first.step, Decision(None, math.nan, goal))
        # A weak ridge leaves the null directions to rounding, though its solution has none.
        deadline = min(deadline, 10 * meter.passes + 100)
        first, _, samples = _with_probes(pure, 0, _PROBES, goal, deadline, random)
    relations, rank, shortest = None, None, first.finished
    if first.finished and (relations := _relations(pure, samples, goal, deadline, random)):
        sizes = problem.lengths[:, None]
        X = relations.shortest(problem.lengths, X * sizes) / sizes
        rank = int(problem.active.sum()) - len(relations.free)
    elif first.finished:
        shorter, shortest = _shortened(pure, X, involved_in(samples, goal), goal, deadline)
        X = shorter if shortest else X
    last = _descend(problem, X, goal, deadline)
    return Solution(
        method="cg",
        state=last.state,
        step=last.step,
        decision=Decision(rank, first.condition, goal),
        relations=relations,
        null_samples=samples if first.finished else None,
        shortest=shortest or problem.ridge > 0,
    )


def involved_in(samples: Array, noise: float) -> Array:
    """The columns that take part in these null vectors."""
    size = np.abs(samples).max(axis=1, initial=0)
    return np.asarray(size > math.sqrt(noise) * size.max())


def _with_probes(
    problem: Problem, q: int, count: int, goal: float, deadline: float, random: np.random.Generator
) -> tuple[_Run, Array, Array]:
    """The run, its solutions for the first q responses, and orthonormal null vectors."""
    n, dtype = problem.Z.shape[1], problem.T.dtype
    starts = gaussian(random, n, count, dtype) * (problem.active / problem.lengths)[:, None]
    T = np.hstack([problem.T[:, :q], np.outer(constant_column(problem.stored, 0), np.zeros(count))])
    both = replace(problem, T=T, level=np.zeros(q + count))
    short_enough = np.r_[np.zeros(q), np.full(count, _GONE)]
    run = _descend(both, np.hstack([np.zeros((n, q)), starts]), goal, deadline, short_enough)
    left = (run.state.Y + run.step)[:, q:]
    if lengths(left).max() <= 2 * _GONE:
        return run, run.state.X[:, :q], left[:, :0]
    U, s, _ = dense_svd(left)
    return run, run.state.X[:, :q], U[:, s > max(2 * _GONE, math.sqrt(goal) * s[0])]


def _relations(
    problem: Problem, samples: Array, goal: float, deadline: float, random: np.random.Generator
) -> Relations | None:
    """All of them, if they are few or involve few columns."""
    places = np.flatnonzero(involved_in(samples, goal))
    if not places.size:
        return Relations(places, places, np.empty((0, 0)), 0)
    if samples.shape[1] == _PROBES and len(places) <= _FEW_COLUMNS:
        return _among(problem, places)
    if samples.shape[1] == _PROBES:
        if problem.active.sum() - problem.rows >= _MORE_PROBES:
            return None
        run, _, samples = _with_probes(problem, 0, _MORE_PROBES, goal, deadline, random)
        if not run.finished or samples.shape[1] == _MORE_PROBES:
            return None
    return from_basis(samples, math.sqrt(goal)).balanced(problem.lengths)


def _among(problem: Problem, places: Array) -> Relations | None:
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
    problem: Problem, X: Array, involved: Array, goal: float, deadline: float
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
    problem: Problem, X: Array, goal: float, deadline: float, short_enough: Array | float = 0
) -> _Run:
    """Rounds of conjugate gradients, until each column of X is exact to `goal` or short enough."""
    condition = math.nan
    for count in range(_MOST_ROUNDS):
        state = measure(problem, X)
        size = lengths(state.Y)
        pending = (backward_errors(problem, state) > 10 * goal) & ~(size < short_enough)
        step, gain, estimate = _round(problem, state, pending, short_enough, goal, deadline)
        condition = condition if count else estimate
        late = problem.Z.meter.passes >= deadline
        if not pending.any() or (not late and (gain <= 10 * goal * size).all()):
            return _Run(state, step, True, condition)
        X = X + step / problem.lengths[:, None]
        if late:
            break
    return _Run(measure(problem, X), 0 * step, False, condition)


def _round(
    problem: Problem,
    state: Measured,
    pending: Array,
    short_enough: Array | float,
    goal: float,
    deadline: float,
) -> tuple[Array, Array, float]:
    """A step for each pending column, the length of its image, and the condition that was met."""
    Z, penalty = problem.Z, problem.penalty
    reach = np.hypot(1, penalty)
    G, step = np.asfortranarray(state.G / reach), np.zeros_like(state.Y, order="F")
    residual = np.hypot(lengths(state.R), lengths(penalty * state.Y)) ** 2
    P, slope, gain = G.copy(order="F"), _dots(G, G), np.zeros(len(pending))
    first_slope, history = slope, []
    while pending.any() and Z.meter.passes < deadline:
        D = P / reach if problem.ridge else P
        H = Z.gram_product(D)
        if problem.ridge:
            H = (H + penalty * (penalty * D)) / reach
        curvature = _dots(P, H)
        pending = pending & (curvature > 0)
        alpha = np.divide(slope, curvature, out=np.zeros(len(slope)), where=pending)
        step += alpha * D
        G -= alpha * H
        gain, before, slope = gain + alpha * slope, slope, _dots(G, G)
        beta = np.divide(slope, before, out=np.zeros(len(slope)), where=pending)
        P *= beta
        P += G
        history += [(alpha[-1], beta[-1])] * bool(pending[-1])
        left = np.maximum(residual - gain, 1e-12 * residual)  # below that the difference is noise
        size = lengths(state.Y + step)
        pending &= slope > goal**2 * np.maximum(left, first_slope)
        pending &= (left > (goal * size) ** 2) & ~(size < short_enough)
        worst = np.max(slope / np.maximum(first_slope, 1e-300))
        Z.meter.report(f"conjugate gradients: gradient at {math.sqrt(worst):.0e}")
    return step, np.sqrt(gain), _condition(np.array(history))


def _dots(X: Array, Y: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", X.conj(), Y).real)


def _condition(history: Array) -> float:
    """From the Lanczos matrix that the step lengths define. It is at most the true one."""
    if not history.size:
        return math.nan
    alpha, beta = history.T
    diagonal = 1 / alpha + np.r_[0, beta[:-1] / alpha[:-1]]
    values = scipy.linalg.eigvalsh_tridiagonal(diagonal, np.sqrt(beta[:-1]) / alpha[:-1])
    return math.sqrt(values[-1] / max(values[0], 1e-16 * values[-1]))
