"""The rows of a table that have a gap among their numbers."""

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.convert import numbers_of
from dyads._data.table import Table
from dyads._matrices.protocol import Adjustment, is_placed


def gaps_in(table: Table) -> tuple[Array, Array]:
    """Which rows hold a NaN, and how many each column holds. An infinity is refused.

    An operator's cells cannot be seen. In rows outside memory, the pass that meets a gap fails.
    """
    (m, n), values, labels = table.shape, table.values, table.labels
    rows, counts = np.zeros(m, bool), np.zeros(n, int)
    if not m * n or is_placed(values) or (storage := numbers_of(table)).traits.opaque:
        return rows, counts
    with np.errstate(all="ignore"):
        if np.isfinite(storage.moments(Adjustment())[1]).all():
            return rows, counts
    if sp.issparse(values):
        cells = values.tocoo()
        odd = ~np.isfinite(cells.data)
        i, j, found = cells.row[odd], cells.col[odd], cells.data[odd]
    else:
        i, j = np.nonzero(~np.isfinite(values))
        found = values[i, j]
    for p in np.flatnonzero(np.isinf(found))[:1]:
        raise InputError(
            f"The cell at {labels.row(i[p])}, {labels.column(j[p])} is {found[p]}. "
            "Replace it, or drop its row or column."
        )
    rows[i] = True
    return rows, np.bincount(j, minlength=n)
