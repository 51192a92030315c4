"""The dyads of a matrix, one after another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.factors import descending_eigh
from dyads._linalg.rank import noise_floor
from dyads._linalg.tall import inner, times
from dyads._svd import certify
from dyads._svd.certify import Triplets
from dyads._svd.leading import LeadingVectors
from dyads._svd.solver import SVDSolution, SVDSolver, require_representable

_FIRST_BATCH = 8  # when all vectors are known, checking them is the cost, so it is spread out


def batches(solver: SVDSolver) -> Iterator[SVDSolution]:
    """Whatever triplets have converged since the last batch, down to the noise floor."""
    A, tol = solver.A, solver.options.tol
    U, V = (np.empty((size, 0), A.working_dtype) for size in A.shape)
    so_far = Triplets(U, np.empty(0), V, 0.0, 0.0)
    while (count := len(so_far.s)) < min(A.shape):
        leading = solver.leading(min(count + 1 + count // 4, *A.shape))
        side = leading.A
        earlier = so_far if side.flipped == A.flipped else so_far.transposed()
        total = len(leading.values)
        if leading.U is None:
            total = solver.trusted(leading, min(total, max(2 * count, _FIRST_BATCH)))
        batch = solver.finish(_beyond(leading, total, earlier.V), total - count, earlier.U)
        largest = float(np.r_[so_far.s, batch.s][0])
        require_representable(A, largest)
        if leading.rough and batch.residual > tol * largest and solver.try_harder():
            continue
        both, weakest = _joined(earlier, batch), earlier.s.min(initial=np.inf)
        error = certify.relative_error(side, both, largest)
        if error > tol and 0 < (excess := batch.s[0] - weakest) <= error * largest:
            # Values that this precision cannot tell apart are given as equal, to keep the order.
            batch = replace(batch, s=np.minimum(batch.s, weakest), residual=batch.residual + excess)
            both = _joined(earlier, batch)
            error = certify.relative_error(side, both, largest)
        # A value above one that was given out earlier shows that it had been missed.
        in_order = batch.s[0] <= weakest + tol * largest
        limit = solver.ceiling(min(weakest, batch.s[-1]), largest)
        proof = solver.free_proof(side, both, limit) if in_order else None
        so_far = both if side.flipped == A.flipped else both.transposed()
        batch = solver.oriented(side, batch)
        kept = int(np.count_nonzero(batch.s > noise_floor(A, largest)))
        if kept:
            yield SVDSolution(replace(batch, s=batch.s[:kept]), error, proof, leading.finished)
        if kept < len(batch.s):
            return


def _beyond(leading: LeadingVectors, total: int, earlier: Array) -> LeadingVectors:
    """The best vectors among the first `total` that are orthogonal to those already given out.

    Dropping the first columns would not do: vectors of equal values turn as the search goes on.
    """
    if not earlier.size:
        return leading
    V, values = leading.V[:, :total], leading.values[:total]
    N = np.linalg.qr(inner(V, earlier), mode="complete")[0][:, earlier.shape[1] :]
    squares, Y = descending_eigh((N.conj().T * values**2) @ N)
    return replace(leading, values=np.sqrt(squares), V=times(V, N @ Y), U=None, factored=False)


def _joined(earlier: Triplets, batch: Triplets) -> Triplets:
    overlap = np.abs(inner(earlier.V, batch.V)).max(
        initial=max(earlier.orthogonality_loss, batch.orthogonality_loss)
    )
    return Triplets(
        np.hstack([earlier.U, batch.U]),
        np.r_[earlier.s, batch.s],
        np.hstack([earlier.V, batch.V]),
        float(np.max([earlier.residual, batch.residual])),
        float(overlap),
    )
