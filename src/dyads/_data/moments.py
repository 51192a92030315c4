"""Row labels as moments in time, and moments as labels of the same kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral
from typing import Any

import numpy as np

from dyads._data.dates import Dates, is_period, read_as, read_dates, spelled

Moment = Any  # a datetime, or a whole number such as a year

_EXAMPLES = 40  # of the last labels, which show how the next are to be typed


@dataclass(frozen=True)
class Moments:
    values: list[Moment]
    spelling: str | None = None  # of labels that are text or digits

    @property
    def kind(self) -> str:
        return _kind(self.values[0])

    def in_local_style(self, label: object) -> bool:
        """Whether this label spells a day in a way that another reader could mistake."""
        if self.spelling is None or is_period(self.spelling):
            return False
        return not re.match(r"\s*\d{4}-?\d\d-?\d\d", str(label))


def moments_of(
    labels: Sequence[Any], expected: bool = True, earlier: Moments | None = None
) -> Moments | None:
    """None unless the labels are all whole numbers, all dates, or all text in one spelling."""
    numbers = list(map(_whole_number, labels))
    if None not in numbers:
        digits = list(map(str, numbers))  # 202401 and 20240131 are dates
        compact = set(map(len, digits)) in ({6}, {8})
        return (compact and _of_text(digits, True, None)) or Moments(numbers)
    if all(isinstance(label, str) for label in labels):
        return _of_text([label.strip() for label in labels], expected, earlier)
    found = list(map(_moment, labels))
    return Moments(found) if None not in found and len(set(map(_kind, found))) == 1 else None


def dates_after(
    earlier: Moments | None, cells: Sequence[str], order: str | None, expected: bool
) -> Dates | None:
    """Text as dates. The `earlier` moments of the same series settle what it leaves open."""
    if earlier is None or earlier.kind != "dates":
        return read_dates(cells, order, expected=expected)
    if earlier.spelling and order is None and (dates := read_as(cells, earlier.spelling)).sound:
        return dates
    return read_dates(cells, order, expected=expected, beside=earlier.values)


def _of_text(cells: Sequence[str], expected: bool, earlier: Moments | None) -> Moments | None:
    dates = dates_after(earlier, cells, None, expected)
    if dates is None or not dates.sound or dates.counts_days:
        return None
    return Moments(dates.times.tolist(), dates.spelling)


def _whole_number(label: Any) -> int | None:
    if isinstance(label, str):
        return int(label) if re.fullmatch(r"\s*[-+]?\d{1,18}\s*", label) else None
    whole = isinstance(label, Integral) or (isinstance(label, float) and label.is_integer())
    return int(label) if whole else None


def _moment(label: Any) -> datetime | None:
    if isinstance(label, np.datetime64):
        label = label.astype("M8[us]").item()
    label = getattr(label, "start_time", label)  # of a pandas period
    if isinstance(label, datetime):
        return datetime.combine(label.date(), label.timetz())
    return datetime(label.year, label.month, label.day) if isinstance(label, date) else None


def _kind(when: Moment) -> str:
    if not isinstance(when, datetime):
        return "numbers"
    return "dates" if when.tzinfo is None else "dates with a time zone"


def labels_like(
    labels: Sequence[Any], spelling: str | None, moments: Sequence[Moment]
) -> tuple[Any, ...]:
    """Labels for these moments, of the type of the last of `labels` and in its spelling."""
    last = labels[-1]
    if _moment(last) is not None:
        return tuple(_typed_like(last, when) for when in moments)
    if spelling is not None:
        examples = (x.strip() if isinstance(x, str) else str(int(x)) for x in labels[-_EXAMPLES:])
        moments = spelled(moments, spelling, examples)
    return tuple(map(str if isinstance(last, str) else int, moments))


def _typed_like(example: Any, when: datetime) -> Any:
    if hasattr(example, "start_time"):
        return type(example)(when, freq=example.freq)
    if isinstance(example, np.datetime64):
        return np.datetime64(when).astype(example.dtype)
    if isinstance(example, datetime):
        return type(example).combine(when.date(), when.timetz())
    return when.date()
