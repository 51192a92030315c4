"""From a method's right vectors to measured triplets."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.factors import dense_svd, descending_eigh
from dyads._linalg.orthogonal import extend
from dyads._linalg.signs import sign_factors
from dyads._linalg.tall import inner, scale_columns, times
from dyads._svd import certify
from dyads._svd.certify import Triplets
from dyads._svd.leading import LeadingVectors, clean_share

# A v / s is orthogonal to its neighbours to about eps times the square of the values' range.
# Beyond this range, the quick way is not worth trying.
_QUICK_RANGE = 1e3
_LONG = 20_000
_FEW = 32  # so many vectors take one pass for both products
_LEAST_GAP = 1e-5  # nearer values are not told apart in float32


def finish(
    leading: LeadingVectors,
    k: int,
    tol: float,
    random: Callable[[], np.random.Generator],
    earlier: Array | None = None,
) -> Triplets:
    """The first k triplets, with left vectors orthogonal to those in `earlier`.

    They share no memory with `leading`, which may be used again.
    """
    A, V, values = leading.A, leading.V[:, :k].copy(order="F"), leading.values
    if earlier is None:
        earlier = np.empty((A.shape[0], 0), A.working_dtype)
    A.meter.report("checking the answer")
    if leading.U is not None and not earlier.size:
        return certify.measure(A, leading.U[:, :k].copy(), values[:k].copy(), V)
    if A.shape[0] > max(
        _LONG, 4 * len(V)
    ):  # so that the left vectors seldom need their signs changed afterwards
        V *= sign_factors(V)
    in_memory = A.shape[0] <= A.traits.held_rows
    if leading.factored and k == len(V) and in_memory and not earlier.size:
        share = clean_share(A, tol)
        if (clean := int(np.count_nonzero(values > share * values[0]))) < k or k > _FEW:
            return certify.from_all_right_vectors(A, V, clean, partial(_repair, random))
    if not leading.finished or values[k - 1] * _QUICK_RANGE > values[0]:
        allowed = min(tol / 4, max(1e-12, 16 * float(np.finfo(A.dtype).eps)))
        turn_above = allowed if in_memory else math.inf
        quick = certify.from_right_vectors(A, V, turn_above)
        if leading.rough and leading.finished and quick.residual > 0.99 * tol * quick.s[0]:
            V = _corrected(leading, quick, tol, random())
            del quick  # its left vectors are the largest array here
            quick = certify.from_right_vectors(A, V, turn_above)
        if (quick := _with_overlap(quick, earlier)).orthogonality_loss <= allowed:
            return quick
        W, V = quick.U, quick.V
        scale_columns(W, quick.s)
    else:
        W = A.product(V)
    U, s, V = _rayleigh_ritz(earlier, W, V, random())
    return _with_overlap(certify.measure(A, U, s, V), earlier)


def _rayleigh_ritz(
    earlier: Array, W: Array, V: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """On A itself: ``W = A V = Q R`` and ``R = P diag(s) Y^H``. Nothing is squared."""
    _, Q, R = extend(earlier, W, random)
    P, s, Y = dense_svd(R)
    return times(Q, P, out=Q), s, times(V, Y, out=V)


def _repair(random: Callable[[], np.random.Generator], U: Array, W: Array, V: Array) -> Array:
    W[:], s, _ = _rayleigh_ritz(U, W, V, random())
    return s


def _corrected(
    leading: LeadingVectors, found: Triplets, tol: float, random: np.random.Generator
) -> Array:
    """Right vectors without the noise of float32, from their residuals in float64.

    That is a power step, which shrinks the noise by the ratio of the later squares to the last one.
    Where that is too little and a Gram matrix is known, its eigenvectors give a Newton step.
    """
    assert found.AhU is not None
    V, s = found.V, np.where(found.s > 0, found.s, 1)
    step = found.AhU / s - V
    if leading.A.knows_rough_gram and not _power_step_suffices(leading, found, tol):
        squares, others = (X[..., len(s) :] for X in descending_eigh(leading.A.rough_gram[0]))
        gaps = 1 - squares[:, None] / s**2
        step = others @ (inner(others, step) / np.maximum(gaps, _LEAST_GAP))
    return extend(V[:, :0], V + step, random)[1]


def _power_step_suffices(leading: LeadingVectors, found: Triplets, tol: float) -> bool:
    """False also where the later values are not known, as after Lanczos."""
    s, later = found.s, leading.values[len(found.s) :]
    if len(leading.values) < leading.A.shape[1] or not (later.size and s[-1]):
        return False
    return bool(2 * found.residual * math.sqrt(np.mean((later / s[-1]) ** 4)) <= tol * s[0])


def _with_overlap(triplets: Triplets, earlier: Array) -> Triplets:
    if not earlier.size:
        return triplets
    overlap = np.abs(inner(earlier, triplets.U)).max(initial=triplets.orthogonality_loss)
    return replace(triplets, orthogonality_loss=float(overlap))
