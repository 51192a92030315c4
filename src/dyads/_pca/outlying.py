"""Which rows are unlike the others, and whether a few of them decide a component.

The limits are those of the outlier map of Hubert, Rousseeuw and Vanden Branden (2005), with the
distributions of T² for samples of any size (Tracy, Young and Mason, 1992).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._results.sampling import sampled

LEVEL = 0.99  # the share of normal rows that is within each limit
_NORMAL_QUARTILE = 0.6744897501960817
_FAR = 6  # robust standard deviations


class Limits(NamedTuple):
    t_squared: float
    residual: float


def centre_and_spread(values: Array) -> tuple[Array, Array]:
    """Of each column: the median, and the median deviation on the scale of a normal's."""
    centre = np.median(values, axis=0)
    return centre, np.median(np.abs(values - centre), axis=0) / _NORMAL_QUARTILE


def limits_of(fit: Mapping[str, Any], robust: bool) -> Limits:
    """From the fields of a result. Only the rows that shaped it count."""
    residual, step = sampled(fit["residual"])
    used = np.isfinite(residual)
    if (weights := fit["weights"]) is not None:
        used &= sampled(weights)[0] > 0
    if not used.any():
        return Limits(math.inf, math.inf)
    roots = np.cbrt(residual[used].astype(float))  # nearly normal (Wilson and Hilferty, 1931)
    centre, spread = centre_and_spread(roots)
    with np.errstate(over="ignore"):
        limit = (centre + scipy.special.ndtri(LEVEL) * (spread or roots.std())) ** 3
        limit = max(float(limit), _rounding(fit))
    return Limits(_t_squared_limit(step * int(used.sum()), fit["rank"], robust), limit)


def _rounding(fit: Mapping[str, Any]) -> float:
    """A residual up to this size says nothing about its row."""
    mean, spread, scale = (sampled(fit[x], math.inf)[0] for x in ("mean", "spread", "scale"))
    share = max((100 * float(np.finfo(mean.dtype).eps)) ** 2, 1e-13)
    steps, scale = np.spacing(np.abs(mean)) * (spread > 0), scale.astype(float)
    return float(np.nansum(share * (spread / scale) ** 2 + (steps / scale) ** 2))


def _t_squared_limit(m: int, k: int, robust: bool) -> float:
    if not 0 < k < m - 1:
        return math.inf
    if not robust:
        return float((m - 1) ** 2 / m * scipy.special.betaincinv(k / 2, (m - k - 1) / 2, LEVEL))
    # A row that was left out is judged as a new one, against variances that trimming has lowered.
    trimmed = scipy.special.chdtr(k + 2, scipy.special.chdtri(k, 1 - LEVEL)) / LEVEL
    return float(new_t_squared_limit(m, k) / trimmed)


def new_t_squared_limit(m: int, k: int) -> float:
    """For a row that is not among the m of the fit."""
    if not 0 < k < m:
        return math.inf
    return float(k * (m * m - 1) / (m * (m - k)) * scipy.special.fdtri(k, m - k, LEVEL))


def if_taken_in(residual: Array, t_squared: Array, m: int, k: int) -> Array:
    """Taking a row into the fit would lower its residual by its leverage, as in a regression."""
    return np.asarray(residual / (1 + (1 + np.maximum(t_squared, k)) / m) ** 2)


def few_of(rows: int) -> int:
    """The most rows that count as a few."""
    return min(rows // 5, max(20, rows // 100), 250)


def deciding(extreme: Array, shares: Array, sample: Array) -> tuple[Array, Array]:
    """Which of these rows decide a component, and the share of each that its far rows hold.

    `extreme` holds their scores, `shares` their shares of the variances, and `sample` the scores of
    the rows at large. Rows far from all the others decide a component if they hold over half of it.
    """
    centre, spread = centre_and_spread(sample)
    far = np.abs(extreme - centre) > _FAR * spread
    held = np.sum(shares * far, axis=0)
    return far[:, held > 0.5].any(axis=1), held
