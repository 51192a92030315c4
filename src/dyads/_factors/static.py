"""Principal-component factors. Gaps are first filled as `pca` fills them.

This is the estimator of Stock and Watson (2002).
"""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter
from dyads._completion.filling import Filling, GapModel
from dyads._factors.settings import Settings
from dyads._linalg.rank import noise_floor
from dyads._matrices.dense import Dense
from dyads._matrices.intake import scanned
from dyads._svd.options import SVDOptions
from dyads._svd.solver import SVDSolver


@dataclass(frozen=True)
class Components:
    """The factors are ``(Z - offset) @ projection``, for series Z of unit spread."""

    loadings: Array
    projection: Array
    offset: Array  # what filling the gaps moved the means by
    gaps: GapModel

    def factors(self, Z: Array) -> Array:
        return (_filled(Z, self.gaps) - self.offset) @ self.projection


def fit_static(
    Z: Array,
    sizes: Array,
    gaps: Filling | None,
    k: int,
    settings: Settings,
    meter: Meter,
) -> tuple[Components, Findings]:
    """The components are those of ``Z * sizes``. No row of Z is empty."""
    X = _filled(Z, gaps.model) if gaps else Z
    offset = X.mean(axis=0) * settings.center
    X = X - offset
    dtype = np.float32 if settings.single else np.float64  # its rounding is certified too
    A = scanned(Dense((X * sizes).astype(dtype, copy=False)), Labels(), meter)
    options = SVDOptions("auto", settings.tol, False, settings.max_passes, settings.seed)
    solver = SVDSolver(A, options, "Ask for fewer factors.")
    solution = solver.solve(k, last=True)
    found = solver.findings(solution, f"the {counted(k, 'factor')}")
    s, V = solution.triplets.s, solution.triplets.V
    signal = s > max(noise_floor(A, s[0]), settings.eps * s[0])
    lengths = A.in_user_units(np.where(signal, s, np.inf)) / np.sqrt(len(X))
    projection = V * sizes[:, None] / lengths
    loadings = X.T @ (X @ projection) / len(X)
    if gaps:
        found = gaps.beneath(
            found, "the factors are components of the filled panel", np.dtype(dtype)
        )
        return Components(loadings, projection, offset, gaps.model), found
    implied = GapModel.implied(offset, 1 / sizes, np.ones(len(sizes)), loadings * sizes[:, None])
    return Components(loadings, projection, offset, implied), found


def _filled(Z: Array, model: GapModel) -> Array:
    if not (gaps := np.isnan(Z)).any():
        return Z
    X, rows = np.where(gaps, model.mean, Z), gaps.any(axis=1) & ~gaps.all(axis=1)
    if rows.any():
        part = Z[rows]
        model.fill(part)
        X[rows] = part
    return X
