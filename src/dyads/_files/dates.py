"""Reading a column of dates, in the spellings of offices, banks and statistical programs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from dyads._base.arrays import Array

TRANSFORM = r"(?i)transform:?"  # the row of FRED-MD and FRED-QD that stands above the dates

_MONTHS = {
    name: number
    for number, names in enumerate(
        (
            *("jan ene", "feb fév", "mar mär mrz", "apr abr avr", "may mai", "jun juin"),
            *("jul juil", "aug ago aoû", "sep", "oct okt", "nov", "dec dez dic déc"),
        ),
        start=1,
    )
    for name in names.split()
}
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-zéû]{{0,7}}\.?"
_YEAR, _ANY_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>[12]\d{3}|\d\d)"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
CLOCK = r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_TIME = rf"(?:(?:t|,? +){CLOCK} ?(?:z|utc|gmt|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?"
_EITHER_ORDER = rf"{_DAY}[-/.]{_MONTH}[-/.]{_ANY_YEAR}{_TIME}"
_DAYS = (
    rf"{_YEAR}[-/.m]{_MONTH}[-/.d]{_DAY}{_TIME}",
    _EITHER_ORDER,
    rf"{_DAY}\.?[-/ ]?{_NAME}[-/ ]?{_ANY_YEAR}{_TIME}",
    rf"{_NAME}[-/ ]{_DAY}(?:,? |[-/]){_ANY_YEAR}{_TIME}",
    rf"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}",
)
_PERIODS = (
    rf"{_YEAR}(?:[-/:]|[- ]?m){_MONTH}",
    rf"{_MONTH}[-/]{_YEAR}",
    rf"{_YEAR}[-/ ]?{_NAME}",
    rf"{_NAME}[-/ ]?{_ANY_YEAR}",
    rf"{_YEAR}[-/:. ]?[qtk]0?(?P<quarter>[1-4])",
    rf"[qt](?P<quarter>[1-4])[-/ ]?{_ANY_YEAR}",
    rf"(?P<quarter>[1-4])q[-/ ]?{_ANY_YEAR}",
    rf"{_YEAR}[- ]?[sh](?P<semester>[12])",
    rf"{_YEAR}[- ]?w(?P<week>\d\d?)",
)
# These are dates only where dates are expected.
_DIGITS = (
    rf"(?:x|y|yr|f|fy)?{_YEAR}(?:\.0| \[yr\d+\]| ?\(?[a-z*]\)?)?",
    rf"x?{_YEAR}\.?(?P<month>\d\d)",
    rf"x?{_YEAR}\.?(?P<month>\d\d)\.?(?P<day>\d\d)",
    r"(?P<serial>[1-6]\d{4}(?:\.\d+)?)",  # a spreadsheet's count of days
)
_ISO = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S")
_EVEN = 1.15  # the longest step over the shortest, which is 31/28 for months


@dataclass(frozen=True)
class Dates:
    times: Array  # NaT where a cell is no date in the column's spelling
    periods: bool = False  # each stands for a month, a quarter or a year, by its first day
    note: str | None = None
    doubt: str | None = None  # why `times` cannot be trusted

    def to_list(self) -> list[object]:
        days = self.times.astype("datetime64[D]")
        if not np.array_equal(days, self.times):
            return self.times.tolist()
        first, last = days.min(), days.max()
        if last - first >= np.timedelta64(len(days), "D"):
            return days.tolist()
        calendar = np.arange(first, last + 1).astype(object)  # one object a day, not one a row
        return calendar[(days - first).astype(np.intp)].tolist()


def looks_like_date(text: str) -> bool:
    return any(re.fullmatch(form, text.lower()) for form in (*_DAYS, *_PERIODS))


def mostly_dates(texts: Sequence[object]) -> bool:
    sample = texts[:: 1 + len(texts) // 40]
    return 2 * sum(isinstance(x, str) and looks_like_date(x) for x in sample) > len(sample)


def read_dates(cells: pl.Series, order: str | None, expected: bool) -> Dates | None:
    """The column in the spelling that most of it has, or None if it is not one of dates."""
    sample = [text.lower() for text in cells.gather_every(1 + len(cells) // 40)]
    forms = (*_DAYS, *_PERIODS, *(_DIGITS if expected else ()))
    if not any(re.search(r"\d", text) for text in sample):
        return None
    counts = [sum(bool(re.fullmatch(form, text)) for text in sample) for form in forms]
    if 2 * max(counts) <= len(sample):
        return None
    form = forms[int(np.argmax(counts))]
    if form == _DAYS[0] and (times := _iso(cells)) is not None:
        return Dates(times)
    fields = _fields(cells, form)
    if form == _EITHER_ORDER:
        return _either_order(cells, fields, order)
    if form == _PERIODS[0] and _are_split_years(fields):
        del fields["month"]
    note = None
    if form in _DAYS[1:] or form in _DIGITS[1:]:
        note = f"Dates such as {cells[0]!r} were read as {_shown(_times(fields)[0])}."
    return Dates(_times(fields), periods=not fields.keys() & {"day", "serial"}, note=note)


def _iso(cells: pl.Series) -> Array | None:
    """Several times faster than the general way, for the spelling that large files have."""
    for form in _ISO:
        if not cells[:1].str.to_datetime(form, strict=False).has_nulls():
            times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            return None if times.has_nulls() else times.to_numpy()
    return None


def _fields(cells: pl.Series, form: str) -> dict[str, Array]:
    """Each named part of the form as numbers, with NaN where a cell lacks it."""
    parts = cells.str.to_lowercase().str.extract_groups(f"^{form}$").struct.unnest()
    fields = {}
    for name, part in parts.to_dict().items():
        if name in ("name", "half"):
            codes = _MONTHS if name == "name" else {"am": 0, "pm": 12}
            part = part.replace_strict(codes, default=None, return_dtype=pl.Float64)
        elif name == "zone":
            part = part.str.replace(":", "").str.pad_end(5, "0")
        fields["month" if name == "name" else name] = part.cast(pl.Float64, strict=False).to_numpy()
    if "year" in fields:
        fields["year"] = _with_century(fields["year"])
    return fields


def _with_century(years: Array) -> Array:
    """Two digits mean 1940 to 2039, or earlier if the years run on from before 1940 to 1999."""
    present, first = set(np.unique(years[years < 100]).tolist()), 40
    while {99, first, first - 1} <= present:
        first -= 1
    return years + np.select([years < first, years < 100], [2000, 1900], 0)


def _are_split_years(fields: dict[str, Array]) -> bool:
    """As 2010-11, 2011-12."""
    return len(fields["year"]) > 1 and bool(np.all((fields["year"] + 1) % 100 == fields["month"]))


def _times(fields: dict[str, Array]) -> Array:
    def whole(name: str, absent: int) -> Array:
        return np.nan_to_num(fields.get(name, np.array(absent)), nan=absent).astype(np.int64)

    if "serial" in fields:
        seconds = np.round(fields["serial"] * 86400).astype("timedelta64[s]")
        return np.datetime64("1899-12-30", "us") + seconds
    month = whole("month", 1) + 3 * (whole("quarter", 1) - 1) + 6 * (whole("semester", 1) - 1)
    months = (12 * (whole("year", 1970) - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (whole("day", 1) - 1)
    valid = ~np.isnan(fields["year"]) & (month >= 1) & (month <= 12)
    valid &= days.astype("datetime64[M]") == months
    if "week" in fields:  # the first week is the one with 4 January, and begins on a Monday
        days = days + 3 - (days.astype(np.int64) + 6) % 7 + 7 * (whole("week", 1) - 1)
        valid &= (fields["week"] >= 1) & (fields["week"] <= 53)
    times = days.astype("datetime64[us]")
    if "hour" in fields:
        times = times + _since_midnight(fields)
    return np.where(valid, times, np.datetime64("NaT", "us"))


def read_clock(cells: pl.Series) -> Array | None:
    """A column of times of day, as spans since midnight."""
    if not cells.str.contains(f"(?i)^{CLOCK}$").all():
        return None
    return _since_midnight(_fields(cells, CLOCK))


def _since_midnight(fields: dict[str, Array]) -> Array:
    """In UTC where a zone is given, unless every time is midnight and so only marks a day."""
    hour = np.where(np.isnan(fields["half"]), fields["hour"], fields["hour"] % 12 + fields["half"])
    seconds = np.nan_to_num(3600 * hour + 60 * fields["minute"]) + np.nan_to_num(fields["second"])
    if "zone" in fields and seconds.any():
        zone = np.nan_to_num(fields["zone"])
        seconds -= 3600 * np.trunc(zone / 100) + 60 * np.fmod(zone, 100)
    valid = ~((hour > 24) | (fields["minute"] > 59) | (fields["second"] > 60))
    return np.where(valid, np.round(seconds * 1e6), np.nan).astype("timedelta64[us]")


def _either_order(cells: pl.Series, fields: dict[str, Array], order: str | None) -> Dates:
    swapped = fields | {"day": fields["month"], "month": fields["day"]}
    readings = {"day-first": _times(fields), "month-first": _times(swapped)}
    if order in readings:
        return Dates(readings[order])
    differ = np.flatnonzero(readings["day-first"].view(int) != readings["month-first"].view(int))
    if not len(differ):
        return Dates(readings["day-first"])
    example = cells[int(differ[0])]
    failures = {name: np.isnat(times).sum() for name, times in readings.items()}
    spreads = {name: _unevenness(times) for name, times in readings.items()}
    best, other = sorted(readings, key=lambda name: (failures[name], spreads[name]))
    if failures[best] < failures[other]:
        reason = "the only way in which they parse"
    elif spreads[best] <= _EVEN < spreads[other] or 10 * spreads[best] < min(spreads[other], 41):
        reason = "which spaces them evenly"
    elif re.match(r"\d+\.", example):
        best, reason = "day-first", "as is usual with points"
    else:
        doubt = (
            f"Dates such as {example!r} could have the day or the month first. Say which with "
            "--dates day-first or --dates month-first."
        )
        return Dates(readings[best], doubt=doubt)
    note = f"Dates such as {example!r} were read {best}, {reason}. --dates overrides that."
    return Dates(readings[best], note=note)


def _unevenness(times: Array) -> float:
    """The longest step between days over the shortest. Random dates give a large figure."""
    steps = np.diff(np.unique(times[~np.isnat(times)].astype("datetime64[D]"))).astype(float)
    return float(steps.max() / steps.min()) if len(steps) > 1 else 1.0


def _shown(time: np.datetime64) -> str:
    return str(time.astype("datetime64[s]")).removesuffix("T00:00:00")
