"""A panel as a model takes it: one row for each step in time."""

from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._data.series import Series
from dyads._factors.settings import Settings


@dataclass(frozen=True)
class Grid:
    """A slower series' value stands at the end of its period. The empty rows at the top are the
    latent dates that its first value covers."""

    values: Array  # in float64
    ticks: Array  # which tell the season
    places: Array  # of the panel's rows
    shifts: Array  # how many rows further down each series has them

    def until(self, rows: int) -> "Grid":
        """Cut short, or continued with empty rows."""
        more = np.arange(1, rows + 1 - len(self.ticks))
        values = np.vstack([self.values[:rows], np.full((len(more), len(self.shifts)), np.nan)])
        return replace(self, values=values, ticks=np.r_[self.ticks[:rows], self.ticks[-1] + more])

    def cells(self, rows: Array) -> tuple[Array, Array]:
        """The index of the panel's cells at these places."""
        return rows[:, None] + self.shifts, np.arange(len(self.shifts))


def laid_out(panel: Series, settings: Settings) -> Grid:
    X, shifts, rows = (
        panel.values,
        np.array(settings.frequencies.shifts),
        np.arange(len(panel.values)),
    )
    if not settings.timed:
        return Grid(X.astype(float), rows, rows, shifts)
    spacing, longest = panel.timeline.spacing, max(settings.frequencies.periods)
    places = spacing.places + (2 * longest if longest > 1 else 0)
    values = np.full((places[-1] + 1 + shifts.max(), X.shape[1]), np.nan)
    values[places] = X
    for j in np.flatnonzero(shifts):
        values[:, j] = np.roll(values[:, j], shifts[j])
    beyond = np.flatnonzero(~np.isnan(values[places[-1] + 1 :]).all(axis=1))
    dates = np.arange(places[-1] + 2 + beyond.max(initial=-1))
    latest = np.maximum(np.searchsorted(places, dates, "right") - 1, 0)
    ticks = spacing.ticks[latest] + dates - places[latest]
    return Grid(values[: len(dates)], ticks, places, shifts)
