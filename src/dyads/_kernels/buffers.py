"""Arrays in the form that kernels expect."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from dyads._base.arrays import Array

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty, shape, np.float64)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def frozen(array: Array | None, dtype: DTypeLike | None = None) -> Array:
    """A contiguous read-only view, so that one compiled variant serves every caller.

    None becomes an empty array, which kernels take as "not given".
    """
    view = np.ascontiguousarray(np.empty(0) if array is None else array, dtype).view()
    view.flags.writeable = False
    return view.view(np.uint8) if view.dtype == bool else view


def padded(vector: Array | None, size: int, default: float) -> Array:
    """The vector, or `default`, then zeros that cancel whatever a loop reads past its end."""
    result = np.empty(size + 16)
    result[:size], result[size:] = default if vector is None else vector, 0
    return result
