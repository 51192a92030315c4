"""Checks of scalar arguments and row weights."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._outofcore.tall import Tall, first_flagged


def whole_number(name: str, value: object, least: int = 1) -> int:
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
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    return value


def tolerance(tol: object, dtype: np.dtype[Any]) -> float:
    if tol is None:
        return 1e-5 if np.finfo(dtype).bits == 32 else 1e-8
    return fraction("tol", tol)


def penalty(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def require_same_order(name: str, values: Any, rows: int, labels: Labels) -> None:
    """Rows are paired by position, which is wrong if pandas indexes list them in two orders."""
    if labels.library == "pandas" and hasattr(values, "reindex"):
        own = labels.row_names if labels.index_names else tuple(range(rows))
        if tuple(values.index) != own and set(values.index) == set(own or ()):
            raise InputError(
                f"The index of {name} is in another order than the frame's. Pass "
                f"{name}.loc[frame.index], or {name}.to_numpy() to pair them by position."
            )


def row_weights(weights: Any, rows: int, labels: Labels) -> Array:
    """Weights rescaled to average 1 over the rows where they are positive."""
    try:
        if np.iscomplexobj(weights):
            raise TypeError
        values: Any = (weights if isinstance(weights, Tall) else np.asanyarray(weights)).astype(
            float
        )
        values = values.filled(np.nan) if np.ma.isMaskedArray(values) else values
    except (TypeError, ValueError):
        raise InputError(
            "weights must be real numbers, one for each row. To use a column of the frame, pass "
            "that column and drop it from the data."
        ) from None
    if values.shape != (rows,):
        raise InputError(f"weights has shape {values.shape}, but the data has {rows:,} rows.")
    require_same_order("weights", weights, rows, labels)
    if bad := first_flagged(~np.isfinite(values) | (values < 0), values):
        raise InputError(
            f"The weight of {labels.row(bad[0])} is {bad[2]}. "
            "Weights must be finite and not negative."
        )
    if not values.any():
        raise InputError("Every weight is zero. Give some rows a positive weight.")
    values /= values.max()
    return values * (np.count_nonzero(values) / values.sum())
