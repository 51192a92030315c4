"""Factor once, by the Gram matrix or by QR, then refine with residuals from the data."""

import math

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._linalg.factors import descending_eigh, triangle, triangular_factor
from dyads._linalg.tall import lengths
from dyads._lstsq.certify import Measured, measure
from dyads._lstsq.gram import gram_factor
from dyads._lstsq.problem import Problem
from dyads._lstsq.rank import Decision, decide
from dyads._lstsq.relations import Relations, from_factor
from dyads._lstsq.solution import Solution
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix

_SMALL_CELLS = 1 << 16  # up to here, precise residuals take no time to speak of
_SPARSE_CELLS = 1 << 25  # they visit the zeros of sparse data too
_ILL_CONDITIONED = 1e3
_MOST_STEPS = 12


def solve(problem: Problem, method: str, *, relations_wanted: bool) -> Solution:
    """`method` is "gram" or "qr". The first hands over to the second where it must."""
    Z, (m, n), places = problem.Z, problem.Z.shape, np.flatnonzero(problem.active)
    none = Relations(places[:0], places[:0], np.empty((0, 0)), 0)
    if not places.size:
        state = measure(problem, np.zeros((n, problem.T.shape[1]), problem.T.dtype))
        decision = Decision(0, math.nan, 0.0)
        return Solution(method, state, state.Y, decision, root=np.empty((n, 0)), relations=none)
    wide = m < len(places)
    tall, used = (Z.T, np.ones(m, bool)) if wide else (Z, problem.active)
    F, s, method = _factor(tall, used, float(problem.noise_floors(1)[places].min()), method)
    if wide:
        F = Z.to_array() if len(places) == n else Z.to_array()[:, places]
    floors = problem.noise_floors(float(s[0]))[places]
    decision = decide(F, s, floors)
    root = _root_by_rows(problem, F, decision) if wide and not relations_wanted else None
    relations = None
    if root is None:
        relations = none
        if decision.rank != len(places):
            relations = from_factor(F, places, floors, problem.lengths, decision)
            relations = relations.balanced(problem.lengths)
        root = _root(problem, F, relations)
    affordable = isinstance(problem.stored, Dense) or m * n <= _SPARSE_CELLS
    wanted = m * n <= _SMALL_CELLS or decision.condition > _ILL_CONDITIONED
    precise = wanted and affordable and not (Z.traits.opaque or Z.traits.place)
    state, step = _refine(problem, root, precise)
    return Solution(method, state, step, decision, precise, root, relations)


def _factor(Z: Matrix, used: Array, floor: float, method: str) -> tuple[Array, Array, str]:
    if method == "gram" and (found := gram_factor(Z, used, floor)) is not None:
        return *found, method
    Z.meter.report("factoring by QR")
    R = triangular_factor(Z)[:, used]
    return R, scipy.linalg.svdvals(R), "qr"


def _root(problem: Problem, F: Array, relations: Relations) -> Array:
    """``E R^-1``, where E spans the shortest solutions, and R is the triangular factor on those."""
    n, active = len(problem.active), problem.active
    independent = active.copy()
    independent[relations.free] = False
    places = np.flatnonzero(independent)
    E = np.zeros((n, len(places)), F.dtype)
    E[places, np.arange(len(places))] = 1
    if not places.size:
        return E
    if relations.free.size:
        E = relations.shortest(problem.lengths, E)
        F = F @ E[active]
    if problem.ridge:
        F = np.vstack([F, (problem.penalty * E)[active]])
    if F.shape[0] != F.shape[1] or np.tril(F, -1).any():
        F = triangle(F)
    if relations.free.size:
        return np.asarray(scipy.linalg.solve_triangular(F, E.T, trans="T").T)
    E[places] = scipy.linalg.get_lapack_funcs("trtri", (F,))(F)[0]
    return E


def _root_by_rows(problem: Problem, F: Array, decision: Decision) -> Array | None:
    """For a wide matrix A, from the eigenvectors of ``A A^H``, unless those are inaccurate."""
    sizes = problem.lengths[problem.active]
    A, rank = F * (sizes / sizes.max()), decision.rank or 0
    squares, U = descending_eigh(A @ A.conj().T)
    if not rank or squares[rank - 1] < 1e-8 * squares[0]:
        return None
    s = np.sqrt(squares[:rank])
    U = U[:, :rank] / (s * np.hypot(s, math.sqrt(problem.ridge) / sizes.max()))
    A *= sizes / sizes.max()
    root = np.zeros((len(problem.active), rank), F.dtype)
    root[problem.active] = A.conj().T @ U
    return root


def _refine(problem: Problem, root: Array, precise: bool) -> tuple[Measured, Array]:
    """The corrected semi-normal equations. The answer is as good as the residuals are."""
    X = np.zeros((len(root), problem.T.shape[1]), problem.T.dtype)
    state, goal = measure(problem, X), 1e-25 if precise else 1e-13
    before = np.full(X.shape[1], np.inf)
    for count in range(_MOST_STEPS):
        step = root @ (root.conj().T @ state.G)
        size, X = lengths(step), state.X + step / problem.lengths[:, None]
        moving = (size > goal * lengths(state.Y)) & (size < before / 2) & (X != state.X).any(axis=0)
        if count and (count == _MOST_STEPS - 1 or not moving.any()):
            break
        problem.Z.meter.report("refining")
        # The first solution can be far off, and its correction as large as itself.
        state, before = measure(problem, X, precise), size if count else before
    return state, step
