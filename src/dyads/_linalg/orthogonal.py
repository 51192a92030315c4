"""Orthonormal bases: extending one by a block, whatever that block's rank.

The method is block Gram-Schmidt with reorthogonalisation (Barlow and Smoktunowicz, 2013), and
repeated Cholesky QR within the block (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014).
"""

from functools import singledispatch

import numpy as np
from scipy.linalg import get_lapack_funcs

from dyads._base.arrays import EPS, Array
from dyads._kernels.threads import sparing_blas
from dyads._linalg.factors import dense_svd
from dyads._linalg.tall import inner, times
from dyads._matrices.dense import Dense
from dyads._matrices.protocol import Mode, RowTerms
from dyads._matrices.rows import Rows, remembered, squared_lengths

_CHOLESKY_LIMIT = 1e6  # the condition up to which repeated Cholesky QR is safe, with a margin
_HARMLESS = 10  # a round whose columns were this well conditioned needs no other
_UNTHREADED = 48  # columns
_COMPILED_BASIS = 1 << 19  # cells, from which the kernels repay waking their threads


def gaussian(random: np.random.Generator, rows: int, columns: int, dtype: np.dtype) -> Array:
    """Standard normal numbers in Fortran order; complex ones have two such parts."""
    parts = 2 if dtype.kind == "c" else 1
    return random.standard_normal((columns, rows * parts)).view(dtype).T


def remove_span(Q: Array, W: Array, compiled: bool = False) -> Array:
    """Subtract from W, in place, its part in the span of the orthonormal Q. Return Q^H W."""
    if not Q.size:
        return np.zeros((0, W.shape[1]), W.dtype)
    basis = Dense(Q, eager=True) if compiled and Q.size >= _COMPILED_BASIS else None
    if basis is None or not basis.traits.compiled:
        H = inner(Q, W)
        W -= times(Q, H)
        return H
    plain = RowTerms(None, None, np.zeros(W.shape[1]))
    H = basis.sweep(W, Mode.BACKWARD, plain, False).Z
    W -= basis.sweep(H, Mode.FORWARD, plain, False).W
    return H


def extend(Q: Array, W: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """H, N and R with ``W = Q H + N R``, where N is orthonormal and orthogonal to Q.

    N has as many columns as W, if the space has room. Directions that W lacks are filled with
    random ones, whose rows of R are zero. W is overwritten.
    """
    width = min(W.shape[1], len(W) - Q.shape[1])
    H = np.zeros((Q.shape[1], W.shape[1]), W.dtype)
    R = np.eye(W.shape[1], dtype=W.dtype)
    W = remembered(W)  # columns that are mostly rounding must be the same at every use
    for count in range(8):  # twice is enough, but random replacements start the count again
        removed = remove_span(Q, W)
        H += removed @ R
        if not width:
            return H, W[:, :0], R[:0]
        G = inner(W, W)
        before = np.sqrt(G.diagonal().real + np.sum(np.abs(removed) ** 2, axis=0))
        if count:  # where all entries round alike, the rounding itself lies along Q every time
            before *= 64
        factors = _cholesky(G, before) if width == W.shape[1] else None
        if factors is None:
            W, factor = reveal_rank(W, width, before.max(), random)
            R = factor @ R
            continue
        factor, inverse, stretch = factors
        W, R = times(W, inverse, out=W), factor @ R
        # Q's own errors pass into W in proportion to what was removed, and must not grow.
        if stretch < _HARMLESS and np.linalg.norm(removed @ inverse, axis=0).max() < 0.5:
            break
    return H, W, R


def extend_in_place(
    B: Array, W: Array, near: int, negligible: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """`extend` by the kernels, for a real Q that is followed in B by room for N. Returns H and R.

    W lies mostly along Q's columns from `near` on. N may keep an overlap of `negligible` with the
    others, which spares most of them a second reading.
    """
    from dyads._kernels.basis import update

    width = W.shape[1]
    size, same = B.shape[1] - width, np.eye(width)
    along = update(B, same, near, fresh=W)[:-width]
    H, G = np.split(update(B, np.vstack([-along, same]), 0), [size])
    factors = _cholesky(G - H.T @ H, np.sqrt(G.diagonal() + np.sum(along**2, axis=0)))
    if factors and factors[2] < _HARMLESS and np.linalg.norm(overlaps := H @ factors[1]) < 0.1:
        R, inverse, _ = factors
        spared = np.abs(overlaps).max(axis=1) < negligible
        H[spared] = overlaps[spared] = 0
        update(B, np.vstack([-overlaps, inverse]), B.shape[1])
    else:
        H, B[:, size:], R = extend(B[:, :size], B[:, size:], random)
    H[near:] += along
    return H, R


def _cholesky(G: Array, before: Array) -> tuple[Array, Array, float] | None:
    """R with R^H R = G, its inverse, and about the condition of the unit-length columns.

    `before` holds the lengths that the columns had before anything was subtracted from them.
    """
    lengths = np.sqrt(np.maximum(G.diagonal().real, 0))
    if not (lengths > np.maximum(EPS * before, 1e-140)).all():
        return None
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), (G,))
    with sparing_blas(len(G) > _UNTHREADED):  # SciPy's threads would spin against NumPy's
        R, failed = potrf(G / np.outer(lengths, lengths))
        if failed:
            return None
        inverse = trtri(R)[0]
    stretch = np.abs(inverse).sum(axis=0).max()
    if not stretch < _CHOLESKY_LIMIT:
        return None
    return R * lengths, inverse / lengths[:, None], float(stretch)


@singledispatch
def reveal_rank(
    W: Rows, width: int, size: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """W = N R by Householder steps, with random columns in N for those lost in rounding."""
    N, factor = np.linalg.qr(W)
    P, s, Y = dense_svd(factor)
    N, R = times(N, P[:, :width]), (Y[:, :width] * s[:width]).conj().T
    lost = s[:width] <= EPS * size
    N[:, lost], R[lost] = gaussian(random, len(W), int(lost.sum()), W.dtype), 0
    return N, R


def orthogonality_loss(Q: Array) -> float:
    """The loss of orthogonality: the largest entry of Q^H Q - I."""
    G = np.array(inner(Q, Q))
    G.flat[:: len(G) + 1] -= 1
    return float(np.abs(G).max(initial=0))


def completed(Q: Array) -> Array:
    """The square unitary matrix whose first columns are Q."""
    if Q.shape[0] == Q.shape[1]:
        return Q
    whole = np.linalg.qr(Q, mode="complete")[0]
    whole[:, : Q.shape[1]] = Q
    return whole


def completion_loss(whole: Array, k: int) -> float:
    """The loss of orthogonality of the columns that `completed` added to the first k.

    For k far below the size m, that would cost m / k times the completion. The products among
    the added columns are then allowed for instead: k reflections, each of which is orthogonal but
    for a term along its own vector, change them by about as much as they change the lengths, and
    by a rounding each.
    """
    if len(whole) == k:
        return 0.0
    if len(whole) <= max(8 * k, 512):
        return orthogonality_loss(whole)
    added = whole[:, k:]
    angles = np.abs(inner(whole[:, :k], added)).max()
    stretch = np.abs(squared_lengths(added, axis=0) - 1).max()
    return float(max(angles, 2 * stretch + k * EPS))
