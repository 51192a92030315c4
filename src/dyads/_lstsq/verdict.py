"""The figures of a least-squares certificate, from the lengths that were measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import EPS, Array

_BY_RESPONSE = "R misfit units totals residual slack excess least_divisor unavoidable"


class Figures(NamedTuple):
    objective: float
    lower_bound: float
    gap: float


def least_divisor(centred: Array, uncentred: Array, tol: float) -> Array:
    """The square root of the smallest objective that a gap is relative to, for such responses.

    An exact fit leaves only rounding, all of it excess. With this divisor a gap within `tol` puts
    the fit within ``tol |T|`` of the best one, or within the last digits of the response.
    """
    return np.asarray(math.sqrt(tol) * centred + 4 * EPS / math.sqrt(tol) * uncentred)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """For the returned numbers. Arrays have an entry or a column for each response, in `units`."""

    R: Array  # weighted, with the returned intercept
    misfit: Array  # the lengths of its columns
    units: Array
    totals: Array  # the lengths of the responses, less their means if there is an intercept
    residual: Array  # the square root of the objective
    slack: Array  # the rounding of that
    excess: Array  # a bound on ``|P r|``
    least_divisor: Array
    unavoidable: Array  # as much excess as rounding can explain
    error: float  # the largest backward error
    cutoff: float = 0.0  # the bound leaves out the directions that were dropped at this cut-off
    risk: float = 0.0

    @staticmethod
    def joined(parts: Sequence["Verdict"]) -> "Verdict":
        arrays: dict[str, Any] = {
            name: np.hstack([getattr(x, name) for x in parts]) for name in _BY_RESPONSE.split()
        }
        return Verdict(
            **arrays,
            error=float(np.max([x.error for x in parts])),
            cutoff=max(x.cutoff for x in parts),
        )

    @cached_property
    def figures(self) -> list[Figures]:
        """For each response, in the user's units."""
        arrays = self.units, self.residual, self.slack, self.excess, self.least_divisor
        found = []
        for unit, residual, slack, excess, least in zip(*(x.tolist() for x in arrays), strict=True):
            divisor = max(residual, least)
            share = excess / divisor if excess < divisor else float(excess != 0)
            # The computed objective has its own rounding, which the lower bound must clear too.
            low = max(residual - slack, 0)
            low = math.sqrt(low - excess) * math.sqrt(low + excess) if excess < low else 0.0
            residual, low = residual * unit, low * unit
            found.append(Figures(residual * residual, low * low, share * share))
        return found

    def combined(self) -> Figures:
        """For the sum of the objectives."""
        if len(self.figures) == 1:
            return self.figures[0]
        objectives, lower_bounds, gaps = zip(*self.figures, strict=True)
        sizes = np.maximum(self.residual, self.least_divisor) * (self.units / self.units.max())
        gap = float(np.average(gaps, weights=(sizes / sizes.max()) ** 2)) if sizes.any() else 0.0
        return Figures(sum(objectives), sum(lower_bounds), gap)

    @cached_property
    def worst_gap(self) -> float:
        return max(each.gap for each in self.figures)

    @property
    def exact(self) -> bool:
        """Whether some objective was too small to divide by."""
        return bool(np.count_nonzero(self.residual < self.least_divisor))

    def rounded(self, tol: float) -> bool:
        """Whether rounding explains every open gap, so that no method would close it."""
        closed = np.array([each.gap <= tol for each in self.figures])
        return bool((closed | (self.excess <= self.unavoidable)).all())

    @property
    def lost(self) -> float:
        """The largest excess, over the objective of x = 0."""
        sizes = np.maximum(self.totals, self.least_divisor)
        return float(np.max(self.excess / np.where(sizes > 0, sizes, 1)) ** 2)
