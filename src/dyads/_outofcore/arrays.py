"""Telling where an array lies, and reading it from there."""

import math
import mmap
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dyads._base.arrays import Array
from dyads._base.memory import budget

HUGE_PAGE = 2 << 20  # touching one byte of a map can bring in this much
CELLS_AT_ONCE = 1 << 23
_LIBRARIES = {
    "cupy": "cupy",
    "cupyx": "cupy",
    "dask": "dask",
    "dask_expr": "dask",
    "torch": "torch",
}


def on_host(array: Any) -> Array:
    """A NumPy array, from one that may be on a disk, a cluster or a device."""
    if library_of(array) == "torch":  # NumPy lacks its short floats, and its lazy conjugates
        short = array.is_floating_point() and array.element_size() < 4
        array = (array.float() if short else array).detach().resolve_conj()
    for fetch in ("cpu", "get"):  # torch's name for it, and CuPy's
        if hasattr(array, fetch):
            return np.asarray(getattr(array, fetch)())
    return np.asarray(array)


def row_ranges(shape: tuple[int, ...]) -> list[slice]:
    """Runs of rows that fit in memory. An array with no rows gets one empty run."""
    height = max(int(min(CELLS_AT_ONCE, budget() / 256)) // max(math.prod(shape[1:]), 1), 1)
    return [slice(top, top + height) for top in range(0, max(shape[0], 1), height)]


def read_rows(array: Any, rows: slice) -> Array:
    """Some rows in memory. A memory map does not keep their pages."""
    if map_of(array) is None:
        return on_host(array[rows])
    block = np.array(array[rows])
    advise(array[rows], "MADV_DONTNEED", HUGE_PAGE, HUGE_PAGE)
    return block


def map_of(values: Any) -> mmap.mmap | None:
    """The shared memory map behind an array. Dropping a private one's pages would undo changes."""
    while isinstance(values, np.ndarray):
        if isinstance(values, np.memmap) and isinstance(values.base, mmap.mmap):
            return None if values.mode == "c" else values.base
        values = values.base
    return None


def advise(part: Array, advice: str, before: int = 0, after: int = 0) -> Array:
    """Advise the system on a view of a map and so many bytes around it, and return the bytes."""
    whole = map_of(part)
    assert whole is not None
    raw = np.frombuffer(whole, np.uint8)
    low, high = (end - raw.ctypes.data for end in byte_bounds(part))
    low = max(low - before, 0) // mmap.PAGESIZE * mmap.PAGESIZE
    if hasattr(mmap, advice) and part.size:
        whole.madvise(getattr(mmap, advice), low, high + after - low)
    return raw[low : high + after]


def _packages(value: Any) -> tuple[str, ...]:
    return _packages_of(type(value).__mro__)


@lru_cache(maxsize=256)
def _packages_of(bases: tuple[type, ...]) -> tuple[str, ...]:
    return tuple(base.__module__.partition(".")[0] for base in bases)


def library_of(value: Any) -> str | None:
    """One of "cupy", "dask" and "torch", for their arrays. None of them is imported."""
    if type(value) is np.ndarray:
        return None
    return next((_LIBRARIES[name] for name in _packages(value) if name in _LIBRARIES), None)


def is_stored(value: Any) -> bool:
    """Whether this is an HDF5 or Zarr array or group, or AnnData's view of one."""
    if type(value) is np.ndarray:
        return False
    packages = _packages(value)
    return (
        "h5py" in packages
        or "zarr" in packages
        or ("anndata" in packages and hasattr(value, "group"))
    )
