"""Components of a large table from its covariance, which checks their equations too.

That saves a product with the data, so a dense table takes two passes, the second for the scores.
It serves only components that stand well above the rounding of the covariance.
"""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.signs import sign_factors
from dyads._linalg.tall import inner
from dyads._matrices.dense import Dense
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._matrices.sparse import Sparse
from dyads._pca.certify import MANY
from dyads._pca.components import CANCELLING, MOST_CANCELLED, Axes, outlier_scores, principal_axes
from dyads._pca.request import REMEDY, Request
from dyads._pca.standardised import Standardised
from dyads._rank.choice import FIRST_COUNT
from dyads._rank.table import method_for
from dyads._svd import certify, plan
from dyads._svd.leading import clean_share
from dyads._svd.remainder import row_remainders
from dyads._svd.solver import SVDSolution, SVDSolver

# The axes with their scores, those scores' products if they were taken, and the outlier scores.
_Scored = tuple[Axes, Array | None, tuple[Array, Array]]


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
    scored = A.knows_gram and isinstance(storage, Dense) and storage.is_scored
    if not (A is data.plain is solver.tall and (scored or _is_squared_sparse(solver, k))):
        return None
    leading = solver.leading(k, only=True)
    s, V = leading.values[:k].copy(), leading.V[:, :k] * sign_factors(leading.V[:, :k])
    if solver.method != "gram" or not s[-1] > clean_share(A, tol) * s[0]:
        return None
    with single_threaded_blas():
        triplets = certify.by_gram(A, s, V)
    if not solver.error(A, replace(triplets, orthogonality_loss=0)) <= tol:
        return None
    measuring = k < MANY or not solver.error(A, triplets) <= tol / 2
    if not (axes := principal_axes(A, A, data.columns, triplets)).signal.all():
        return None

    A.meter.report("checking the answer")
    dtype = A.working_dtype if request.whiten or request.rotation else A.dtype
    with single_threaded_blas():
        axes, products, outliers = (
            _in_one_pass(A, axes, measuring, dtype) if scored else _by_products(A, axes, measuring)
        )
        triplets = certify.with_images(triplets, axes.scores, products)
    if not (error := solver.error(A, triplets)) <= tol:
        return None
    proof = solver.free_proof(A, triplets, solver.ceiling(s[-1], s[0]))
    return None if proof is None else (SVDSolution(triplets, error, proof, True), axes, outliers)


def _is_squared_sparse(solver: SVDSolver, k: int) -> bool:
    A = solver.A
    sparse = isinstance(A.storage, Sparse) and A.traits.compiled
    return sparse and solver.planned(k) in ("gram", "squared")


def _by_products(A: Matrix, axes: Axes, measuring: bool) -> _Scored:
    axes = replace(axes, scores=A.product(axes.components))
    return axes, inner(axes.scores, axes.scores) if measuring else None, outlier_scores(A, axes)


def _in_one_pass(A: Matrix, axes: Axes, measuring: bool, dtype: np.dtype) -> _Scored:
    """The same for a dense table."""
    assert isinstance(A.storage, Dense)
    V, weights = axes.components, axes.whitening**2
    A.meter.passes += 1
    found = A.storage.scores(A.adjustment, V, weights, CANCELLING, dtype, inner=measuring)
    residual = found.rests
    if V.shape[1] == len(V):
        residual[:] = 0
    elif found.cancelled > MOST_CANCELLED * len(residual):
        residual = row_remainders(A, found.W, V.T)
    return replace(axes, scores=found.W), found.inner, (found.weighted, residual)
