"""The whole SVD by LAPACK."""

from dyads._linalg.factors import dense_svd, triangular_factor
from dyads._matrices.matrix import Matrix
from dyads._svd.leading import Leading


def by_row_blocks(A: Matrix) -> bool:
    """Whether a tall matrix is reduced to its triangular factor first, and so never held whole."""
    m, n = A.shape
    return A.traits.place is not None or (m >= 8 * n and m * n > 1 << 20)


def direct(A: Matrix) -> Leading:
    """Every triplet of a tall matrix."""
    A.meter.report("factoring with LAPACK")
    if by_row_blocks(A):
        _, values, V = dense_svd(triangular_factor(A))
        return Leading(A, values, V)
    U, values, V = dense_svd(A.to_array())
    return Leading(A, values, V, U)
