"""Logs and differences that make a series stationary, and the way back to its own units."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.names import Lookup
from dyads._factors.columns import lagged

# In the order of FRED-MD's codes 1 to 7 (McCracken and Ng, 2016).
NAMES = ("level", "diff", "diff2", "log", "log_diff", "log_diff2", "growth_diff")
ORDERS = dict(zip(NAMES, (0, 1, 2, 0, 1, 2, 2), strict=True))
LOGS = NAMES[3:6]
RELATIVE = NAMES[3:]  # their errors are shares of the level
DIFFERENCED = {"level": "diff", "log": "log_diff"}
_SPELLINGS = (
    {name.replace("_", ""): name for name in NAMES}
    | {
        "auto": "auto",
        "none": "level",
        "seconddiff": "diff2",
        "secondlogdiff": "log_diff2",
        "diffofthegrowthrate": "growth_diff",
    }
    | {str(code): name for code, name in enumerate(NAMES, 1)}
)


def transform_names(transform: Any, labels: Labels, defaults: list[Any]) -> tuple[str, ...]:
    """One name for each series, from one for all, a sequence, or a mapping from some series."""
    values, count = list(defaults), len(defaults)
    lookup = Lookup(labels.column_names or range(count))
    if isinstance(transform, Mapping) or hasattr(transform, "reindex"):
        for series, value in transform.items():
            values[lookup.position_or_index(series)] = value
    elif isinstance(transform, Iterable) and not isinstance(transform, str):
        if len(values := list(transform)) != count:
            raise InputError(f"transform has {len(values):,} entries, for {count:,} series.")
    elif transform is not None:
        return (_name(transform, "the series"),) * count
    return tuple(_name(value, labels.column(j)) for j, value in enumerate(values))


def _name(value: Any, whose: str) -> str:
    text = f"{value:g}" if isinstance(value, Real) and not isinstance(value, bool) else str(value)
    key = re.sub(r"(?<=\w)[-_ ]", "", text.lower()).replace("difference", "diff")
    if key not in _SPELLINGS:
        raise InputError(
            f"The transform of {whose} is {text!r}. Use auto, one of {', '.join(NAMES)}, or their "
            "codes 1 to 7."
        )
    return _SPELLINGS[key]


def outside_domain(X: Array, names: tuple[str, ...]) -> Array:
    """The cells that have no log, or that a growth rate would divide by although they are zero."""
    bad = np.isin(names, LOGS) & (X <= 0)
    bad[:-1] |= np.isin(names, "growth_diff") & (X[:-1] == 0)
    return bad


def transformed(X: Array, names: tuple[str, ...], strides: Array) -> Array:
    """Differences span each series' stride, and start with gaps. The answer may be X itself."""
    if set(names) == {"level"}:
        return X
    Y = X.copy()
    for name in set(names) - {"level"}:
        chosen = np.isin(names, name)
        part, order = X[:, chosen], ORDERS[name]
        if name == "growth_diff":
            part, order = part / lagged(part, strides[chosen]) - 1, 1
        part = np.log(part) if name in LOGS else part
        for _ in range(order):
            part = part - lagged(part, strides[chosen])
        Y[:, chosen] = part
    return Y


def rounding(X: Array, names: tuple[str, ...], eps: float) -> Array:
    """The spread that rounding the cells alone can give each transformed series."""
    sizes, logs = np.fmax.reduce(np.abs(X)), np.isin(names, LOGS)
    sizes[np.isin(names, RELATIVE)] = 1
    sizes[logs] += np.fmax.reduce(np.abs(np.log(X[:, logs])))
    return eps * sizes * 2.0 ** np.array([ORDERS[name] for name in names])


