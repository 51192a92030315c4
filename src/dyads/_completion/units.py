"""The centre and scale in which the probabilistic model sees each column."""

import math
from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.observed import Observed

_TRUSTED = 10  # cells, for a column's spread to count as measured
_FEW_COLUMNS = 100
_OTHER_UNITS = 10  # spreads this many times apart are taken to be in different units
_DOUBTFUL = 3, 300  # between these ratios, a fit that can tries both
_OTHER_LEVELS = 3  # means that vary by this many spreads have nothing to learn from each other

Factors = tuple[Array, Array, Array, Array]  # left, right, and the rows' and columns' offsets


@dataclass(frozen=True)
class ColumnUnits:
    """A cell is ``centre + scale * value``, by column. A scale of zero marks a constant."""

    centre: Array
    scale: Array
    shared: bool  # all columns have one scale, so that row offsets make sense
    centred: bool  # each column has its own centre
    offsets: bool = True

    @staticmethod
    def of(data: Observed) -> "ColumnUnits":
        """Ratings share one centre and one scale, and a table of unlike measurements does not."""
        return (
            ColumnUnits.own(data) if _unlikeness(data) > _OTHER_UNITS else ColumnUnits.common(data)
        )

    @staticmethod
    def plausible(data: Observed) -> "list[ColumnUnits]":
        """Both kinds, where the spreads alone cannot tell: large and small states differ too."""
        least = _OTHER_UNITS if data.broad else _DOUBTFUL[0]  # a second trial is dear there
        if _is_thin(data) or not least < _unlikeness(data) < _DOUBTFUL[1]:
            return [ColumnUnits.of(data)]
        return [ColumnUnits.common(data), ColumnUnits.own(data)]

    @staticmethod
    def own(data: Observed) -> "ColumnUnits":
        (means, spreads), counts = data.column_statistics, data.counts[1]
        usual = np.median(spreads[spreads > 0]) if spreads.any() else 0.0
        scale = np.where((spreads > 0) | (counts >= _TRUSTED), spreads, usual)
        centre = np.where(counts > 0, means, np.median(means[counts > 0]))
        return ColumnUnits(centre, scale, False, True)

    @staticmethod
    def common(data: Observed) -> "ColumnUnits":
        (means, spreads), counts = data.column_statistics, data.counts[1]
        n, mean, spread = len(means), data.values.mean(), data.values.std()
        within = np.sqrt(counts @ spreads**2 / max(len(data) - np.count_nonzero(counts), 1))
        if centred := bool(spread > _OTHER_LEVELS * within > 0):
            return ColumnUnits(np.where(counts > 0, means, mean), np.full(n, within), True, centred)
        return ColumnUnits(np.full(n, mean), np.full(n, spread or abs(mean) or 1.0), True, centred)

    def without_offsets(self) -> "ColumnUnits":
        scale = np.hypot(self.scale, self.centre)
        scale = np.full(len(scale), np.sqrt(np.mean(scale**2))) if self.shared else scale
        return ColumnUnits(np.zeros(len(scale)), scale, self.shared, False, offsets=False)

    @property
    def has_offsets(self) -> tuple[bool, bool]:
        """Whether the rows have, and whether the columns have."""
        return self.shared and self.offsets, self.offsets

    def cost(self, data: Observed) -> float:
        """What to take off a bound on the standardised cells, to compare it with another.

        That is the log of the Jacobian, and Schwarz's (1978) price for each scale that was fitted.
        """
        counts = data.counts[1] * (self.scale > 0)
        price = 0 if self.shared else np.log(counts[counts > 0]).sum() / 2
        return float(counts[counts > 0] @ np.log(self.scale[counts > 0]) + price)

    def factors(self, x: Array, z: Array) -> Factors:
        """For the rows' and columns' means, which are laid out as `posterior` says."""
        r = x.shape[1] - 2
        row_offsets = x[:, r] * (z[0, r] * self.scale[0])
        column_offsets = self.centre + self.scale * z[:, r + 1]
        return x[:, :r], z[:, :r].T * self.scale, row_offsets, column_offsets

    def standardised(self, data: Observed) -> Observed:
        """Without the cells of constant columns, which say nothing about the rows."""
        if not self.scale.all():
            data = data.subset(self.scale[data.coords(1)] > 0)
        columns = data.coords(1)
        if self.shared and not self.centred:
            return data.with_values((data.values - self.centre[0]) / self.scale[0])
        return data.with_values((data.values - self.centre[columns]) / self.scale[columns])


def _is_thin(data: Observed) -> bool:
    """Whether there are many columns, some of them with few cells, as in ratings."""
    counts = data.counts[1]
    return bool(len(counts) > _FEW_COLUMNS and np.quantile(counts[counts > 0], 0.1) < 3 * _TRUSTED)


def _unlikeness(data: Observed) -> float:
    """The ratio of the largest spread to the smallest."""
    spreads, counts = data.column_statistics[1], data.counts[1]
    measured = counts >= np.clip(data.shape[0] / 2, 3, _TRUSTED)
    if not len(varying := spreads[measured & (spreads > 0)]):
        return 1.0
    if _is_thin(data):  # some columns hardly vary by chance alone
        return math.sqrt(varying.max() / varying.min())
    constant = (counts >= 3 * _TRUSTED) & (spreads == 0)
    return math.inf if constant.any() else float(varying.max() / varying.min())
