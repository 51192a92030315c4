"""Dense factorisations by LAPACK."""

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array


def dense_svd(A: Array) -> tuple[Array, Array, Array]:
    """U, s and V of the thin SVD."""
    try:
        U, s, Vh = np.linalg.svd(A, full_matrices=False)
    except np.linalg.LinAlgError:  # divide and conquer fails on rare matrices that QR steps solve
        U, s, Vh = scipy.linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
    return U, s, Vh.conj().T


def descending_eigh(G: Array) -> tuple[Array, Array]:
    """Eigenvalues, clipped at zero, and eigenvectors of a Gram matrix, from its upper triangle."""
    values, vectors = np.linalg.eigh(G, UPLO="U")
    return np.maximum(values[::-1], 0), vectors[:, ::-1]