def restored(X: Array, Y: Array, names: tuple[str, ...], strides: Array) -> Array:
    """X with its gaps filled from Y, which is its transform with the gaps filled.

    Dates that no difference links to a value, as between quarters, are interpolated.
    """
    gaps, dates = np.isnan(X), np.arange(len(X))
    filled = np.where(gaps, Y, X)
    for j in np.flatnonzero(gaps.any(axis=0) & ~np.isin(names, "level") & ~np.isnan(Y[0])):
        path, stride = np.full(len(X), np.nan), strides[j]
        for own in (slice(phase, None, stride) for phase in range(stride)):
            if np.count_nonzero(~gaps[own, j]) >= ORDERS[names[j]]:
                with np.errstate(all="ignore"):
                    path[own] = _restored_series(X[own, j], Y[own, j], names[j])
        if (unlinked := np.isnan(path)).any() and not unlinked.all():
            path[unlinked] = np.interp(dates[unlinked], dates[~unlinked], path[~unlinked])
        filled[gaps[:, j], j] = path[gaps[:, j]]
    return filled


def _restored_series(x: Array, y: Array, name: str) -> Array:
    if name in LOGS:
        return np.exp(_integrated(np.log(x), y, ORDERS[name]))
    if name != "growth_diff":
        return _integrated(x, y, ORDERS[name])
    ratios = _integrated(np.r_[np.nan, x[1:] / x[:-1]], y, 1)
    sizes = np.exp(_integrated(np.log(np.abs(x)), np.log(np.maximum(np.abs(ratios), 1e-300)), 1))
    signs, seen = np.cumprod(np.where(ratios < 0, -1, 1)), ~np.isnan(x)
    anchors = np.maximum.accumulate(np.where(seen, np.arange(len(x)), np.argmax(seen)))
    return sizes * signs * (np.sign(x) * signs)[anchors]


def _integrated(x: Array, changes: Array, order: int) -> Array:
    """The path through the known cells of x whose differences are nearest to `changes`.

    That is any path with those differences, plus the smoothest curve through what it misses by.
    """
    path, known = changes, np.flatnonzero(~np.isnan(x))
    if not order:
        return path
    for _ in range(order):
        path = np.cumsum(path)
    misses = x[known] - path[known]
    if order == 1:
        return path + np.interp(np.arange(len(x)), known, misses)
    return path + _discrete_spline(len(x), known, misses)


def _discrete_spline(length: int, knots: Array, values: Array) -> Array:
    """The least squared second differences. They run straight between the knots, and end at 0."""
    h, bends = np.diff(knots), np.zeros(len(knots))
    if len(knots) > 2:
        beside, own = (h - 1 / h) / 6, (2 * h + 1 / h) / 6
        bands = np.array([beside[:-1], own[:-1] + own[1:], beside[1:]])
        bends[1:-1] = scipy.linalg.solve_banded((1, 1), bands, np.diff(np.diff(values) / h))
    dates = np.arange(knots[0], knots[-1] + 1)
    i = np.minimum(np.searchsorted(knots, dates, "right") - 1, len(h) - 1)
    b = (dates - knots[i]) / h[i]
    a = 1 - b
    curve = a * values[i] + b * values[i + 1]
    curve += h[i] ** 2 / 6 * ((a**3 - a) * bends[i] + (b**3 - b) * bends[i + 1])
    before = curve[0] + (curve[1] - curve[0]) * np.arange(-knots[0], 0)
    return np.r_[
        before, curve, curve[-1] + (curve[-1] - curve[-2]) * np.arange(1, length - knots[-1])
    ]


def trending(Y: Array) -> Array:
    """Which series a straight line mostly explains, or wander as a random walk does.

    The second test is that of Sargan and Bhargava (1983): the number of dates times the mean
    squared change over the variance stays small for a walk, and grows with the dates for a
    stationary series.
    """
    seen, t = ~np.isnan(Y), np.arange(len(Y), dtype=float)
    (counts, times, moments), pairs = np.vander(t, 3, True).T @ seen, seen[1:] & seen[:-1]
    with np.errstate(all="ignore"):
        Y = np.where(seen, Y, 0)
        Y /= np.abs(Y).max(axis=0)
        np.subtract(Y, Y.sum(axis=0) / counts, out=Y, where=seen)
        squares, changes = np.einsum("tn,tn->n", Y, Y), np.diff(Y, axis=0)
        changes *= pairs
        change = np.einsum("tn,tn->n", changes, changes) / pairs.sum(axis=0) * counts / squares
        straight = (t @ Y) ** 2 / ((moments - times**2 / counts) * squares)
    return (counts >= 12) & ((straight > 0.7) | ((change < 0.25) & (counts * change < 18)))
