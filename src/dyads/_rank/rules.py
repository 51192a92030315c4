"""Four rules that read the number of factors from the eigenvalues.

They are those of Bai and Ng (2002), Ahn and Horenstein (2013), Onatski (2010), and Gavish and
Donoho (2014).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array

ONATSKI_TAIL = 5

_ENDS = np.linspace(0, np.pi, 501)[1:]  # of the steps of an integral over an angle
_COSINES = np.cos(_ENDS - _ENDS[0] / 2)
_SQUARED_SINES = 1 - _COSINES**2


@dataclass(frozen=True)
class Spectrum:
    """The leading eigenvalues of a table's Gram matrix, as shares of their total."""

    shares: Array
    short: float  # the sides of the table, less what centring and constant columns take
    long: float
    whole: bool  # no eigenvalue is left out

    @property
    def remainders(self) -> Array:
        """What 0, 1, 2, ... components leave. Summing from the end keeps the small ones exact."""
        beyond = 0 if self.whole else max(1 - self.shares.sum(), 1e-15)
        return np.cumsum(self.shares[::-1])[::-1] + beyond


def bai_ng(spectrum: Spectrum, limit: int) -> int:
    """ICp2: the log of the remainder, plus a price for each factor."""
    price = (1 / spectrum.short + 1 / spectrum.long) * math.log(spectrum.short)
    return int(np.argmin(np.log(spectrum.remainders[: limit + 1]) + price * np.arange(limit + 1)))


def eigenvalue_ratio(spectrum: Spectrum, limit: int) -> int:
    """Ahn and Horenstein's largest ratio. Their mock eigenvalue in front lets it answer zero."""
    values = np.r_[1 / math.log(max(spectrum.short, 2)), spectrum.shares[: limit + 1]]
    return int(np.argmax(values[:-1] / values[1:]))


def onatski(spectrum: Spectrum, limit: int) -> int:
    """The last drop too steep for the edge of the noise, where the values fall like j^(2/3)."""
    values, k, tried = spectrum.shares, limit, set()
    while k not in tried:
        tried.add(k)
        x = np.arange(k, k + ONATSKI_TAIL) ** (2 / 3)
        x -= x.sum() / ONATSKI_TAIL
        slope = x @ values[k : k + ONATSKI_TAIL] / (x @ x)
        wide = values[:limit] - values[1 : limit + 1] > 2 * abs(slope) + 1e-12 * values[0]
        k = int(np.flatnonzero(wide).max(initial=-1)) + 1
    return k


def gavish_donoho(spectrum: Spectrum, limit: int) -> int:
    """The values above the best hard threshold for white noise.

    The noise is measured by the median eigenvalue, or by the remainder where that is not known.
    """
    short, long, b = spectrum.short, spectrum.long, spectrum.short / spectrum.long
    threshold = 2 * (b + 1) + 8 * b / (b + 1 + math.sqrt(b * b + 14 * b + 1))
    if spectrum.whole:
        middle = spectrum.shares[(len(spectrum.shares) - 1) // 2 : len(spectrum.shares) // 2 + 1]
        noise = np.sqrt(middle).mean() ** 2 / marchenko_pastur(b, 0.5)
    else:
        noise = spectrum.remainders[limit] * long / max((short - limit) * (long - limit), 1)
    return int(np.count_nonzero(spectrum.shares[:limit] > threshold * noise))


def marchenko_pastur(ratio: float, levels: Any) -> Any:
    """Quantiles of the eigenvalues of noise, whose mean is 1, for this ratio of the sides.

    With ``x = 1 + ratio - 2 sqrt(ratio) cos t``, the density in t is ``sin² t / x``, scaled.
    """
    x = 1 + ratio - 2 * math.sqrt(ratio) * _COSINES
    mass = np.cumsum(_SQUARED_SINES / x)
    return 1 + ratio - 2 * math.sqrt(ratio) * np.cos(np.interp(mass[-1] * levels, mass, _ENDS))
