"""The whole SVD by LAPACK, of the R factor if the matrix is very tall (Chan, 1982)."""

from dyads._linalg.factors import dense_svd
from dyads._linalg.qr import triangular_factor
from dyads._matrices.matrix import Matrix
from dyads._svd.leading import LeadingVectors


def by_row_blocks(A: Matrix) -> bool:
    """Whether a tall matrix is reduced to its triangular factor first, and so never held whole."""
    m, n = A.shape
    return m > A.traits.held_rows or (m >= 8 * n and m * n > 1 << 20)


def direct(A: Matrix) -> LeadingVectors:
    """Every triplet of a tall matrix."""
    A.meter.report("factoring with LAPACK")
    if by_row_blocks(A):
        _, values, V = dense_svd(triangular_factor(A))
        return LeadingVectors(A, values, V, factored=True)
    A.meter.passes += A.cells is not None
    U, values, V = dense_svd(A.to_array() if A.cells is None else A.cells)
    return LeadingVectors(A, values, V, U, factored=True)
