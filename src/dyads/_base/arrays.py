"""The array type used throughout, and reading a result's arrays wherever they are."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CELLS_AT_ONCE = 1 << 23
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
    height = max(_CELLS_AT_ONCE // max(math.prod(shape[1:]), 1), 1)
    return [slice(top, top + height) for top in range(0, max(shape[0], 1), height)]


def _packages(value: Any) -> list[str]:
    return [kind.__module__.partition(".")[0] for kind in type(value).__mro__]


def library_of(value: Any) -> str | None:
    """One of "cupy", "dask" and "torch", for their arrays. None of them is imported."""
    return next((_LIBRARIES[name] for name in _packages(value) if name in _LIBRARIES), None)


def is_stored(value: Any) -> bool:
    """Whether this is an HDF5 or Zarr array or group, or AnnData's view of one."""
    packages = _packages(value)
    return (
        "h5py" in packages
        or "zarr" in packages
        or ("anndata" in packages and hasattr(value, "group"))
    )
