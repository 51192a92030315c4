"""The calendar that some dates show: their working week, their hours, and their day of a month."""

from calendar import monthrange
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from statistics import mode

import numpy as np

from dyads._base.arrays import Array

_WEEKDAYS, _SUNDAY_TO_THURSDAY, _EVERY_DAY = "1111100", "1111001", "1111111"  # from Monday
_FULL = 0.75  # of a calendar's dates that must have a row
_RARE = 0.25  # a day of the week with fewer rows than this, beside the commonest, is a day off
_EXAMPLES = 60
_EPOCH = date(1970, 1, 1).toordinal()

DayOfMonth = Callable[[int, int], int]  # from the year and the month


@dataclass(frozen=True)
class Sessions:
    """Working days, which all have the same times of day. A holiday is not a gap."""

    week: str
    times: tuple[time, ...] = ()  # none if there is one date a day

    @staticmethod
    def of(moments: Sequence[datetime], days: Array) -> "Sessions | None":
        """None if the dates run through the nights and the weekends. `days` are their ordinals."""
        distinct = np.unique(days)
        week = _working_week(distinct)
        if len(distinct) == len(days):
            return Sessions(week) if week else None
        times = sorted({when.time() for when in moments})
        seconds = [3600 * x.hour + 60 * x.minute + x.second + x.microsecond / 1e6 for x in times]
        steps = np.diff([*seconds, seconds[0] + 86400])
        closes = steps.max() > 1.5 * steps.min()
        if len(distinct) < 2 or not (closes or week):
            return None
        if len(days) <= _FULL * (len(distinct) - (len(distinct) > 2)) * len(times):
            return None
        usual = _EVERY_DAY if np.any((distinct - 1) % 7 > 4) else _WEEKDAYS
        return Sessions(week or usual, tuple(times))

    @property
    def each_day(self) -> int:
        return len(self.times) or 1

    def counted(self, moments: Sequence[datetime], days: Array) -> tuple[Array, Array]:
        """Their places among the days that have rows, and their ticks among all working days."""
        slot = {x: i for i, x in enumerate(self.times)}
        slots = np.array([slot[when.time()] for when in moments]) if slot else 0 * days
        working = np.busday_count("1970-01-01", (days - _EPOCH).astype("M8[D]"), self.week)
        places = np.unique(days, return_inverse=True)[1] * self.each_day + slots
        return places - places[0], working * self.each_day + slots

    def after(self, last: datetime, steps: int) -> datetime:
        days, slot = divmod(
            steps + (self.times.index(last.time()) if self.times else 0), self.each_day
        )
        day = np.busday_offset(last.date(), days, "backward", self.week).item() if days else last
        if not isinstance(day, date):
            raise OverflowError
        return datetime.combine(day, self.times[slot] if self.times else last.time(), last.tzinfo)


def _working_week(days: Array) -> str | None:
    steps, counts = np.diff(days), np.bincount((days - 1) % 7, minlength=7)
    working = counts > _RARE * counts.max()
    week, weeks = "".join(map(str, working.astype(int))), (days[-1] - days[0] + 1) / 7
    if weeks >= 2 and 1 < working.sum() < 7 and len(days) >= _FULL * weeks * working.sum():
        return week
    usual = not counts[5:].any() and np.any(steps == 3) and np.median(steps) == 1
    return _WEEKDAYS if usual else None


def day_of_month(moments: Sequence[datetime]) -> DayOfMonth:
    """The rule that gives the most of the latest dates. Holidays are not known."""
    latest = moments[-_EXAMPLES:]

    def misses(rule: DayOfMonth) -> Iterator[bool]:
        return (rule(when.year, when.month) != when.day for when in latest)

    exact = (rule for rule in _rules(latest) if not any(misses(rule)))
    return next(exact, None) or min(_rules(latest), key=lambda rule: sum(misses(rule)))


def _rules(moments: Sequence[datetime]) -> Iterator[DayOfMonth]:
    """The plainest first: a fixed day, the working day next to it, or a third Friday."""
    days = [when.day for when in moments]
    fixed = (31, mode(days)) if min(days) >= 25 and max(days) == 31 else (mode(days), 31)
    one_day = "".join("01"[i == mode(x.weekday() for x in moments)] for i in range(7))
    for week in _EVERY_DAY, _WEEKDAYS, _SUNDAY_TO_THURSDAY, one_day:
        for day in dict.fromkeys((*fixed, 1, 8, 15, 22)):
            yield from (partial(_rolled, day, week, way) for way in (-1, 1))


def _rolled(day: int, week: str, way: int, year: int, month: int) -> int:
    """The nearest working day in that direction, or in the other at the edge of the month."""
    start = date(year, month, min(day, monthrange(year, month)[1]))
    near = (start + timedelta(sign * i) for sign in (way, -way) for i in range(7))
    return next(x.day for x in near if x.month == month and week[x.weekday()] == "1")
