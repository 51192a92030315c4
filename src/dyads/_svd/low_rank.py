"""The best approximation of a given rank, or the smallest one within a given error.

It is the truncated SVD, in the Frobenius norm (Eckart and Young, 1936) and in the spectral norm
(Mirsky, 1960).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._linalg.rank import noise_floor
from dyads._matrices.sparse import Sparse
from dyads._svd import plan
from dyads._svd.prove import by_counting
from dyads._svd.remainder import CANCELLING, frobenius_remainder
from dyads._svd.solver import SVDSolution, SVDSolver

_GLANCE = 8
_PATIENCE = 5  # seconds


@dataclass(frozen=True)
class Approximation:
    """Factors in the type of answers, and errors, in the solver's units."""

    solution: SVDSolution
    left: Array
    right: Array
    frobenius_error: float
    spectral_error: float


def at_rank(solver: SVDSolver, rank: int) -> Approximation:
    """One more triplet than the rank is found, since its value is the spectral error."""
    solution = solver.solve(min(rank + 1, *solver.A.shape))
    A, triplets = solver.A, solution.triplets
    s = triplets.s
    left = (triplets.U[:, :rank] * s[:rank]).astype(A.dtype, copy=False)
    right = np.array(triplets.V[:, :rank].conj().T, A.dtype, order="C")
    frobenius = frobenius_remainder(A, left, right, s[:rank])
    spectral = float(s[rank]) if rank < len(s) else 0.0
    if frobenius**2 >= CANCELLING * (A.norm or 0) ** 2:  # found by subtraction, so the less exact
        frobenius = max(frobenius, spectral)
    elif not math.isnan(frobenius):  # at the level of rounding, the measured norm bounds the other
        spectral = min(max(spectral, frobenius / math.sqrt(min(A.shape))), frobenius)
    return Approximation(solution, left, right, frobenius, spectral)


def rank_leaving(solver: SVDSolver, squares_left: float, foresee: bool = False) -> int:
    """The fewest leading dyads whose unchecked values leave at most this of the squared norm.

    The subtraction is only accurate to rounding of the squared norm. If the passes run out, the
    answer is the number of dyads found until then. `foresee` refuses a hopeless request early.
    """
    A, k = solver.A, 1
    assert A.norm is not None
    most, needed = min(A.shape), A.norm**2 - squares_left
    while True:
        leading = solver.leading(k)
        captured = np.cumsum(leading.values**2)
        if captured[-1] >= needed:
            return int(np.searchsorted(captured, needed)) + 1
        found, last = len(captured), float(leading.values[-1]) ** 2
        if found == most or not leading.finished or last <= A.eps * A.norm**2:
            return found
        # No later dyad is stronger than the last, so at least this many more are needed.
        least = min(most, found + math.ceil((needed - captured[-1]) / last))
        if foresee:
            _require_worthwhile(solver, least)
        # A few values show the level of a flat spectrum, which one large value would hide.
        k = min(most, max(least, found + found // 4), _GLANCE if found < _GLANCE else most)


def _require_worthwhile(solver: SVDSolver, rank: int) -> None:
    A, size = solver.tall, rank * sum(solver.A.shape)
    if solver.options.method != "auto" or not isinstance(A.storage, Sparse):
        return
    entries = A.storage.data.nnz
    if 5 * rank < A.shape[1] or size < 10 * entries:
        return
    if min(cost.seconds for cost in plan.estimates(A, rank).values()) > _PATIENCE:
        raise InputError(
            f"This matrix is far from any of low rank: that error needs a rank of at least "
            f"{rank:,} out of {A.shape[1]:,}, whose factors hold {size / entries:,.0f} times as "
            "many numbers as the matrix. Give a rank, or allow a larger relative error. To "
            'compute it all the same, use method="gram".'
        )


def within(solver: SVDSolver, relative_error: float, foresee: bool = False) -> Approximation:
    """The smallest rank whose Frobenius error is at most this share of the norm."""
    A, most = solver.A, min(solver.A.shape)
    assert A.norm is not None
    if A.norm == 0:
        return at_rank(solver, 0)
    goal = relative_error * A.norm * (1 + 1e-12)  # an exact tie counts as met
    k = rank_leaving(solver, max(goal**2, CANCELLING * A.norm**2), foresee)
    while True:
        best = at_rank(solver, k)
        s = best.solution.triplets.s
        signal = int(np.count_nonzero(s > noise_floor(A, s[0])))
        # The errors at lower ranks follow from the measured one by addition, which cannot cancel.
        errors = np.sqrt(best.frobenius_error**2 + np.r_[np.cumsum(s[k - 1 :: -1] ** 2)[::-1], 0])
        rank = min(int(np.count_nonzero(errors > goal)), signal)
        if rank < k:
            return at_rank(solver, rank)
        if rank == k or k == most or not best.solution.finished:
            return best
        k = min(most, k + max(math.ceil((errors[k] ** 2 - goal**2) / s[k] ** 2), k // 2, 1))


def findings_on(solver: SVDSolver, best: Approximation) -> Findings:
    """The approximation is optimal once nothing left is stronger than its own last dyad.

    That is easier to prove than that the next value, the spectral error, is the largest left.
    """
    solution, rank = best.solution, best.left.shape[1]
    s, limits = solution.triplets.s, list[str]()
    if solution.proof is None and rank:
        limit = solver.ceiling(s[rank - 1], s[0])
        solution = replace(solution, proof=by_counting(solver.A, solution.triplets, limit))
        limits.append("the spectral error is proven only as a lower bound")
    found = solver.findings(solution, f"the {counted(rank or 1, 'dyad')}")
    closest = (
        found.proof and f"{found.proof}, so no matrix of rank {rank} is closer, to the tolerance"
    )
    return replace(found, proof=closest, limits=tuple(limits) if found.status == "optimal" else ())
