"""Passes over a long array of a few columns, for which BLAS and NumPy's temporaries are slow."""

from typing import Any

from dyads._base.arrays import Array
from dyads._kernels.jit import kernel

_RUN = 1024  # rows that stay in the first-level cache while the columns are added


@kernel
def rests(columns: Array, totals: Array, share: float, rows: Any, left: Array) -> int:
    """`left` gets the totals less the rows' squared lengths. Counts those under `share` of them."""
    count = 0
    for top in range(rows[0], rows[1], _RUN):
        stop = min(top + _RUN, rows[1])
        own, whole = left[top:stop], totals[top:stop]
        for i in range(len(own)):
            own[i] = 0.0
        for j in range(len(columns)):
            column = columns[j, top:stop]
            for i in range(len(own)):
                own[i] += column[i] * column[i]
        for i in range(len(own)):
            own[i] = max(whole[i] - own[i], 0.0)
            count += own[i] < share * whole[i]
    return count
