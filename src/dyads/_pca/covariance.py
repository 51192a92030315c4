"""Components of a large dense table in two passes: one for the covariance, one for the scores.

The covariance then checks the singular value equations too, which saves the product that would.
It can only do so for components that stand well above its rounding.
"""

from dataclasses import replace

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._linalg.signs import sign_factors
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._pca.components import CANCELLING, MOST_CANCELLED, Axes, principal_axes
from dyads._pca.request import REMEDY, Request
from dyads._pca.standardised import Standardised
from dyads._rank.choice import FIRST_COUNT
from dyads._rank.table import method_for
from dyads._svd import certify, plan
from dyads._svd.leading import clean_share
from dyads._svd.remainder import row_remainders
from dyads._svd.solver import SVDSolution, SVDSolver


def needs_covariance(storage: Storage, request: Request) -> bool:
    """Whether the fit will form it in float64, as far as the shape tells."""
    (m, n), method = storage.shape, request.options.method
    if not (isinstance(storage, Dense) and storage.is_scored) or request.nonzeros:
        return False
    A, k = Matrix(storage, Meter()), request.count or min(FIRST_COUNT, n)
    if method == "auto" and request.count is None:
        method = method_for(A)
    if method == "auto":
        method = plan.choose(A, k, plan.ROUTES, REMEDY)
    return method == "squared" or (method == "gram" and not plan.suits_rough_gram(m, n, k))


def from_covariance(
    solver: SVDSolver, data: Standardised, k: int, request: Request
) -> tuple[SVDSolution, Axes, tuple[Array, Array]] | None:
    """With each row's T² and squared residual. None if this route cannot prove them."""
    A, storage, tol = data.A, data.A.storage, solver.options.tol
    if not (A is data.plain and A.knows_gram and isinstance(storage, Dense) and storage.is_scored):
        return None
    leading = solver.leading(k, only=True)
    s, V = leading.values[:k].copy(), leading.V[:, :k] * sign_factors(leading.V[:, :k])
    if solver.method != "gram" or not s[-1] > clean_share(A, tol) * s[0]:
        return None
    if solver.error(A, triplets := certify.by_gram(A, s, V)) > tol / 2:
        return None
    if not (axes := principal_axes(A, A, data.columns, triplets)).signal.all():
        return None

    A.meter.report("checking the answer")
    A.meter.passes += 1
    dtype = A.working_dtype if request.whiten or request.rotation else A.dtype
    scores, inner, t_squared, residual, cancelled = storage.scores(
        A.adjustment, V, axes.whitening**2, CANCELLING, dtype
    )
    triplets = certify.with_images(triplets, scores, inner)
    error, proof = (
        solver.error(A, triplets),
        solver.free_proof(A, triplets, solver.ceiling(s[-1], s[0])),
    )
    if proof is None or not error <= tol:
        return None
    if k == len(V):
        residual[:] = 0
    elif cancelled > MOST_CANCELLED * len(scores):
        residual = row_remainders(A, scores, V.T)
    return (
        SVDSolution(triplets, error, proof, True),
        replace(axes, scores=scores),
        (t_squared, residual),
    )
