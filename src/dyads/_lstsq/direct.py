"""Factor once, by the Gram matrix or by QR, then refine with residuals from the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._linalg.factors import descending_eigh, singular_values, solve_upper
from dyads._linalg.qr import r_factor, triangular_factor
from dyads._linalg.tall import lengths
from dyads._lstsq.gram import gram_factor
from dyads._lstsq.measure import Measured, measure, residual_rounding
from dyads._lstsq.problem import LstsqProblem, UnitColumns
from dyads._lstsq.rank import Decision, decide
from dyads._lstsq.relations import NO_RELATIONS, Relations, from_factor
from dyads._lstsq.solution import Factors, LstsqSolution
from dyads._matrices.matrix import Matrix

_SMALL_CELLS = 1 << 16  # up to here, precise residuals take no time to speak of
_WELL_CONDITIONED, _ILL_CONDITIONED = 50, 1e3
_WIDEST_SPREAD = 1e8  # of the eigenvalues of a wide matrix's Gram matrix
_MOST_STEPS = 12

Corrector = Callable[[Measured], tuple[Array, Array]]  # a step of Y, and the length of its image


@dataclass(frozen=True)
class Root:
    """``K = E R^-1``, with ``K K^H`` the inverse of half the Hessian on the span of E.

    K is applied by triangular solves. They are backward stable, and a product with a computed
    inverse is not (Higham, Accuracy and Stability of Numerical Algorithms, chapters 8 and 14): with
    two small singular values, its error makes refinement diverge.
    """

    E: Array
    R: Array | None = None  # None for the identity

    def step(self, state: Measured) -> tuple[Array, Array]:
        """``K K^H G``, and ``|K^H G|``, by whose square it would lower the objective."""
        whitened = self._solved(self.E.conj().T @ state.G, adjoint=True)
        return self.E @ self._solved(whitened), lengths(whitened)

    def to_array(self) -> Array:
        """By columns, so that ``R R^-1`` is near the identity, and Z K near orthonormal."""
        if self.R is None:
            return self.E
        inverse = self._solved(np.eye(len(self.R), dtype=self.R.dtype))
        # With as many columns as rows, E is the identity.
        return inverse if len(self.E) == len(inverse) else np.asarray(self.E @ inverse)

    def _solved(self, B: Array, adjoint: bool = False) -> Array:
        return B if self.R is None else solve_upper(self.R, B, adjoint)


def solve(problem: LstsqProblem, method: str, *, relations_wanted: bool) -> LstsqSolution:
    """`method` is "gram" or "qr". The first hands over to the second where it must."""
    (m, n), rank = problem.Z.shape, int(np.count_nonzero(problem.active))
    if not rank:
        state = measure(problem, np.zeros((n, problem.T.shape[1]), problem.T.dtype))
        decision, K = Decision(0, math.nan, 0.0), np.empty((n, 0))
        return LstsqSolution(method, state, state.Y, Factors(decision, K, NO_RELATIONS))
    F, decision, method = factored(problem, method)
    root = _root_by_rows(problem, F, decision) if m < rank and not relations_wanted else None
    relations = None
    if root is None:
        relations = relations_in(problem, F, decision)
        root = root_of(problem, F, relations)
    easy = method == "gram" and m < rank and decision.condition < _WELL_CONDITIONED
    state, step = refine(problem, root.step, wants_precision(problem, decision) and not easy)
    return LstsqSolution(method, state, step, Factors(decision, root.to_array(), relations))


def factored(problem: UnitColumns, method: str) -> tuple[Array, Decision, str]:
    """F with ``F^H F = Z^H Z`` on the active columns, their rank, and the method that ran."""
    Z, (m, n), places = problem.Z, problem.Z.shape, np.flatnonzero(problem.active)
    wide = m < len(places)
    tall, used = (Z.T, np.ones(m, bool)) if wide else (Z, problem.active)
    F, s, method = _factor(tall, used, float(problem.noise_floors(1)[places].min()), method)
    if wide:
        F = Z.to_array() if len(places) == n else Z.to_array()[:, places]
    return F, decide(F, s, problem.noise_floors(float(s[0]))[places]), method


def relations_in(problem: UnitColumns, F: Array, decision: Decision) -> Relations:
    places = np.flatnonzero(problem.active)
    if decision.rank == len(places):
        return NO_RELATIONS
    floors = problem.noise_floors(decision.largest)[places]
    return from_factor(F, places, floors, problem.lengths, decision).balanced(problem.lengths)


def wants_precision(problem: LstsqProblem, decision: Decision) -> bool:
    """Whether to compute residuals to twice the digits."""
    wanted = math.prod(problem.Z.shape) <= _SMALL_CELLS or decision.condition > _ILL_CONDITIONED
    return wanted and problem.Z.traits.precise_residuals


def _factor(Z: Matrix, used: Array, floor: float, method: str) -> tuple[Array, Array, str]:
    if method == "gram" and (found := gram_factor(Z, used, floor)) is not None:
        return *found, method
    Z.meter.report("factoring by QR")
    R = triangular_factor(Z)[:, used]
    return R, singular_values(R), "qr"


def root_of(problem: UnitColumns, F: Array, relations: Relations) -> Root:
    """E spans the shortest solutions, and R is the triangular factor on those."""
    n, active = len(problem.active), problem.active
    independent = active.copy()
    independent[relations.free] = False
    places = np.flatnonzero(independent)
    E = np.zeros((n, len(places)), F.dtype)
    E[places, np.arange(len(places))] = 1
    if not places.size:
        return Root(E)
    if relations.free.size:
        E = relations.shortest(problem.lengths, E)
        F = F @ E[active]
    if problem.ridge:
        F = np.vstack([F, (problem.penalty * E)[active]])
    if F.shape[0] != F.shape[1] or np.tril(F, -1).any():
        F = r_factor(F)
    return Root(E, np.asfortranarray(F))


def _root_by_rows(problem: LstsqProblem, F: Array, decision: Decision) -> Root | None:
    """For a wide matrix A, from the inverse of ``A A^H``, unless that is inaccurate."""
    sizes = problem.lengths[problem.active]
    A, rank = F * (sizes / sizes.max()), decision.rank or 0
    gram = A @ A.conj().T
    if (U := _inverse(gram) if rank == len(A) and not problem.ridge else None) is None:
        squares, U = descending_eigh(gram)
        if not rank or squares[rank - 1] < squares[0] / _WIDEST_SPREAD:
            return None
        s = np.sqrt(squares[:rank])
        U = U[:, :rank] / (s * np.hypot(s, math.sqrt(problem.ridge) / sizes.max()))
    A *= sizes / sizes.max()
    root = np.zeros((len(problem.active), rank), F.dtype)
    root[problem.active] = A.conj().T @ U
    return Root(root)


def _inverse(gram: Array) -> Array | None:
    try:
        inverse = np.linalg.inv(gram)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        return inverse if np.linalg.norm(gram) * np.linalg.norm(inverse) < _WIDEST_SPREAD else None


def refine(problem: LstsqProblem, correct: Corrector, precise: bool) -> tuple[Measured, Array]:
    """Iterative refinement, whose answer is as good as the residuals.

    With the steps of a `Root`, these are the corrected semi-normal equations (Björck, 1987).
    """
    sizes, goal = problem.lengths[:, None], 1e-25 if precise else 1e-13
    state = measure(problem, np.zeros((len(sizes), problem.T.shape[1]), problem.T.dtype))
    last_size = last_gain = np.full(problem.T.shape[1], np.inf)
    refused = np.zeros(len(last_size), bool)
    for count in range(_MOST_STEPS):
        step, gain = correct(state)
        size, scale = lengths(step), lengths(state.Y)
        X = np.where(refused, state.X, state.X + step / sizes)
        if count:
            # The fit can still be converging where the coefficients seem not to be.
            visible = gain > 8 * EPS * scale + math.sqrt(EPS) * state.residual
            converging = (size < last_size / 2) | (visible & (gain < last_gain / 2))
            moving = converging & (size > goal * scale) & (X != state.X).any(axis=0)
            if count == _MOST_STEPS - 1 or not moving.any():
                break
        problem.Z.meter.report("refining")
        new = measure(problem, X, precise)
        # The first solution can be far off, and its correction as large as itself.
        if count:
            last_size, last_gain = size, gain
            # Steps that settle the last digits move the objective only by rounding, either way.
            allowed = np.hypot(state.residual, 4 * EPS * scale)
            worse = ~(new.residual <= allowed + 2 * residual_rounding(problem, state))
            refused |= worse
            if refused.all():
                break
            if worse.any():
                new = measure(problem, np.where(worse, state.X, X), precise)
        state = new
    return state, step
