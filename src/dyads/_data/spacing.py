"""How dates are spaced: which were skipped, which come next, and which seasons they can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._data.calendars import DayOfMonth, Sessions, day_of_month
from dyads._data.moments import Moment

_SPARSEST = 3  # a grid with more dates than this for each row is not the rows' own
_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _MICROSECOND
_WEEKS = 52
_CYCLES = {"month": (12,), "day": (7,), "microsecond": (_DAY, 7 * _DAY)}  # in those units


@dataclass(frozen=True)
class Spacing:
    moments: Sequence[Moment]
    unit: str  # "number", "month", "day", "microsecond" or "session"
    step: int
    places: Array  # of the rows, on a grid of that step
    ticks: Array  # of the rows: the steps since a fixed origin, so that they tell the season
    regular: bool  # otherwise the step is the median, and the places are consecutive
    sessions: Sessions | None = None

    @staticmethod
    def of(moments: Sequence[Moment], closes: bool = True) -> "Spacing":
        """The moments are sorted and distinct. Unless it `closes`, a calendar has no time off."""
        unit, counts, days = _counted(moments)
        steps, consecutive = np.diff(counts), np.arange(len(counts))
        if not len(steps):
            return Spacing(moments, unit, 1, consecutive, counts, True)
        uneven = unit in ("day", "microsecond") and np.ptp(steps) > 0
        if closes and uneven and (sessions := Sessions.of(moments, days)):
            return Spacing(moments, "session", 1, *sessions.counted(moments, days), True, sessions)
        places, step = (counts - counts[0]) // steps.min(), int(steps.min())
        if np.any(steps % step) or places[-1] >= _SPARSEST * len(counts):
            step = int(np.sort(steps)[len(steps) // 2])
            return Spacing(moments, unit, step, consecutive, consecutive, False)
        ticks = _ticks(moments, unit, counts, step)
        return Spacing(moments, unit, step, places.astype(int), ticks, True)

    @property
    def kind(self) -> tuple[str, int, Sessions | None]:
        return self.unit, self.step, self.sessions

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths of the calendar's cycles, in steps."""
        if sessions := self.sessions:
            lengths = [sessions.each_day, sessions.each_day * sessions.week.count("1")]
        elif (self.unit, self.step) == ("day", 7):
            lengths = [_WEEKS]
        else:
            lengths = [x // self.step for x in _CYCLES.get(self.unit, ()) if not x % self.step]
        return tuple(length for length in lengths if length > 1 and self.regular)

    def following(self, count: int) -> list[Moment]:
        return [self.after(i + 1) for i in range(count)]

    def after(self, steps: int) -> Moment:
        """The moment that many steps from the last."""
        try:
            return self._moved(self.moments[-1], self.step * steps)
        except (OverflowError, ValueError):
            raise InputError(f"{steps:,} more dates would pass the year 9999.") from None

    @cached_property
    def _day(self) -> DayOfMonth:
        return day_of_month(self.moments)

    def _moved(self, last: Moment, units: int) -> Moment:
        if self.sessions:
            return self.sessions.after(last, units)
        if self.unit == "number":
            return last + units
        if self.unit == "month":
            year, month = divmod(months_of(last) + units, 12)
            return last.replace(year, month + 1, self._day(year, month + 1))
        if self.unit == "day":
            return last + timedelta(days=units)
        later = instant(last) + units * _MICROSECOND
        return later.astimezone(last.tzinfo) if last.tzinfo else later


def instant(when: Moment) -> Moment:
    """What moments are compared by. Clock times repeat when summer time ends."""
    return when.astimezone(UTC) if getattr(when, "tzinfo", None) else when


def months_of(when: datetime) -> int:
    return 12 * when.year + when.month - 1


def _counted(moments: Sequence[Moment]) -> tuple[str, Array, Array]:
    """The coarsest unit that tells the moments apart, their counts of it, and their days."""
    if not isinstance(moments[0], datetime):
        return "number", np.array(moments), np.zeros(0)
    days = np.array([when.toordinal() for when in moments])
    months, steps = np.array(list(map(months_of, moments))), np.diff(days)
    if len(steps) and steps.min() >= 25 and np.diff(months).all():
        weekly = len(steps) > 3 and np.ptp(steps) == 0 and steps[0] % 7 == 0
        return ("day", days, days) if weekly else ("month", months, days)
    if steps.all():
        return "day", days, days
    origin = instant(moments[0])
    return "microsecond", np.array([(instant(x) - origin) // _MICROSECOND for x in moments]), days


def _ticks(moments: Sequence[Moment], unit: str, counts: Array, step: int) -> Array:
    """Seasons follow the clock on the wall, and weeks start afresh each year."""
    if unit == "microsecond":
        clock = [when.replace(tzinfo=None) for when in moments]
        return np.array(clock, "M8[us]").astype(int) // step
    if (unit, step) == ("day", 7):
        weeks = [(x.year, min((x.timetuple().tm_yday - 1) // 7, _WEEKS - 1)) for x in moments]
        return np.array(weeks) @ [_WEEKS, 1]
    return counts // step
