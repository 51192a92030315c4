"""Reading a little of an array with a row for each row, wherever it lies."""

import math
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.threads import batched
from dyads._outofcore.arrays import library_of, map_of, read_rows, row_ranges
from dyads._results.charts import largest

_SAMPLED_ROWS, _ROWS_AT_ONCE = 100_000, 2048


def is_held(array: Any) -> bool:
    """Whether this is a NumPy array in memory."""
    return library_of(array) is None and map_of(array) is None


def is_lazy(array: Any) -> bool:
    """Whether reading it takes a pass over the data."""
    return library_of(array) == "dask"


def sampled(array: Any, most: float = _SAMPLED_ROWS) -> tuple[Array, int]:
    """One row in so many, in memory; and that step."""
    step = max(math.ceil(len(array) / most), 1)
    runs = (slice(-(-run.start // step) * step, run.stop, step) for run in row_ranges(array.shape))
    return np.concatenate([read_rows(array, run) for run in runs]), step


def rows_at(array: Any, places: Array) -> Array:
    """A few rows. Taken all at once from a memory map, each would keep a huge page in memory."""
    if is_held(array):
        return np.asarray(array[places])
    return np.concatenate([read_rows(array, slice(i, i + 1)) for i in places.tolist()])


def above(vector: Any, limit: float) -> Any:
    """``vector > limit``, without keeping the pages of a memory map."""
    if map_of(vector) is None:
        return vector > limit
    return np.concatenate([read_rows(vector, run) > limit for run in row_ranges(vector.shape)])


def largest_rows(vector: Any, count: int) -> Array:
    """The places of the largest few values, largest first."""
    places, values = np.zeros(0, np.intp), np.zeros(0)
    for run in batched(len(vector), _ROWS_AT_ONCE):
        part = read_rows(vector, run)
        chosen = np.flatnonzero(part > (values[-1] if len(values) == count else -np.inf))
        places, values = np.r_[places, run.start + chosen], np.r_[values, part[chosen]]
        best = largest(values, count)
        places, values = places[best], values[best]
    return places
