"""The one rule that fixes the sign of a singular vector or a component."""

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import batched

# Entries within this share of the largest count as tied with it. Rounding decides among exact
# ties, such as the two loadings of two standardised columns, so position must decide instead.
_TIE = 1e-3
_CELLS_AT_ONCE = 1 << 16


def sign_factors(V: Array) -> Array:
    """Unit factors that make the first of each column's largest entries real and positive."""
    step = max(_CELLS_AT_ONCE // max(len(V), 1), 16 if V.flags.c_contiguous else 1)
    if V.shape[1] > step:
        return np.concatenate([sign_factors(V[:, part]) for part in batched(V.shape[1], step)])
    sizes = np.abs(V.T, order="C")
    tied = sizes >= (1 - _TIE) * sizes.max(axis=1, keepdims=True)
    leaders = V[tied.argmax(axis=1), np.arange(len(sizes))]
    return np.asarray(np.sign(leaders.conj()) + (leaders == 0))
