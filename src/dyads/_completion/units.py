"""The centre and scale in which the probabilistic model sees each column."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.observed import Observed
from dyads._matrices.centring import measure_cells

_TRUSTED = 10  # cells, for a column's spread to count as measured
_FEW_COLUMNS = 100
_OTHER_UNITS = 10  # spreads this many times apart are taken to be in different units
_OTHER_LEVELS = 3  # means that vary by this many spreads have nothing to learn from each other

Factors = tuple[Array, Array, Array, Array]  # left, right, and the rows' and columns' offsets


@dataclass(frozen=True)
class ColumnUnits:
    """A cell is ``centre + scale * value``, by column. A scale of zero marks a constant."""

    centre: Array
    scale: Array
    shared: bool  # all columns have one scale, so that row offsets make sense
    centred: bool  # each column has its own centre

    @staticmethod
    def of(data: Observed) -> "ColumnUnits":
        """Ratings share one centre and one scale, and a table of unlike measurements does not."""
        (means, spreads), counts = column_statistics(data), data.counts[1]
        if _unlike(spreads, counts, data.shape[0]):
            usual = np.median(spreads[spreads > 0])
            scale = np.where((spreads > 0) | (counts >= _TRUSTED), spreads, usual)
            return ColumnUnits(
                np.where(counts > 0, means, np.median(means[counts > 0])), scale, False, True
            )
        n, mean, spread = len(means), data.values.mean(), data.values.std()
        within = np.sqrt(counts @ spreads**2 / max(len(data) - np.count_nonzero(counts), 1))
        if centred := bool(spread > _OTHER_LEVELS * within > 0):
            return ColumnUnits(np.where(counts > 0, means, mean), np.full(n, within), True, centred)
        return ColumnUnits(np.full(n, mean), np.full(n, spread or abs(mean) or 1.0), True, centred)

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
        return data.with_values((data.values - self.centre[columns]) / self.scale[columns])


def _unlike(spreads: Array, counts: Array, rows: int) -> bool:
    """Whether the columns seem to be in different units."""
    measured = counts >= np.clip(rows / 2, 3, _TRUSTED)
    if not len(varying := spreads[measured & (spreads > 0)]):
        return False
    # Among many columns with few cells, as in ratings, some hardly vary by chance alone.
    if len(counts) > _FEW_COLUMNS and np.quantile(counts[counts > 0], 0.1) < 3 * _TRUSTED:
        return bool(varying.max() > _OTHER_UNITS**2 * varying.min())
    constant = (counts >= 3 * _TRUSTED) & (spreads == 0)
    return bool(constant.any() or varying.max() > _OTHER_UNITS * varying.min())


def column_statistics(data: Observed, weights: Array | None = None) -> tuple[Array, Array]:
    """Each column's mean and root mean square about it, which is zero if it is only rounding."""
    shares = 1.0 if weights is None else weights[data.coords(0)]
    totals = data.counts[1] if weights is None else data.totals(1, np.asarray(shares))
    return measure_cells(data.values, data.coords(1), partial(data.totals, 1), totals, shares)
