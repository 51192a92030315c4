"""The rows of a table that have a gap among their numbers."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.convert import numbers_of, real_numbers_of
from dyads._data.table import Table, with_rows
from dyads._matrices.protocol import Adjustment, Storage, is_placed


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


def on_complete_rows(table: Table, function: Callable[[Storage], Array], width: int) -> Array:
    """The `width` columns that a regression gives for the rows without gaps, and NaN for others."""
    broken = gaps_in(table)[0]
    if len(broken) and not broken.any():
        return function(real_numbers_of(table, "Regression", "call lstsq"))
    values = np.full((len(broken), width), np.nan)
    if not broken.all():
        values[~broken] = on_complete_rows(
            with_rows(table, np.flatnonzero(~broken)), function, width
        )
    return values
