"""The fields of a result that change when it takes in new dates."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._data.series import Series
from dyads._factors.grid import Grid
from dyads._factors.model import PanelModel


def seen_through(model: PanelModel, panel: Series, grid: Grid) -> tuple[dict[str, Any], Array]:
    """The fields that depend on the dates, and each used series' mean squared residual."""
    Z = model.standardised(model.preparation.stationary(grid))
    factors, loglik = model.factors(Z)
    Z -= model.offset
    left, dtype = np.nansum((Z - model.common(factors)) ** 2, axis=0), panel.values.dtype
    with np.errstate(invalid="ignore"):  # a series that is not used, or empty, has none
        r2 = (1 - left / np.nansum(Z * Z, axis=0)).astype(dtype)
    fields = {"factors": factors[grid.places].astype(dtype), "r2": r2, "loglik": loglik}
    squares = left / np.maximum((~np.isnan(Z)).sum(axis=0), 1)
    return fields | {"observed": panel.values}, squares[model.used]
