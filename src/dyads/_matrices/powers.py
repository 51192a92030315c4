"""Rescaling by powers of two, which keeps squares in range and changes no digit."""

import math
from functools import singledispatch
from typing import Any

import numpy as np

from dyads._base.arrays import Array

# A sum of squares outside 2**-400 to 2**400 may have lost terms to overflow or underflow. Scaling
# the numbers by 2**600 one way or the other brings any such sum safely back (Blue, 1978).
_TRUSTED_SQUARES = 2.0**400
_RESCUE = 600


def power_below(sizes: Any) -> Any:
    """The largest power of two that is at most each size. It is always finite and positive."""
    return np.ldexp(0.5, np.frexp(sizes)[1])


def powers_above(X: Array, most: int = 1023) -> Array:
    """For each column, the least power of two above its entries, from 2**-1000 to ``2**most``."""
    exponents = np.frexp(np.abs(X).max(axis=0))[1]
    return np.asarray(np.ldexp(1.0, np.minimum(np.maximum(exponents, -1000), most)))


def rescue_exponents(squares: Any) -> Array:
    """The power of two by which to divide numbers whose squares sum to this, and sum again."""
    small = squares < 1 / _TRUSTED_SQUARES
    return np.where(small, -_RESCUE, np.where(squares < _TRUSTED_SQUARES, 0, _RESCUE))


def moderating_exponent(size: float, exponent: int, dtype: np.dtype[Any]) -> int:
    """That of ``size * 2**exponent`` if its fourth power could leave the range, and otherwise 0."""
    exponent += math.frexp(size)[1]
    safe = 30 if np.finfo(dtype).bits == 32 else 100
    return 0 if size == 0 or abs(exponent) <= safe else exponent


def halves(exponent: int) -> tuple[float, float]:
    """Two factors of ``2**exponent``, which are in range even where their product is not."""
    return math.ldexp(1, exponent // 2), math.ldexp(1, exponent - exponent // 2)


@singledispatch
def times_power(values: Any, exponent: int) -> Any:
    """``values * 2**exponent``, which may overflow or underflow in silence."""
    values = np.asarray(values)
    if not exponent:
        return values
    if np.iscomplexobj(values):
        return times_power(values.real, exponent) + 1j * times_power(values.imag, exponent)
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(values, exponent)
