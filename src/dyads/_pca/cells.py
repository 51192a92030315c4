"""Whether the cells of an AnnData object are those of a fit, or are to be projected."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError

_SAME = 1e-3  # of the largest score


def cell_scores(
    data: Any, names: Sequence[Any] | None, scores: Array, transform: Callable[[Any], Array]
) -> Array:
    """`names` and `scores` are those of the fitted rows. Rows that are only numbered may be any."""
    cells = tuple(data.obs_names)
    if names == cells and not all(str(name).isdecimal() for name in cells):
        return scores
    if names is not None or len(scores) != len(cells):
        return transform(data)
    for matrix in (data.X, *data.layers.values()):
        if matrix is not None:
            moved = np.abs(transform(matrix) - scores)
            if np.nanmax(moved) <= _SAME * np.nanmax(np.abs(scores)):
                return scores
    raise InputError(
        "The fit has as many rows, but no names, and is neither of X nor of a layer, so it is not "
        "clear whether these are its cells. If they are, store the fitted matrix as a layer. If "
        'not, project them: obsm["X_pca"] = fit.transform(adata).'
    )
