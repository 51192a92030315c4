"""Row labels as moments in time, and moments as labels of the same kind."""

import contextlib
import re
from collections.abc import Sequence
from datetime import date, datetime
from numbers import Integral
from typing import Any

import numpy as np

Moment = Any  # a datetime, or a whole number such as a year

_MONTH = re.compile(r"([12]\d{3})(-|M|m|:|)(0[1-9]|1[0-2])")
_QUARTER = re.compile(r"(\d{4})([- :]?[Qq])([1-4])")
_SLASHED = ("%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d.%m.%Y")
_DAY = re.compile(r"\d{4}-\d\d-\d\d.*|[12]\d{7}")


def is_blank(label: Any) -> bool:
    return label is None or str(label).strip() in ("", "nan", "NaT", "<NA>")


def moment(label: Any) -> Moment | None:
    """None unless the label is a date, a pandas period, a whole number or ISO-like text."""
    if isinstance(label, np.datetime64):
        label = label.astype("M8[us]").item()
    label = getattr(label, "start_time", label)
    if isinstance(label, datetime):
        return datetime.combine(label.date(), label.timetz())
    if isinstance(label, date):
        return datetime(label.year, label.month, label.day)
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, str | Integral):
        return None
    text = str(label).strip()
    try:
        if found := _MONTH.fullmatch(text):
            return datetime(int(found[1]), int(found[3]), 1)
        if found := _QUARTER.fullmatch(text):
            return datetime(int(found[1]), 3 * int(found[3]) - 2, 1)
        return datetime.fromisoformat(text) if _DAY.fullmatch(text) else int(text)
    except ValueError:
        return None


def moments(labels: Sequence[Any]) -> list[Moment] | None:
    """The moments of all the labels, if they are of one kind."""
    found: list[Moment] = []
    for label in labels:
        found.append(when := moment(label))
        if when is None or kind(when) != kind(found[0]):
            numbers = all(isinstance(label, Integral) for label in labels)
            return [int(label) for label in labels] if numbers else None
    return found


def spelled_out(labels: Sequence[Any]) -> tuple[Any, ...]:
    """Text such as 1/2/2024 as dates, if only one order parses, or spaces them evenly."""
    readings = {}
    for form in _SLASHED if isinstance(labels[0], str) else ():
        with contextlib.suppress(TypeError, ValueError):
            days = tuple(None if is_blank(x) else datetime.strptime(x, form).date() for x in labels)
            steps = np.diff(sorted({day.toordinal() for day in days if day}))
            readings[days] = steps.max() / steps.min()
    best = sorted(readings, key=readings.__getitem__)
    clear = len(best) == 1 or (best and 5 * readings[best[0]] < readings[best[1]])
    return best[0] if clear else tuple(labels)


def kind(when: Moment) -> str:
    if not isinstance(when, datetime):
        return "numbers"
    return "dates" if when.tzinfo is None else "dates with a time zone"


def label_like(example: Any, when: Moment) -> Any:
    if hasattr(example, "start_time"):
        return type(example)(when, freq=example.freq)
    if isinstance(example, np.datetime64):
        return np.datetime64(when).astype(example.dtype)
    if isinstance(example, datetime):
        return type(example).combine(when.date(), when.timetz())
    if isinstance(example, date):
        return when.date()
    text = str(example if isinstance(example, str) else int(example)).strip()
    if not isinstance(when, datetime):
        text = str(when)
    elif found := _MONTH.fullmatch(text):
        text = f"{when.year:04}{found[2]}{when.month:02}"
    elif found := _QUARTER.fullmatch(text):
        text = f"{when.year:04}{found[2]}{(when.month + 2) // 3}"
    elif len(text) > 10:
        text = when.isoformat(text[10])
    else:
        text = when.date().isoformat().replace("-", "-" * ("-" in text))
    return text if isinstance(example, str) else int(text)


def shown(label: Any) -> str:
    """A date without a time of midnight."""
    return str(label).removesuffix(" 00:00:00")
