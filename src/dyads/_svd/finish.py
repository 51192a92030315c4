"""From a method's right vectors to measured triplets."""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import extend
from dyads._linalg.tall import inner, scale_columns, times
from dyads._svd import certify
from dyads._svd.certify import Triplets
from dyads._svd.leading import LeadingVectors

# A v / s is orthogonal to its neighbours to about eps times the square of the values' range.
# Beyond this range, the quick way is not worth trying.
_QUICK_RANGE = 1e3


def finish(
    leading: LeadingVectors,
    k: int,
    tol: float,
    random: np.random.Generator,
    earlier: Array | None = None,
) -> Triplets:
    """The first k triplets, with left vectors orthogonal to those in `earlier`.

    They share no memory with `leading`, which may be used again.
    """
    A, V = leading.A, leading.V[:, :k]
    if earlier is None:
        earlier = np.empty((A.shape[0], 0), A.working_dtype)
    A.meter.report("checking the answer")
    if leading.U is not None and not earlier.size:
        return certify.measure(A, leading.U[:, :k].copy(), leading.values[:k].copy(), V.copy())
    V = V.copy(order="F")
    if not leading.finished or leading.values[k - 1] * _QUICK_RANGE > leading.values[0]:
        quick = _with_overlap(certify.from_right_vectors(A, V), earlier)
        if quick.orthogonality_loss <= min(tol / 4, max(1e-12, 16 * float(np.finfo(A.dtype).eps))):
            return quick
        W, V = quick.U, quick.V
        scale_columns(W, quick.s)
    else:
        W = A.product(V)
    # Rayleigh-Ritz on A itself: A V = Q R and R = P diag(s) Y^H. Nothing is squared.
    _, Q, R = extend(earlier, W, random)
    P, s, Y = dense_svd(R)
    return _with_overlap(certify.measure(A, times(Q, P, out=Q), s, times(V, Y, out=V)), earlier)


def _with_overlap(triplets: Triplets, earlier: Array) -> Triplets:
    overlap = np.abs(inner(earlier, triplets.U)).max(initial=triplets.orthogonality_loss)
    return replace(triplets, orthogonality_loss=float(overlap))
