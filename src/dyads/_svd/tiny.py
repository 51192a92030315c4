"""The SVD of an array so small that setting up a solver would cost more than LAPACK does."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import certified
from dyads._base.labels import counted
from dyads._linalg.factors import dense_svd, descending_eigh
from dyads._linalg.signs import sign_factors
from dyads._matrices.intake import MODERATE_SQUARES
from dyads._svd import certify
from dyads._svd.result import SVDResult

_MOST_WORK = 300_000  # m n min(m, n)
_WELL_CONDITIONED = 25  # the range of the squared values, within which squaring costs no digit


def is_tiny(A: Any) -> bool:
    plain = type(A) is np.ndarray and A.ndim == 2 and A.dtype in (np.float64, np.float32)
    return plain and 0 < A.size * min(A.shape) <= _MOST_WORK


def tiny_svd(A: Any, k: int, method: str, tol: float) -> SVDResult | None:
    """None for what needs more care: bad cells, extreme sizes, or a tolerance that is missed."""
    cells = A.astype(np.float64, copy=False)
    if not MODERATE_SQUARES[0] < (squares := float(np.vdot(cells, cells))) < MODERATE_SQUARES[1]:
        return None
    U, s, V = (squared := _by_gram(cells) if method == "auto" else None) or dense_svd(cells)
    signs = sign_factors(V)
    U *= signs
    V *= signs
    if not (error := certify.error_of_all(cells, U, s, V, A.dtype)) <= tol:
        return None
    subject, proof = f"the {counted(k, 'triplet')}", certify.Proof("finding them all")
    method = "gram" if squared else "direct"
    found = certify.findings(error, tol, proof, subject=subject, method=method, passes=4)
    floor = max(max(A.shape) * 2.0**-52 * s[0], float(np.finfo(A.dtype).eps) * squares**0.5)
    return SVDResult(
        U=np.ascontiguousarray(U[:, :k], A.dtype),
        s=s[:k].astype(A.dtype),
        Vt=np.ascontiguousarray(V.T[:k], A.dtype),
        rank=int(np.count_nonzero(s[:k] > floor)),
        certificate=certified(found),
    )


def _by_gram(A: Array) -> tuple[Array, Array, Array] | None:
    """Twice as fast as LAPACK's SVD, for a tall matrix whose values are all alike."""
    if len(A) < 3 * A.shape[1]:
        return None
    squares, V = descending_eigh(A.T @ A)
    if not squares[-1] * _WELL_CONDITIONED > squares[0]:
        return None
    s, V = np.sqrt(squares), V.copy()
    return A @ (V / s), s, V
