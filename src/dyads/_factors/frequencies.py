"""Series that have a value once in several dates: finding them, and what each value sums."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.notes import note
from dyads._data.names import Lookup
from dyads._data.series import Series

AGGREGATIONS = ("mean", "last", "growth")
_LEAST_VALUES, _LONGEST_PERIOD = 4, 31


@dataclass(frozen=True)
class Frequencies:
    """Each has an entry for each series."""

    periods: tuple[int, ...]  # the dates from one value to the next
    shifts: tuple[int, ...]  # from the date that a value stands at to the end of its period
    aggregation: tuple[str | None, ...]

    @staticmethod
    def alike(count: int) -> "Frequencies":
        return Frequencies((1,) * count, (0,) * count, (None,) * count)

    def weights(self, j: int, order: int = 0) -> Array:
        """Of series j on its latent dates, from the latest back, once it is differenced so often.

        A difference over p dates is the sum of p single ones. So a quarter's mean has the weights
        (1, 1, 1)/3, and its growth (1, 2, 3, 2, 1)/3 (Mariano and Murasawa, 2003).
        """
        whole, how = np.ones(self.periods[j]), self.aggregation[j]
        weights = np.ones(1) if how in (None, "last") else whole / len(whole)
        for _ in range(order + (how == "growth")):
            weights = np.convolve(weights, whole)
        return weights


def recognised(panel: Series, aggregation: Any, dynamic: bool) -> Frequencies:
    """Only a dynamic model ties a slower series to the dates between its values."""
    spacing, seen = panel.timeline.spacing, ~np.isnan(panel.values)
    periods, counts = [1] * seen.shape[1], seen.sum(axis=0)
    for j in np.flatnonzero(
        (counts >= _LEAST_VALUES) & (2 * counts <= spacing.places[-1] + 2)
    ).tolist():
        steps = np.diff(spacing.places[seen[:, j]])
        if np.median(steps) == (period := int(np.gcd.reduce(steps))) <= _LONGEST_PERIOD:
            periods[j] = period
    if not dynamic:
        return replace(Frequencies.alike(len(periods)), periods=tuple(periods))
    kinds, shifts = _aggregation(aggregation, periods, panel), [0] * len(periods)
    for j, period in enumerate(periods):
        months = period * spacing.step
        if spacing.unit == "month" and months in (3, 6, 12) and kinds[j] in ("mean", "growth"):
            place = int(spacing.ticks[np.argmax(seen[:, j])] % period)
            # A year that ends in June is a fiscal one. A value in January stands for its year.
            shifts[j] = period - 1 - place if months == 3 or place == 0 else 0
    if any(shifts):
        note(
            f"The values of {panel.labels.columns(np.flatnonzero(shifts).tolist())} are dated "
            "before the end of their calendar quarter or year, and were taken to cover all of it. "
            'With the aggregation "last", a value is that of its own date.'
        )
    return Frequencies(tuple(periods), tuple(shifts), tuple(kinds))


def _aggregation(asked: Any, periods: list[int], panel: Series) -> list[str | None]:
    named = isinstance(asked, Mapping) or hasattr(asked, "reindex")
    usual = "mean" if named or asked is None else choice("aggregation", asked, AGGREGATIONS)
    kinds = [usual if period > 1 else None for period in periods]
    lookup = Lookup(panel.labels.column_names or range(len(periods)))
    for series, kind in asked.items() if named else ():
        if periods[j := lookup.position_or_index(series)] == 1:
            raise InputError(
                f"aggregation names {panel.labels.column(j)}, which is not a slower series. Such a "
                f"series has {_LEAST_VALUES} values or more, evenly spaced, with gaps between them."
            )
        kinds[j] = choice("aggregation", kind, AGGREGATIONS)
    return kinds


def require_periods(panel: Series, frequencies: Frequencies) -> None:
    """New rows must keep each slower series to its own dates."""
    places = panel.timeline.spacing.places
    for j, period in enumerate(frequencies.periods):
        rows = np.flatnonzero(~np.isnan(panel.values[:, j]) & (period > 1))
        for row in rows[1:][np.diff(places[rows]) % period > 0][:1].tolist():
            raise InputError(
                f"The model has {panel.labels.column(j)} once in {period} dates, and its value at "
                f"{panel.timeline.date(row)} falls between those. Move it, or fit the model again."
            )
