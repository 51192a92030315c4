"""From a series in its own units to the stationary one that the factors explain, and back."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._factors.columns import by_phase, lagged, usual_range
from dyads._factors.grid import Grid
from dyads._factors.transforms import DIFFERENCED, ORDERS, restored, transformed

NONE, MEANS, DIFFERENCE = "none", "means", "difference"  # the kinds of seasonal term

FAR = 10  # interquartile ranges from the median (McCracken and Ng, 2016)
_FAR_IN_A_CRISIS, _CRISIS = 3, 0.05  # the share of the series that must be far out on its date


@dataclass(frozen=True)
class Preparation:
    transform: tuple[str, ...]
    seasonal: tuple[str, ...]
    periods: tuple[int, ...]
    pattern: Array  # season x series: the seasonal means, which sum to zero
    usual: Array | None = None  # each series' median and range, to tell extreme values by
    last_tick: int = 0  # of the fit

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The transforms, with a seasonal difference counted in."""
        pairs = zip(self.transform, self.seasonal, strict=True)
        return tuple(DIFFERENCED[name] if kind == DIFFERENCE else name for name, kind in pairs)

    @cached_property
    def orders(self) -> Array:
        return np.array([ORDERS[name] for name in self.names])

    @cached_property
    def strides(self) -> Array:
        """The dates that each series' differences span."""
        return np.where(np.array(self.seasonal) == DIFFERENCE, len(self.pattern), self.periods)

    def transformed(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            Y = transformed(X, self.names, self.strides)
        if np.isinf(Y).any():
            raise InputError(
                "The transformed values are too large for float64. Change their units."
            )
        return Y

    def restored(self, X: Array, expected: Array) -> Array:
        """X with its gaps filled, from what is expected of the transformed series."""
        Y = self.transformed(X)
        return restored(X, np.where(np.isnan(Y), expected, Y), self.names, self.strides)

    def seasons(self, grid: Grid) -> Array:
        return self.pattern[grid.ticks % len(self.pattern)] if self.pattern.any() else np.zeros(())

    def stationary(self, grid: Grid, keep: bool = False) -> Array:
        """Extreme values become gaps, unless they are to be kept."""
        Y = self.transformed(grid.values) - self.seasons(grid)
        if self.usual is not None and not keep:
            Y[self.extreme(Y, grid.ticks)] = np.nan
        return Y

    def extreme(self, Y: Array, ticks: Array) -> Array:
        """A crisis and the date after it would set the size of the shocks, so less counts as far
        out there. After the fit nothing is estimated, and only a lone spike is doubted."""
        if self.usual is None:
            return np.zeros(Y.shape, bool)
        distance = np.abs(Y - self.usual[0]) / self.usual[1]
        far = distance > FAR
        crisis = far.sum(axis=1) >= max(2, _CRISIS * Y.shape[1])
        crisis = (crisis | np.r_[False, crisis[:-1]])[:, None]
        lone = far & ~crisis & ~(lagged(distance, np.array(self.periods)) > FAR)
        fitted = (ticks <= self.last_tick)[:, None]
        return np.where(fitted, far | (crisis & (distance > _FAR_IN_A_CRISIS)), lone)

    def measured(self, grid: Grid, outliers: bool) -> "Preparation":
        """With the seasonal means of this panel, and its usual ranges if `outliers` are sought."""
        if not outliers and MEANS not in self.seasonal:
            return self
        Y = self.transformed(grid.values)
        found = replace(self, pattern=self._pattern(Y, grid), last_tick=int(grid.ticks[-1]))
        if not outliers:
            return found
        rest = Y - found.seasons(grid)
        found = replace(found, usual=usual_range(rest, FAR))
        Y = np.where(found.extreme(rest, grid.ticks), np.nan, Y)
        return replace(found, pattern=self._pattern(Y, grid))

    def _pattern(self, Y: Array, grid: Grid) -> Array:
        """A date of the season that a series never has is given a value between its neighbours'."""
        pattern, season = np.zeros(self.pattern.shape), len(self.pattern)
        chosen = np.flatnonzero(np.array(self.seasonal) == MEANS)
        sums, counts = by_phase(Y[:, chosen], grid.ticks % season)
        for j, total, count in zip(chosen, sums.T, counts.T, strict=True):
            if len(known := np.flatnonzero(count)):
                means = total[known] / count[known]
                pattern[:, j] = np.interp(range(season), known, means - means.mean(), period=season)
        return pattern
