"""Plan, solve and certify the smallest triplets."""

import math
from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import require_memory
from dyads._base.shortfalls import Shortfall
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.factors import descending_eigh
from dyads._linalg.orthogonal import gaussian
from dyads._linalg.tall import lengths
from dyads._svd import certify, plan, prove, prove_smallest
from dyads._svd.certify import Proof, Triplets
from dyads._svd.davidson import BLOCKS, GUARDS, Davidson
from dyads._svd.shifted_gram import SparseGram, inverse_of, sparse_gram
from dyads._svd.solver import SVDSolution, SVDSolver
from dyads._svd.warm import truncated_svd

_QUICK, _BEARABLE = 0.3, 120  # seconds for the whole SVD: as a first choice, and as the last
_LONGEST_EIGEN = 2000
_BLUR = 0.01


def smallest_triplets(solver: SVDSolver, k: int, start: Array | None) -> tuple[SVDSolution, float]:
    """The k smallest, in descending order, and a lower bound on the largest value."""
    n, options = solver.tall.shape[1], solver.options
    whole = plan.whole_seconds(solver.tall) if options.method == "auto" else math.inf
    if options.method != "direct" and (BLOCKS + 1) * (k + GUARDS) <= n and whole > _QUICK:
        solution, largest = _iterated(solver, k, start)
        if solution.error <= options.tol or whole > _BEARABLE or options.max_passes:
            return solution, largest
    solution = solver.solve(n)
    last = solution.triplets.taken(np.arange(n - k, n))
    return replace(solution, triplets=last), float(solution.triplets.s[0])


def _iterated(solver: SVDSolver, k: int, start: Array | None) -> tuple[SVDSolution, float]:
    A, options = solver.tall, solver.options
    size = (2 * BLOCKS + 4) * (k + GUARDS) * sum(A.shape) * A.working_dtype.itemsize
    require_memory(size, f"Finding the {k:,} smallest triplets", "Ask for a smaller k.")
    largest = float(truncated_svd(A, 1, tol=0.03, steps=8, seed=options.seed).s[0])
    sparse = inverse = None
    wanted = options.method == "gram" or (options.method == "auto" and not A.traits.opaque)
    if largest and wanted:
        A.meter.report("factoring the Gram matrix")
        inverse = inverse_of(A, sparse := sparse_gram(A), largest)
    if A.knows_gram and len(A.gram) <= _LONGEST_EIGEN:
        start = descending_eigh(A.gram)[1][:, -k:]
    elif start is None:
        start = np.empty((A.shape[1], 0), A.working_dtype)
    else:
        start = solver.A.product(start[:, -k:]).conj() if A.flipped else start[:, -k:]
        # Exact vectors would end the search at once, even if they were not the smallest.
        noise = gaussian(solver.generators[0], len(start), start.shape[1], A.working_dtype)
        start = start + _BLUR * noise * (lengths(start) / lengths(noise))
    search = Davidson(A, largest, solver.tol, inverse, solver.generators[0], solver.limit)
    with single_threaded_blas():
        found = search.lowest(k, start[:, -k:])
    solver.method = "lanczos" if inverse is None else "gram"

    triplets = certify.measure(A, found.U, found.s, found.V)
    error, proof = certify.relative_error(A, triplets, largest), None
    if error <= options.tol:
        proof = _proof(solver, triplets, sparse, largest, found.following)
    obstacle = Shortfall.UNDECIDED if options.prove and proof is None else None
    return SVDSolution(
        solver.oriented(A, triplets), error, proof, found.finished, obstacle
    ), largest


def _proof(
    solver: SVDSolver, found: Triplets, sparse: SparseGram | None, largest: float, following: float
) -> Proof | None:
    A, last = solver.tall, float(found.s[0])
    if (floor := 2 * last - solver.ceiling(last, largest)) <= 0:
        return Proof("these being zero, to the tolerance")
    proof = prove_smallest.by_gram(A, found, floor, largest) if A.knows_gram else None
    for point in () if sparse is None else (last + (following - last) / 4, (last + floor) / 2):
        assert sparse is not None
        proof = proof or prove_smallest.by_inertia(sparse, found, floor, point)
    if proof is None and solver.options.prove:
        mirror, random = 2 * largest**2, solver.generators[1]
        limit = math.sqrt(mirror - floor**2)
        verdict = prove.by_random_starts(
            A, found.V, 2 * largest, limit, random, solver.limit, mirror
        )
        return verdict if isinstance(verdict, Proof) else None
    return proof
