"""How dates are spaced: which were skipped, and which come next."""

from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import mode

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.moments import Moment

_SPARSEST = 3  # a grid with more dates than this for each row is not the rows' own
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Spacing:
    unit: str  # "number", "month", "weekday", "day" or "microsecond"
    step: int
    places: Array  # of the rows, on a grid of that step
    regular: bool  # otherwise the step is the median, and the places are consecutive
    last: Moment
    day: int = 1  # of the month

    @staticmethod
    def of(moments: Sequence[Moment]) -> "Spacing":
        """The moments are sorted and distinct."""
        unit, ticks = _ticks(moments)
        steps, consecutive = np.diff(ticks), np.arange(len(ticks))
        if unit == "weekday" or not len(steps):  # a holiday is not a gap
            return Spacing(unit, 1, consecutive, True, moments[-1])
        places, step = (ticks - ticks[0]) // steps.min(), int(steps.min())
        regular = bool(not np.any(steps % step) and places[-1] < _SPARSEST * len(ticks))
        if not regular:
            places, step = consecutive, int(np.sort(steps)[len(steps) // 2])
        days = [when.day for when in moments] if unit == "month" else [1]
        day = 31 if 25 <= min(days) < max(days) and max(days) == 31 else mode(days)
        return Spacing(unit, step, places.astype(int), regular, moments[-1], day)

    def following(self, count: int) -> list[Moment]:
        try:
            return [self._after(self.step * (i + 1)) for i in range(count)]
        except (OverflowError, ValueError):
            raise InputError(f"{count:,} more dates would pass the year 9999.") from None

    def _after(self, ticks: int) -> Moment:
        last = self.last
        if self.unit == "number":
            return last + ticks
        if self.unit == "month":
            year, month = divmod(12 * last.year + last.month - 1 + ticks, 12)
            return last.replace(year, month + 1, min(self.day, monthrange(year, month + 1)[1]))
        if self.unit == "weekday":
            ticks += (last.weekday() + ticks) // 5 * 2
        if self.unit != "microsecond":
            return last + timedelta(days=ticks)
        later = instant(last) + ticks * _MICROSECOND
        return later.astimezone(last.tzinfo) if last.tzinfo else later


def instant(when: Moment) -> Moment:
    """What moments are compared by. Clock times repeat when summer time ends."""
    return when.astimezone(UTC) if getattr(when, "tzinfo", None) else when


def _ticks(moments: Sequence[Moment]) -> tuple[str, Array]:
    if not isinstance(moments[0], datetime):
        return "number", np.array(moments)
    days = np.array([when.toordinal() for when in moments])
    months, steps = np.array([12 * when.year + when.month for when in moments]), np.diff(days)
    if len(steps) and steps.min() >= 25 and np.diff(months).all():
        weekly = len(steps) > 3 and np.ptp(steps) == 0 and steps[0] % 7 == 0
        return ("day", days) if weekly else ("month", months)
    if steps.all():
        weekdays = np.all((days - 1) % 7 < 5) and np.any(steps == 3) and np.median(steps) == 1
        return "weekday" if weekdays else "day", days
    origin = instant(moments[0])
    return "microsecond", np.array([(instant(when) - origin) // _MICROSECOND for when in moments])
