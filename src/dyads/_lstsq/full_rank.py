"""Square and nearly square matrices whose full rank is clear, which then need no SVD.

A square one is factored by LU, and a taller one by Cholesky on its Gram matrix. A few Lanczos steps
on ``Z^H Z`` and on its inverse estimate the extreme singular values.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._linalg.orthogonal import gaussian
from dyads._linalg.tall import lengths
from dyads._lstsq.direct import refine, wants_precision
from dyads._lstsq.measure import Measured
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.rank import Decision
from dyads._lstsq.relations import NO_RELATIONS
from dyads._lstsq.solution import Factors, LstsqSolution

_LEAST_COLUMNS = 100  # with fewer, or with
_MOST_ASPECT = 20  # more rows for each column, singular values cost little beside the rest
_CLEAR = 1e4  # times the cut-off, for an estimate
_SETTLED = 0.01  # the change of a squared estimate in the last step
_MOST_STEPS = 20
_LU_DIGITS = 1e6  # the condition beyond which LU needs residuals to twice the digits


def solve(problem: LstsqProblem) -> LstsqSolution | None:
    """None if the shape does not suit, or the rank is in doubt."""
    m, n = problem.Z.shape
    suits = _LEAST_COLUMNS <= n <= m < _MOST_ASPECT * n and isinstance(problem.T, np.ndarray)
    if not suits or problem.ridge or not problem.active.all():
        return None
    with np.errstate(all="ignore"):
        return _by_lu(problem) if m == n else _by_cholesky(problem)


def _by_lu(problem: LstsqProblem) -> LstsqSolution | None:
    """The fit is exact, which is its own proof. The transpose is factored, as it lies in memory."""
    Z = problem.Z
    Z.meter.report("factoring by LU")
    largest = _norm(Z.gram_product, problem)
    whole = Z.to_array().T
    getrf, getrs = scipy.linalg.get_lapack_funcs(("getrf", "getrs"), (whole,))
    lu, pivots, singular = getrf(whole, overwrite_a=True)

    def solved(B: Array) -> Array:
        return np.asarray(getrs(lu, pivots, B, trans=1)[0])

    def inverse(V: Array) -> Array:
        return solved(getrs(lu, pivots, V.conj())[0].conj())

    if singular or not (decision := _decided(problem, largest, 1 / _norm(inverse, problem))):
        return None
    precise = decision.condition > _LU_DIGITS and Z.traits.precise_residuals
    state, step = refine(problem, lambda state: (solved(state.R), state.misfit), precise)
    return LstsqSolution("lu", state, step, Factors(decision, relations=NO_RELATIONS))


def _by_cholesky(problem: LstsqProblem) -> LstsqSolution | None:
    Z = problem.Z
    Z.meter.report("forming the Gram matrix")
    gram = Z.gram.conj().T  # NumPy's BLAS is left alone, since its threads would slow SciPy's
    potrf, potrs = scipy.linalg.get_lapack_funcs(("potrf", "potrs"), (gram,))
    gemv = scipy.linalg.get_blas_funcs("gemv", (gram,))
    largest = _norm(lambda V: gemv(1, gram, V[:, 0])[:, None], problem)
    factor, failed = potrf(gram, lower=True, clean=False)

    def inverse(V: Array) -> Array:
        return np.asarray(potrs(factor, V, lower=True)[0])

    def correct(state: Measured) -> tuple[Array, Array]:
        step = inverse(state.G)
        return step, np.sqrt(np.abs(np.vecdot(step.T, state.G.T)))

    if failed or not (decision := _decided(problem, largest, 1 / _norm(inverse, problem))):
        return None
    if decision.condition**-2 < math.sqrt(Z.eps * Z.cancellation):  # half of the digits are lost
        return None
    state, step = refine(problem, correct, wants_precision(problem, decision))
    factors = Factors(decision, relations=NO_RELATIONS)
    return LstsqSolution("gram", state, step, factors, floor=decision.smallest_kept / 2)


def _decided(problem: LstsqProblem, largest: float, smallest: float) -> Decision | None:
    cutoff = float(problem.noise_floors(largest).max())
    if not smallest > _CLEAR * cutoff:
        return None
    return Decision(len(problem.active), largest / smallest, cutoff, smallest, largest=largest)


def _norm(gram: Callable[[Array], Array], problem: LstsqProblem) -> float:
    """An estimate from below of the norm of a matrix, from products with its Gram matrix."""
    V = gaussian(np.random.default_rng(0), problem.Z.shape[1], 1, problem.Z.working_dtype)
    v, before, diagonal, beside, top = V / lengths(V), 0 * V, [], [0.0], 0.0
    for _ in range(_MOST_STEPS):
        w = gram(v) - beside[-1] * before
        diagonal.append(float(np.vdot(v, w).real))
        w -= diagonal[-1] * v
        beside.append(math.sqrt(np.vdot(w, w).real))
        if not math.isfinite(beside[-1]):
            return math.inf
        last, top = top, scipy.linalg.lapack.dsterf(diagonal, beside[1:-1] or [0.0])[0][-1]
        if top <= (1 + _SETTLED) * last or beside[-1] <= 1e-8 * top:
            break
        before, v = v, w / beside[-1]
    return math.sqrt(top) if top > 0 else math.inf
