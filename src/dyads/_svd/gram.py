"""The SVD from the eigenvectors of the Gram matrix of the short side.

Squaring loses the small values (Golub and Van Loan, 2013, section 8.6).
"""

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import single_threaded_blas
from dyads._linalg.factors import leading_eigh
from dyads._linalg.few_eigenpairs import few_eigenpairs
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import between_kernels
from dyads._svd.leading import CLEAN_SHARE, LeadingVectors, resolvable

_SPARE = 12


def gram(A: Matrix, k: int | None = None) -> LeadingVectors:
    """Every value of a tall matrix, and every right vector, or at least the first k.

    Those of small values are mixed with each other.
    """
    A.meter.report("forming the Gram matrix")
    squares, V = _eigenpairs(A, A.gram, k or A.shape[1])
    return LeadingVectors(A, np.sqrt(squares), V, factored=not A.traits.opaque)


def rough_gram(A: Matrix, k: int, known: LeadingVectors | None = None) -> LeadingVectors:
    """The same from float32 products, which serve the large values, and with some spare vectors."""
    count = k + _SPARE + k // 4
    if known is not None and known.V.shape[1] >= count:
        return known
    A.meter.report("forming the Gram matrix")
    squares, V = _eigenpairs(A, A.rough_gram[0], count)
    return LeadingVectors(A, np.sqrt(squares), V, rough=True)


def few_of_gram(A: Matrix, k: int) -> LeadingVectors | None:
    """The first k alone, if a few steps find them. Some larger value may have been missed."""
    A.meter.report("forming the Gram matrix")
    G = A.gram
    with single_threaded_blas():
        found = few_eigenpairs(G, k)
    return found and LeadingVectors(A, np.sqrt(found[0]), found[1])


def _eigenpairs(A: Matrix, G: Array, k: int) -> tuple[Array, Array]:
    with between_kernels(A.storage):
        return leading_eigh(G, k)


def count_to_gap(leading: LeadingVectors, k: int) -> int | None:
    """How many vectors of a rough Gram matrix to measure, for the rest to be below the k-th.

    None if that takes too many.
    """
    squares, error = leading.values**2, leading.A.rough_gram[1]
    count = int(np.count_nonzero(squares > squares[k - 1] - 1.1 * error))
    return count if count <= min(k + _SPARE + k // 4, len(squares) - 1) else None


def is_graded(A: Matrix) -> bool:
    """Whether most values are small enough for the squaring to spoil them, by a quick guess.

    The last Cholesky pivots of half of the columns are near the median of the squared values.
    """
    G = A.gram
    x = G[np.argmax(G.diagonal().real)].conj()
    for _ in range(3):
        x = G @ (x / (np.linalg.norm(x) or 1))
    try:
        pivots = np.linalg.cholesky(G[::2, ::2]).diagonal().real ** 2
    except np.linalg.LinAlgError:
        return True
    return bool(np.median(pivots[-9:]) < CLEAN_SHARE**2 * np.linalg.norm(x) / 4)


def resolved(leading: LeadingVectors, k: int, tol: float) -> int:
    """How many of the first k vectors survive the squaring.

    All of them together always do: they span the whole space, and the rotation that is computed
    from A V afterwards separates them.
    """
    values, A = leading.values, leading.A
    return k if k == A.shape[1] else min(k, resolvable(values, values[0], tol, A.eps)[0])
