"""Sparse components one after another, each in what the earlier ones leave."""

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._linalg.rank import noise_floor
from dyads._linalg.signs import sign_factors
from dyads._matrices.matrix import Matrix
from dyads._matrices.rows import squared_lengths
from dyads._pca.components import Axes
from dyads._pca.request import Request
from dyads._pca.sparse import certify
from dyads._pca.sparse.gram import DeflatedGram
from dyads._pca.sparse.search import searched
from dyads._pca.standardised import Standardised
from dyads._svd.certify import Perturbation
from dyads._svd.warm import truncated_svd

_HINT_TOL = 1e-2


def sparse_axes(
    data: Standardised, k: int, request: Request, doubt: Perturbation
) -> tuple[Axes, tuple[Array, Array], Findings]:
    """With T² and the residuals."""
    A, size, rows = data.A, min(request.nonzeros or 1, data.A.shape[1]), data.columns.count
    V, ceilings, obstacle = _components(A, k, size, request)
    measured = certify.measure(A, V)
    found = certify.findings(
        A, measured, ceilings, size, rows, request.options.tol, doubt, obstacle
    )

    lengths = np.sqrt(measured.gram.diagonal())
    signal = lengths > noise_floor(A, lengths.max())
    inverse = signal / np.where(signal, lengths, 1)
    correlations = measured.gram * np.outer(inverse, inverse)
    np.fill_diagonal(correlations, 1)
    projection = np.where(data.columns.constant[:, None], 0, measured.projection)
    scores, deviations = data.plain.product(projection), lengths / np.sqrt(rows - 1)
    axes = Axes(V, projection, scores, deviations, deviations**2, correlations, signal)

    standard = scores * axes.whitening
    t_squared = np.sum(standard @ np.linalg.pinv(correlations, 1e-12) * standard, axis=1)
    residual = data.plain.row_squares() - squared_lengths(scores, axis=1)
    return axes, (np.maximum(t_squared, 0), np.maximum(residual, 0)), found


def _components(
    A: Matrix, k: int, size: int, request: Request
) -> tuple[Array, Array, Shortfall | None]:
    """As columns that the type of answers holds exactly, each with a ceiling on its value."""
    end, options = clock.now() + request.seconds, request.options
    G, V, ceilings = DeflatedGram(A), np.zeros((A.shape[1], k)), np.zeros(k)
    dense = truncated_svd(A, k, tol=_HINT_TOL, seed=options.seed)
    # Sparse components leave more than dense ones, so this is about the least objective.
    least = max((A.norm or 0) ** 2 - (1 + _HINT_TOL) * float(dense.s @ dense.s), 0)
    margin, obstacle = (options.tol / (2 * k), options.tol / (2 * k) * least), None
    for j in range(k):
        A.meter.report(f"sparse component {j + 1} of {k}")
        left = max(end - clock.now(), 1e-9) if request.seconds else 0
        seconds = 0 if obstacle is Shortfall.INTERRUPTED else left / (k - j)
        best, ceilings[j], stopped = searched(G, size, dense.V[:, j : j + 2], margin, seconds)
        obstacle = stopped if obstacle is None or stopped is Shortfall.INTERRUPTED else obstacle
        loadings = np.where(np.abs(best.loadings) > 1e-14, best.loadings, 0)
        V[best.support, j] = (loadings * sign_factors(loadings[:, None]) + 0.0).astype(A.dtype)
        G.deflate(V[:, j] / np.linalg.norm(V[:, j]))
    return V, ceilings, obstacle
