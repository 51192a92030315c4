"""Dense factorisations, and the triangular factor of a matrix that is read by row blocks."""

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._matrices.blocks import Blocks
from dyads._matrices.matrix import Matrix
from dyads._outofcore.tall import Tall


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


def triangle(*stack: Array) -> Array:
    """R of the QR factors of the arrays, one above the other."""
    stack = tuple(X.triangle() if isinstance(X, Tall) else X for X in stack)
    return np.asarray(np.linalg.qr(np.vstack(stack), mode="r"))


def triangular_factor(A: Matrix) -> Array:
    """R of ``A = Q R``, by Householder steps on one block of rows at a time."""
    if A.traits.place:
        return triangle(A.rows())
    n = A.shape[1]

    def task(blocks: Blocks) -> Array:
        stack, rows = [], 0
        for _, block in blocks:
            stack.append(block.copy())
            rows += len(block)
            if rows >= 8 * n:  # enough to outweigh the triangle that is factored again
                stack, rows = [triangle(*stack)], 0
        return triangle(*stack)

    return triangle(*A.over_blocks(task, square=True))
