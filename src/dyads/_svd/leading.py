"""What the three methods hand back, and how accurate that has to be."""

import math
from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.matrix import Matrix

# Down to this share of the largest value, A v / s is as orthogonal as LAPACK's, to a few digits.
CLEAN_SHARE, _CLEAN_SINGLE = 0.01, 1e-4


@dataclass(frozen=True)
class LeadingVectors:
    """The largest singular values of `A` and their right vectors, not yet checked.

    `A` is the user's matrix or its transpose, whichever the method worked on.
    """

    A: Matrix
    values: Array
    V: Array
    U: Array | None = None  # where the method has it anyway
    finished: bool = True  # False if it ran out of passes
    factored: bool = False  # V is all of a dense factorisation in float64
    rough: bool = False  # float32 products, or a guess at the last step, had a part in it


def clean_share(A: Matrix, tol: float) -> float:
    """`CLEAN_SHARE` for this matrix and tolerance. A float32 answer has fewer digits to keep."""
    share = CLEAN_SHARE if A.dtype == A.working_dtype else _CLEAN_SINGLE
    return max(share * A.cancellation, math.sqrt(8 * A.eps / tol))


def wanted_residual(values: Array, largest: float, tol: float) -> Array:
    """The goal for ``|A^H A v - s^2 v|`` at each singular value s.

    The first limit is the certificate's. Any value below ``tol * largest`` meets that one for
    free, so the second asks for relative accuracy too: a value's error is about the square of
    its relative residual.
    """
    return np.asarray(values * np.minimum(tol * largest, math.sqrt(tol) * values))


def resolvable(values: Array, largest: float, tol: float, eps: float) -> tuple[int, float]:
    """How many leading values products with A^H A can resolve, and those products' rounding.

    Once the dyads above ``values[0]`` are projected out, the rounding is proportional to
    ``largest * values[0]``. Values near ``values[0]`` count in any case: no projection would
    serve them better.
    """
    noise = 4 * eps * largest * float(values[0])
    fine = (wanted_residual(values, largest, tol) >= noise) | (8 * values >= values[0])
    return int(np.count_nonzero(fine)), noise
