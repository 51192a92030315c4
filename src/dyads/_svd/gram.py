"""The SVD from the eigenvectors of the Gram matrix of the short side.

Squaring loses the small values (Golub and Van Loan, 2013, section 8.6).
"""

import numpy as np

from dyads._linalg.factors import descending_eigh
from dyads._matrices.matrix import Matrix
from dyads._svd.leading import LeadingVectors, resolvable


def gram(A: Matrix) -> LeadingVectors:
    """Every right vector of a tall matrix. Those of small values are mixed with each other."""
    A.meter.report("forming the Gram matrix")
    squares, V = descending_eigh(A.gram)
    return LeadingVectors(A, np.sqrt(squares), V)


def resolved(leading: LeadingVectors, k: int, tol: float) -> int:
    """How many of the first k vectors survive the squaring.

    All of them together always do: they span the whole space, and the rotation that is computed
    from A V afterwards separates them.
    """
    values = leading.values
    return k if k == len(values) else min(k, resolvable(values, values[0], tol, leading.A.eps)[0])
