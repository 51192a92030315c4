"""The series' own AR(1) noise, at the dates on which it is not seen."""

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._factors.state_space.collapse import previous_dates


def bridged(noise: Array, persistence: Array) -> Array:
    """With each NaN replaced by its mean, which carries over from the cells on both sides."""
    seen, last = ~np.isnan(noise), len(noise) - 1
    whole = np.where(seen, noise, 0)
    if not persistence.any():
        return whole
    dates, series = np.nonzero(~seen)
    before = previous_dates(seen)[dates, series]
    after = last - previous_dates(seen[::-1])[last - dates, series]
    r = persistence[series]
    a, b = r ** (dates - before) * (before >= 0), r ** (after - dates) * (after <= last)
    left, right = (whole[np.clip(t, 0, last), series] for t in (before, after))
    whole[dates, series] = (a * (1 - b * b) * left + b * (1 - a * a) * right) / (1 - (a * b) ** 2)
    return whole


class Precision:
    """The tridiagonal Q of some series' noise. Its arrays are series x dates x columns."""

    def __init__(self, persistence: Array, shocks: Array, periods: int) -> None:
        r, weight = persistence[:, None, None], shocks[:, None, None] ** -2.0
        inner = np.ones((periods, 1))
        inner[0] -= 1
        inner[-1] -= 1
        self.diagonal, self.beside = weight * (1 + r * r * inner), -weight * r

    def times(self, x: Array) -> Array:
        product = self.diagonal * x
        product[:, 1:] += self.beside * x[:, :-1]
        product[:, :-1] += self.beside * x[:, 1:]
        return product

    def covariances(self, x: Array, gaps: Array) -> Array:
        """The noise's covariance given its other dates, times x. `gaps` is series x dates."""
        bands = np.zeros((3, *gaps.shape))
        bands[0, :, 1:] = bands[2, :, :-1] = self.beside[:, 0] * (gaps[:, 1:] & gaps[:, :-1])
        bands[1] = self.diagonal[:, :, 0]
        right = (x * gaps[:, :, None]).reshape(gaps.size, -1)
        solved = scipy.linalg.solve_banded((1, 1), bands.reshape(3, -1), right, check_finite=False)
        return solved.reshape(x.shape)
