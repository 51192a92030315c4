"""How large each series' next shock is likely to be, beside its past ones."""

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._factors.columns import average, lagged, slope

_HALF_LIFE = 6, 60  # in values: the least and the most
_LONG = 100  # with fewer values, a test has too little power to find a change
_MOST_SQUARE = 9  # of one error, in recent variances
_LEAST_CHANGE = -3  # in the log of the variance


def next_variance(Z: Array, levels: Array, periods: Array) -> Array:
    """That of each series' own one-step errors of late, over that of all its dates.

    For a long series the ratio is shrunk, and is 1 within two standard errors, so that chance
    seldom changes it. A short one takes it as it is. Its shocks may also be shares of its `levels`,
    where these are given, and that model is averaged in by its likelihood.
    """
    before = lagged(Z, periods)
    errors = Z - slope(Z, before) * before
    squares = (errors - average(errors)) ** 2
    seen = ~np.isnan(squares)
    counts = seen.sum(axis=0)
    half_life = np.clip(counts / 8, *_HALF_LIFE)
    weights = seen * 0.5 ** ((counts - np.cumsum(seen, axis=0)) / half_life)

    def recent(x: Array) -> Array:
        capped = np.minimum(x, _MOST_SQUARE * average(x, weights))
        return average(capped, weights) / average(squares)

    with np.errstate(all="ignore"):
        change = np.log(plain := recent(squares))
        chance = np.sqrt(2 * ((weights**2).sum(axis=0) / weights.sum(axis=0) ** 2 - 1 / counts))
        tested = np.maximum(1 - (2 * chance / change) ** 2, 0) * change
        sizes = np.where(seen, _beside_the_last(levels, periods) ** 2, np.nan)
        # The gain in log likelihood, with the Jacobian, as in Box and Cox (1964).
        gain = -counts / 2 * np.log(average(squares / sizes) / average(squares))
        odds = gain - counts / 2 * average(np.log(sizes))
        more = np.fmax(scipy.special.expit(odds) * (recent(squares / sizes) - plain), 0)
        change = np.where(counts < _LONG, np.log(plain + more), tested)
        return np.nan_to_num(np.exp(np.maximum(change, _LEAST_CHANGE)), nan=1)


def _beside_the_last(levels: Array, periods: Array) -> Array:
    """The level before each date over the latest, for the series that are always positive."""
    latest = len(levels) - 1 - np.argmin(np.isnan(levels[::-1]), axis=0)
    last = np.take_along_axis(levels, latest[None], axis=0)
    return np.where(np.fmin.reduce(levels) > 0, lagged(levels, periods) / last, np.nan)
