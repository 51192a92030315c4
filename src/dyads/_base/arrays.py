"""The array type used throughout, and reading a result's arrays wherever they are."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CELLS_AT_ONCE = 1 << 23


def on_host(array: Any) -> Array:
    """A NumPy array, from one that may be on a disk, a cluster or a device."""
    for fetch in ("cpu", "get"):  # torch's name for it, and CuPy's
        if hasattr(array, fetch):
            return np.asarray(getattr(array, fetch)())
    return np.asarray(array)


def row_ranges(shape: tuple[int, ...]) -> list[slice]:
    """Runs of rows that fit in memory. An array with no rows gets one empty run."""
    height = max(_CELLS_AT_ONCE // max(math.prod(shape[1:]), 1), 1)
    return [slice(top, top + height) for top in range(0, max(shape[0], 1), height)]
