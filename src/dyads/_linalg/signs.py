"""The one rule that fixes the sign of a singular vector or a component."""

import numpy as np

from dyads._base.arrays import Array

# Entries within this share of the largest count as tied with it. Rounding decides among exact
# ties, such as the two loadings of two standardised columns, so position must decide instead.
_TIE = 1e-3


def sign_factors(V: Array) -> Array:
    """Unit factors that make the first of each column's largest entries real and positive."""
    factors = np.ones(V.shape[1], V.dtype)
    for j, column in enumerate(V.T):
        size = np.abs(column)
        leader = np.argmax(size >= (1 - _TIE) * size.max())
        if size[leader]:
            factors[j] = column[leader].conj() / size[leader]
    return factors
