"""Hard test matrices with known answers, and measurements that owe nothing to dyads."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

rng = np.random.default_rng

METHODS = ["auto", "direct", "gram", "lanczos"]

CONTAINERS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "operator": aslinearoperator,
}

# Each gives the singular values of a matrix whose short side is r.
SPECTRA = {
    "slow": lambda r: np.linspace(2, 1, r),
    "fast": lambda r: 10.0 ** -np.arange(r),
    "flat": np.ones,
    "zero": np.zeros,
    "rank 3": lambda r: np.pad([9.0, 4, 1], (0, r - 3)),
    "plateaus": lambda r: np.repeat(np.geomspace(1, 0.01, r), 19)[:r],
    "near plateaus": lambda r: SPECTRA["plateaus"](r) * (1 - 1e-11 * np.arange(r)),
    "giant first": lambda r: np.r_[1e7, np.linspace(2, 1, r - 1)],
    "cliff": lambda r: np.linspace(2, 1, r) * np.where(np.arange(r) < 11, 1, 1e-10),
}


def orthonormal(g, rows, columns, dtype=float):
    X = g.normal(size=(rows, columns))
    if np.dtype(dtype).kind == "c":
        X = X + 1j * g.normal(size=X.shape)
    return np.linalg.qr(X)[0]


def with_spectrum(seed, m, n, s, dtype=float):
    g = rng(seed)
    U, V = (orthonormal(g, size, len(s), dtype) for size in (m, n))
    return ((U * s) @ V.conj().T).astype(dtype)


def residual(A, U, s, Vt):
    """The certificate's figure, recomputed in double precision."""
    U, V = U.astype(complex), Vt.conj().T.astype(complex)
    forward, backward = A @ V - U * s, A.conj().T @ U - V * s
    return max(np.linalg.norm(X, axis=0).max() for X in (forward, backward)) / (s[0] or 1)


def orthogonality_loss(Q):
    Q = Q.astype(complex)
    return np.abs(Q.conj().T @ Q - np.eye(Q.shape[1])).max()


def unsorted(A):
    """The same CSR or CSC matrix, with the entries of each line reversed."""
    A = A.copy()
    for first, last in zip(A.indptr[:-1], A.indptr[1:], strict=True):
        A.indices[first:last] = A.indices[first:last][::-1].copy()
        A.data[first:last] = A.data[first:last][::-1].copy()
    return A  # SciPy's cached flag still says that it is sorted


def wide_indices(A):
    A = A.copy()
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


def of_rank(seed, m, n, rank, noise=0.0):
    g = rng(seed)
    return g.normal(size=(m, rank)) @ g.normal(size=(rank, n)) + noise * g.normal(size=(m, n))


def with_gaps(M, share, seed=99):
    return np.where(rng(seed).random(M.shape) < share, np.nan, M)
