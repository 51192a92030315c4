"""Checks of scalar arguments."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from dyads._base.errors import InputError

_REAL = float, Real  # the first is far quicker to test


def whole_number(name: str, value: object, least: int = 1) -> int:
    if type(value) is int and value >= least:  # abstract classes are slow to test
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def term_count(name: str, value: object, shape: tuple[int, int]) -> int:
    """A number of dyads that a matrix of this shape can have."""
    count, (m, n) = whole_number(name, value), shape
    if count > min(m, n):
        raise InputError(
            f"{name}={count} is more than a {m:,} x {n:,} matrix has. Ask for {min(m, n)} or fewer."
        )
    return count


def fraction(name: str, value: Any, *, zero: bool = False, one: bool = False) -> float:
    """A number between 0 and 1; the flags say which ends are allowed."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and (0 < value < 1 or (zero and value == 0) or (one and value == 1))):
        low, high = "at least" if zero else "above", "at most" if one else "below"
        raise InputError(f"{name} must be a number {low} 0 and {high} 1, not {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    return value


def tolerance(tol: object, dtype: np.dtype[Any]) -> float:
    if tol is None:
        return 1e-5 if dtype.char in "fF" else 1e-8
    return fraction("tol", tol)


def penalty(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def seconds(name: str, value: Any) -> float:
    """A time limit. None is infinite."""
    value = np.inf if value is None else value
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise InputError(f"{name} must be at least 0 seconds, or None for no limit, not {value!r}.")
    return float(value)
