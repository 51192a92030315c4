"""PCA of a small, well-behaved table in a few array operations.

The general route costs more in set-up than this arithmetic does. Whatever needs its care is left to
it: gaps, weights, extreme sizes, columns far from zero, and components near rounding.
"""

import math
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.labels import Labels, counted
from dyads._linalg.factors import leading_eigh
from dyads._linalg.signs import sign_factors
from dyads._matrices.dense import Dense
from dyads._matrices.intake import MODERATE_SQUARES
from dyads._matrices.protocol import Storage
from dyads._matrices.rows import squared_lengths
from dyads._pca.certify import measure_small
from dyads._pca.components import CANCELLING
from dyads._pca.request import Request
from dyads._pca.standardised import note_constant
from dyads._svd.certify import findings

_MOST_COLUMNS = 256
_LEAST_SPREAD = 1e-4  # as a share of the mean
_LEAST_VARIANCE = 1e-5  # of a component, as a share of the first


def small_fit(
    storage: Storage, labels: Labels, request: Request
) -> tuple[dict[str, Any], Findings] | None:
    """The fields of the result and what was measured, for rows without weights."""
    (m, n), k, options, dtype = storage.shape, request.count, request.options, storage.dtype
    special = request.whiten or request.rotation or request.nonzeros or request.indicators
    if k is None or special or options.method != "auto" or not n <= min(m - 1, _MOST_COLUMNS):
        return None
    if not isinstance(storage, Dense) or (X := storage.cells) is None:
        return None
    with np.errstate(all="ignore"):
        B = X - (mean := np.ones(m) @ X / m)
        G = B.T @ B
        squares = G.diagonal().copy()
        used = squares > np.maximum(m * (_LEAST_SPREAD * mean) ** 2, MODERATE_SQUARES[0])
    unused = np.flatnonzero(~used)
    if len(unused) == n or not squares.sum() < MODERATE_SQUARES[1]:
        return None
    if len(unused) and (mean[unused].any() or B[:, unused].any()):
        return None
    spread, scales = np.sqrt(squares / (m - 1)), np.ones(n, dtype)
    if request.scale:
        scales[used] = spread[used]
        B /= scales
        G /= np.outer(scales.astype(float), scales)
    values, V = leading_eigh(G, k)
    offset = math.sqrt(m * (mean / scales) @ (mean / scales))
    noise = 10 * offset * float(np.finfo(dtype).eps)
    if not values[k - 1] > max(_LEAST_VARIANCE * values[0], noise**2):
        return None
    V = V[:, :k] * sign_factors(V[:, :k])
    found = measure_small(B, G, V, offset, dtype, request.scale, options.tol)
    if found is None or (outliers := _outlier_scores(B, found.scores, found.s)) is None:
        return None

    note_constant(unused, labels)
    deviations, total, stored = found.s / math.sqrt(m - 1), G.trace(), mean.astype(dtype)
    fields = {
        "k": k,
        "components": np.ascontiguousarray(V.T, dtype),
        "scores": found.scores.astype(dtype, copy=False),
        "variances": (deviations**2).astype(dtype),
        "standard_deviations": deviations.astype(dtype),
        "variance_ratio": (found.s**2 / total).astype(dtype),
        "later_ratios": values[k:] / total,
        "rank": k,
        "mean": stored,
        "mean_remainder": mean - stored,
        "scale": scales,
        "spread": spread.astype(dtype),
        "projection": V * used[:, None],
        "t_squared": outliers[0].astype(dtype, copy=False),
        "residual": outliers[1].astype(dtype, copy=False),
        "whiten": False,
        "rotation": None,
        "correlations": np.eye(k, dtype=dtype),
        "weights": None,
    }
    subject = f"the {counted(k, 'component')}"
    return fields, findings(
        found.error, options.tol, found.proof, subject=subject, method="gram", passes=4
    )


def _outlier_scores(B: Array, scores: Array, s: Array) -> tuple[Array, Array] | None:
    """As `components.outlier_scores`, or None if the residuals cancel."""
    (m, n), squares = B.shape, np.square(scores)
    t_squared = squares @ ((m - 1) / s**2)
    if len(s) == n:
        return t_squared, np.zeros(m)
    lengths = np.vecdot(B, B) if n >= 32 and B.flags.c_contiguous else squared_lengths(B, 1)
    residual = np.maximum(lengths - squares @ np.ones(len(s)), 0)
    return (
        None
        if np.count_nonzero(residual < CANCELLING * lengths) > m / 100
        else (t_squared, residual)
    )
