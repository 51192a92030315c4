"""An upper bound on the spectral norm, for other problems' certificates. No solver is imported."""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._linalg.tall import inner
from dyads._matrices.matrix import Matrix
from dyads._svd.certify import Proof
from dyads._svd.prove import FAILURE_PROBABILITY, by_random_starts, gram_rounding

_PASSES = 400  # for one attempt of the randomized test
_GRAM_SECONDS = 0.3


class NormBound(NamedTuple):
    value: float
    failure_probability: float


def norm_bound(A: Matrix, V: Array, slack: float = 1e-9, seed: int = 0) -> NormBound:
    """A number that ``|A x| / |x|`` cannot exceed, rounding included.

    With one short side it comes from the Gram matrix, and is certain. Otherwise V must hold about
    the right vectors of the values at the top, ties included. The bound is then within `slack` of
    the norm, relatively, if V is that accurate and the next value is clearly lower.
    """
    tall = A if A.shape[0] >= A.shape[1] else A.T
    (m, n), traits = tall.shape, tall.traits
    if n <= V.shape[1] + 64 or traits.gram_seconds + 6e-11 * n**3 <= _GRAM_SECONDS:
        top = max(np.linalg.eigvalsh(tall.gram)[-1], 0) * (1 + 2 * n * EPS)
        return NormBound(math.sqrt(top + gram_rounding(tall)), 0.0)
    # In a basis that begins with V, A^H A has the blocks H, E^H, E and the rest.
    V = np.linalg.qr(V)[0]
    Z = A.gram_product(V)
    H = inner(V, Z)
    top = float(np.linalg.eigvalsh(H).max(initial=0))
    coupling = float(np.linalg.norm(Z - V @ H, 2)) if V.size else 0.0
    # The proof's random numbers must be independent of those that found V.
    random, limit = np.random.default_rng([seed, 1]), math.sqrt(top) * (1 + slack / 2)
    for attempt in range(1, 13 if top else 0):
        verdict = by_random_starts(A, V, math.sqrt(top), limit, random, A.meter.passes + _PASSES)
        if isinstance(verdict, Proof):
            square = (top + limit**2) / 2 + math.hypot((top - limit**2) / 2, coupling)
            rounding = (m + n) * max(A.eps, EPS)
            return NormBound(math.sqrt(square) * (1 + rounding), attempt * FAILURE_PROBABILITY)
        slack = max(10 * slack, 1e-7)
        limit = math.sqrt(top) * (1 + slack / 2)
    return NormBound(math.sqrt(A.column_squares().sum()) * (1 + (m + n) * A.eps), 0.0)
