"""When a Lanczos step may multiply in float32, though the tolerance is near its rounding.

The error of a product reaches a Ritz vector in proportion to that vector's weight on the block
(Simoncini, 2005). The error depends on the data, so it is measured once, by a product in both
precisions. The answer is checked in float64 whatever is decided here.
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.orthogonal import remove_span
from dyads._matrices.matrix import Matrix

NOISE_SHARE = 0.75  # of the tolerance
FIRST_STEPS = 3  # these hold the largest values, and so the largest errors


class Relaxation:
    def __init__(self, A: Matrix, tol: float) -> None:
        self._A, self._tol, self._steps = A, tol, 0
        self._stretch = 0.0  # the length of A q, for a column q of the last block
        self._measured = (math.inf, 1.0)  # a column's error, and the stretch at that step
        self.largest = 0.0  # singular value, as far as is known
        self.weight = 1.0  # the most that a wanted vector has on the last block
        self.noise = 0.0  # the largest error of a product so far

    def product(self, block: Array, basis: Array) -> Array:
        """``A^H A block``. Errors along the basis do not count."""
        A, (error, stretch) = self._A, self._measured
        self._steps += 1
        if self._steps > FIRST_STEPS + 1 and math.isfinite(error):
            error *= (self._stretch / stretch) ** 1.5
            allowed = NOISE_SHARE * self._tol * self.largest * self._stretch
            if error * min(1, 3 * self.weight) < allowed:
                self.noise = max(self.noise, error)
                return self._noting(block, A.gram_product(block, single=True))
        Z = self._noting(block, A.gram_product(block))
        if self._steps == FIRST_STEPS + 1 and self._stretch:
            with np.errstate(all="ignore"):
                difference = A.gram_product(block, single=True) - Z
                remove_span(basis, difference)
            self._measured = np.linalg.norm(difference) / math.sqrt(Z.shape[1]), self._stretch
        return Z

    def _noting(self, block: Array, Z: Array) -> Array:
        self._stretch = math.sqrt(max(np.einsum("ij,ij->", block, Z), 0) / Z.shape[1])
        return Z
