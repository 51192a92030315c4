"""Simple statistics of all the series at once. NaN is a gap, and a series may be empty."""

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array

_FEW, _FEW_SHARE, _SHARE = 4, 0.05, 0.01


def lagged(X: Array, strides: Array | int) -> Array:
    """Each series as it was that many dates before."""
    earlier, strides = np.full(X.shape, np.nan), np.broadcast_to(strides, X.shape[1])
    for stride in np.unique(strides[strides < len(X)]).tolist():
        chosen = slice(None) if (strides == stride).all() else strides == stride
        earlier[stride:, chosen] = X[:-stride, chosen]
    return earlier


def average(X: Array, weights: Array | float = 1.0) -> Array:
    seen = ~np.isnan(X)
    with np.errstate(invalid="ignore"):
        return (np.where(seen, X, 0) * weights).sum(axis=0) / (seen * weights).sum(axis=0)


def unit_sized(X: Array) -> Array:
    """Each series over its largest size, so that squares neither overflow nor vanish."""
    sizes = np.fmax.reduce(np.abs(X), initial=0)
    return X / np.where(sizes > 0, sizes, 1)


def slope(Y: Array, X: Array) -> Array:
    """Of each series of Y on that of X, with an intercept. It is zero where X does not vary."""
    X, Y = X + 0 * Y, Y + 0 * X
    X, Y = X - average(X), Y - average(Y)
    variance = average(X * X)
    return np.divide(average(X * Y), variance, out=np.zeros(X.shape[1]), where=variance > 0)


def by_phase(X: Array, phases: Array) -> tuple[Array, Array]:
    """The sums and the counts over the dates of each phase."""
    dates, seen = np.arange(len(X)), ~np.isnan(X)
    members = sp.csr_array((np.ones(len(X)), (phases, dates)))
    return members @ np.where(seen, X, 0), members @ seen.astype(float)


def less_means(X: Array, phases: Array) -> Array:
    sums, counts = by_phase(X, phases)
    return X - (sums / np.maximum(counts, 1))[phases]


def _quartiles(X: Array) -> Array:
    ordered, last = np.sort(X, axis=0), np.maximum((~np.isnan(X)).sum(axis=0) - 1, 0)
    places = np.outer([0.25, 0.5, 0.75], last)
    low, high = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


def usual_range(X: Array, far: float) -> Array:
    """Each series' median and interquartile range, for telling values `far` ranges out.

    The range is infinite where more than a few are, as with pegged prices and daily yields.
    """
    (low, median, high), counts = _quartiles(X), (~np.isnan(X)).sum(axis=0)
    flagged = (np.abs(X - median) > far * (high - low)).sum(axis=0)
    few = np.maximum(_SHARE * counts, np.minimum(_FEW, _FEW_SHARE * counts))
    return np.array([median, np.where((high > low) & (flagged <= few), high - low, np.inf)])
