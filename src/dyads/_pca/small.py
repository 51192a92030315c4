"""PCA of a small, well-behaved table in a few array operations.

The general route costs more in set-up than this arithmetic does. Whatever needs its care is left to
it: gaps, weights, extreme sizes, columns far from zero, and components near rounding.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.labels import Labels, counted
from dyads._kernels.threads import single_threaded_blas, sparing_blas
from dyads._linalg.factors import graded_eigh, leading_eigh
from dyads._linalg.few_eigenpairs import few_eigenpairs, few_steps_pay
from dyads._linalg.signs import sign_factors
from dyads._linalg.tall import SHARED_CELLS
from dyads._matrices.dense import Dense
from dyads._matrices.protocol import Storage
from dyads._matrices.rows import squared_lengths
from dyads._pca.assemble import note_noise, shares_of
from dyads._pca.certify import Measured, measure_small
from dyads._pca.components import CANCELLING, MOST_CANCELLED
from dyads._pca.request import Request
from dyads._pca.small_table import SmallTable
from dyads._pca.standardised import note_constant
from dyads._svd import remainder
from dyads._svd.certify import findings

_MOST_COLUMNS = 512
_LEAST_VARIANCE = 1e-14  # of a component, as a share of the first


def small_fit(
    storage: Storage, labels: Labels, request: Request
) -> tuple[dict[str, Any], Findings] | None:
    """The fields of the result and what was measured, for rows without weights."""
    (m, n), options = storage.shape, request.options
    special = request.rotation or request.nonzeros or request.indicators or options.method != "auto"
    known = request.count < m if request.count else 1 - (request.share or 1) >= remainder.CANCELLING
    if special or not known or n > min(m, _MOST_COLUMNS) or not isinstance(storage, Dense):
        return None
    if storage.cells is None:
        return None
    with sparing_blas(m * n > 2 * SHARED_CELLS):  # BLAS shares out a narrow Gram matrix badly
        if not (table := SmallTable.of(storage.cells, request.scale)):
            return None
        fit = partial(_fit, table, labels, request, storage.dtype)
        if request.count and few_steps_pay(n, request.count):
            with single_threaded_blas():
                few = few_eigenpairs(table.G, request.count)
            if found := few and fit(*few):
                return found
        return fit(*_eigenpairs(table, request))


def _fit(
    table: SmallTable,
    labels: Labels,
    request: Request,
    dtype: np.dtype[Any],
    values: Array,
    V: Array,
) -> tuple[dict[str, Any], Findings] | None:
    """From the wanted eigenvectors, with their values or with all."""
    (m, n), options = table.B.shape, request.options
    V, spectrum = V * sign_factors(V), values if len(values) == n else table.G
    k, rank = request.count or V.shape[1], V.shape[1]
    noise = 10 * float(np.finfo(dtype).eps) * (table.offset + math.sqrt(table.total))
    if not values[rank - 1] > max(_LEAST_VARIANCE * values[0], noise**2):
        return None
    found = measure_small(table, V, dtype, request.scale, options.tol)
    if found is None or (request.whiten and rank < k):
        return None
    outliers = _outlier_scores(table, V, found)

    note_constant(table.unused, labels)
    s, scores, projection = found.s, found.scores, V.copy()
    if rank < k:  # the other components are the constant columns
        note_noise(k - rank)
        V = np.hstack([V, np.eye(n)[:, table.unused[: k - rank]]])
        s, scores, projection = (_padded(x, k) for x in (s, scores, projection))
    deviations, stored = s / math.sqrt(m - 1), table.mean.astype(dtype)
    if request.whiten:
        scores /= deviations
        projection = projection / deviations
    fields = {
        "k": k,
        "components": np.ascontiguousarray(V.T, dtype),
        "scores": scores.astype(dtype, copy=False),
        "variances": (deviations**2).astype(dtype, copy=False),
        "standard_deviations": deviations.astype(dtype, copy=False),
        "variance_ratio": (s**2 / table.total).astype(dtype, copy=False),
        "later_ratios": partial(shares_of, spectrum, slice(k, m - 1), table.total),
        "rank": rank,
        "mean": stored,
        "mean_remainder": table.mean - stored,
        "scale": table.scales.astype(dtype, copy=False),
        "spread": table.spread.astype(dtype, copy=False),
        "projection": projection,
        "t_squared": outliers[0].astype(dtype, copy=False),
        "residual": outliers[1].astype(dtype, copy=False),
        "whiten": request.whiten,
        "rotation": None,
        "correlations": np.eye(k, dtype=dtype),
        "weights": None,
    }
    subject = f"the {counted(k, 'component')}"
    return fields, findings(
        found.error, options.tol, found.proof, subject=subject, method="gram", passes=4
    )


def _eigenpairs(table: SmallTable, request: Request) -> tuple[Array, Array]:
    """All the eigenvalues, and the wanted vectors that do not lie along constant columns."""
    G, k, n = table.G, request.count, len(table.G)
    if k and 4 * k <= n - len(table.unused):
        values, V = leading_eigh(G, k)
        V[table.unused] = 0
    else:
        values, V = graded_eigh(G)
    if k is None:  # an exact tie counts as met
        wanted = ((request.share or 1) - 1e-12) * table.total
        k = int(np.searchsorted(np.cumsum(values), wanted)) + 1
    return values, V[:, : min(k, n - len(table.unused))]


def _padded(X: Array, k: int) -> Array:
    """With zeros, up to k columns."""
    padded = np.zeros((*X.shape[:-1], k), order="F")
    padded[..., : X.shape[-1]] = X
    return padded


def _outlier_scores(table: SmallTable, V: Array, found: Measured) -> tuple[Array, Array]:
    """As `components.outlier_scores`."""
    (m, k), s, scores = found.scores.shape, found.s, found.scores
    if k == len(table.G) - len(table.unused):
        return np.einsum("ij,ij,j->i", scores, scores, (m - 1) / s**2), np.zeros(m)
    t_squared, kept = np.array([(m - 1) / s**2, s**0]) @ np.square(scores.T)
    lengths, sizes = table.row_squares()
    residual = np.maximum(lengths - kept, 0, out=kept)
    if np.count_nonzero(residual < CANCELLING * sizes) > MOST_CANCELLED * m:
        centred = table.B if table.late is None else table.B - table.late
        residual = squared_lengths(centred - scores @ V.T, 1)
    return t_squared, residual
