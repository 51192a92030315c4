"""Dense factorisations by LAPACK."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from dyads._base.arrays import EPS, Array
from dyads._kernels.threads import sparing_blas

_BY_QR_STEPS, _UNBLOCKED = 32, 100  # columns. OpenBLAS threads neither
_GRADED = 100  # the range of a diagonal


def dense_svd(A: Array) -> tuple[Array, Array, Array]:
    """U, s and V of the thin SVD."""
    try:
        U, s, Vh = np.linalg.svd(A, full_matrices=False)
    except np.linalg.LinAlgError:  # divide and conquer fails on rare matrices that QR steps solve
        U, s, Vh = scipy.linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
    return U, s, Vh.conj().T


def singular_values(A: Array) -> Array:
    try:
        return np.linalg.svd(A, compute_uv=False)
    except np.linalg.LinAlgError:
        return dense_svd(A)[1]


def solve_upper(R: Array, B: Array, adjoint: bool = False) -> Array:
    """``R^-1 B`` or ``R^-H B``. SciPy's wrapper would take longer than a small solve does."""
    if not B.size:
        return B.astype(np.result_type(R, B))
    X, singular = lapack.get_lapack_funcs("trtrs", (R, B))(R, B, trans=2 * adjoint)
    if singular:
        raise np.linalg.LinAlgError("The triangular factor is singular.")
    return np.asarray(X)


def pivoted_r(A: Array) -> tuple[Array, Array]:
    """R and the order with ``A[:, order] = Q R``, by column pivoting. A may be overwritten."""
    geqp3 = lapack.get_lapack_funcs("geqp3", (A,))
    R, order, *_ = geqp3(A, lwork=34 * (A.shape[1] + 1), overwrite_a=True)
    return np.triu(R[: min(A.shape)]), order.astype(np.intp) - 1


def descending_eigh(G: Array) -> tuple[Array, Array]:
    """Eigenvalues, clipped at zero, and eigenvectors of a Gram matrix, from its upper triangle."""
    failed = True
    if len(G) <= _BY_QR_STEPS and G.dtype == np.float64 and G.size:  # NumPy's wrapper would show
        values, vectors, failed = lapack.dsyevd(G)
    if failed:
        values, vectors = np.linalg.eigh(G, UPLO="U")
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def graded_eigh(G: Array) -> tuple[Array, Array]:
    """As `descending_eigh`, for a small real G whose columns may differ much in size.

    LAPACK keeps the digits of the small values if it meets the large entries first, and QR
    steps keep more than divide and conquer. Zero columns get no vector.
    """
    sizes = G.diagonal()
    order = sizes.argsort()
    if sizes[order[0]] * _GRADED > sizes[order[-1]]:
        return descending_eigh(G)
    order = order[np.count_nonzero(sizes == 0) :]
    H, values, V = G[order][:, order], np.zeros(len(G)), np.zeros((len(G), len(order)))
    found = lapack.dsyev(H) if len(H) <= _BY_QR_STEPS else None
    squares, Y = found[:2] if found and not found[2] else np.linalg.eigh(H, UPLO="U")
    values[: len(H)], V[order] = np.maximum(squares[::-1], 0), Y[:, ::-1]
    return values, V


def leading_eigh(G: Array, k: int) -> tuple[Array, Array]:
    """As `descending_eigh`, but a real symmetric G may get only its first k vectors.

    Those come from inverse iteration on its tridiagonal form, which costs little beside the form.
    """
    if G.dtype.kind == "c" or 4 * k + 20 > (n := len(G)):
        return descending_eigh(G)
    # With the least workspace LAPACK runs unblocked, which is faster on a small matrix.
    reducing, turning = (n, k) if n <= _UNBLOCKED else (32 * n, 64 * (k + 65))
    # SciPy's BLAS has threads of its own, which would spin against NumPy's.
    with sparing_blas(n > _UNBLOCKED):
        reflectors, d, e, tau, _ = lapack.dsytrd(G.T, lower=1, lwork=reducing)
        values, failed = lapack.dsterf(d, e)
        Y, stuck = lapack.dstein(d, e, values[-k:], np.ones(n, np.int32), np.full(n, n, np.int32))
        gaps = (d[:, None] - values[-k:]) * Y
        gaps[1:] += e[:, None] * Y[:-1]
        gaps[:-1] += e[:, None] * Y[1:]
        if failed or stuck or not np.abs(gaps).max() < 32 * EPS * values[-1]:
            return descending_eigh(G)
        Y[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, Y[1:], turning)[0]
    return np.maximum(values[::-1], 0), Y[:, ::-1]
