"""Dates as offices, banks and statistical programs spell them: reading them, and writing more.

Telling whether text looks like dates needs no polars, so that is imported only to parse them.
"""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING

import numpy as np

from dyads._base.arrays import Array

if TYPE_CHECKING:
    import polars as pl

TRANSFORM = r"(?i)transform:?"  # the row of FRED-MD and FRED-QD that stands above the dates
TIME_HEADING = (
    r"(?:\w*[ _]|sas|ref)?(?:date|period)|time|timestamp|datetime|datum|fecha|day|month|quarter"
    r"|year|yr|jahr|année|año"
)

# A spelling is a regular expression in lower case, with the `_FIELDS` in it.
_ISO = "%A%Y[-/.m]%m[-/.d]%d%T"
_ORDERS = {"day-first": "%A%d[-/.]%m[-/.]%y%T", "month-first": "%A%m[-/.]%d[-/.]%y%T"}
_YEAR_MONTH, _SPLIT_YEAR = "%Y(?:[-/:]|[- ]?m)%m", "%Y[-/:]%e"
_SPELLINGS = (
    _ISO,
    *_ORDERS.values(),
    r"%A%d%o\.?(?:[-/ ]| of | de )?%b(?:[-/ ]|, | de )?%y%T",
    "%A%b[-/ ] ?%d%o(?:, ?| |[-/])%y%T",
    "%A%b +%d%T %Y",  # as C's ctime gives it
    "%Y[-/ ]%b[-/ ]%d%T",
    _YEAR_MONTH,
    "%m[-/]%Y",
    "%Y[-/ ]?%b",
    "%b(?:[-/ ]|, | de )?%y",
    "%Y[-/:. ]?[qtk]0?%q",
    "[qt]%q[-/ ]?%y",
    "%qq[-/ ]?%y",
    "%Y[- ]?[sh]%h",
    "%Y[- ]?w%V",
)
_WHERE_EXPECTED = (  # these could as well be numbers or codes
    r"(?:x|y|yr|f|fy)?%Y(?:\.0| \[yr%J\]| ?\(?[a-z*]\)?)?",
    r"x?%Y\.?%M",
    r"x?%Y\.?%M\.?%D",
    "%s",
)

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
_CLOCK = r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?(?P<noon>[ap]m)?"
_WEEKDAYS = (
    "mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son"
    "|lun|mardi|mer|jeu|ven|dim|martes|mié|jue|vie|sáb|dom"
)
_FIELDS = {
    "%A": rf"(?:(?:{_WEEKDAYS})[a-zéá]{{0,7}}\.?,? (?:the |den )?)?",
    "%o": "(?:st|nd|rd|th|er)?",
    "%Y": r"(?P<year>[12]\d{3})",
    "%y": r"(?P<year>[12]\d{3}|\d\d)",
    "%J": r"(?P<year_again>\d+)",
    "%e": r"(?P<next_year>\d\d)",
    "%h": "(?P<half>[12])",
    "%q": "(?P<quarter>[1-4])",
    "%m": r"(?P<month>\d\d?)",
    "%M": r"(?P<month>\d\d)",
    "%b": rf"(?P<name>(?P<stem>{'|'.join(_MONTHS)})[a-zéû]{{0,7}})\.?",
    "%V": r"(?P<week>\d\d?)",
    "%d": r"(?P<day>\d\d?)",
    "%D": r"(?P<day>\d\d)",
    "%T": rf"(?:(?:t|,? +| at ){_CLOCK} ?(?:z|utc|gmt|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?",
    "%s": r"(?P<serial>[1-6]\d{4}(?:\.\d+)?)",  # a spreadsheet's count of days
}
_STRFTIME = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
_LIKE_A_DATE = (
    r"(?i)(?<!\d)(?:1[6-9]|20)\d\d(?!\d)|\d\d?[-/.]\d\d?[-/.]\d\d"
    rf"|\d\W?(?:{'|'.join(_MONTHS)})|\b(?:{'|'.join(_MONTHS)})\w*\W*\d"
)
_SAMPLE = 40
EVEN = 1.15  # the longest step over the shortest, which is 31/28 for months


@dataclass(frozen=True)
class Dates:
    times: Array  # NaT where a cell is no date in the column's spelling
    spelling: str
    note: str | None = None
    doubt: str | None = None  # why `times` cannot be trusted

    @property
    def periods(self) -> bool:
        return is_period(self.spelling)

    @property
    def counts_days(self) -> bool:
        """Whether they are a spreadsheet's serial numbers."""
        return self.spelling == "%s"

    @property
    def sound(self) -> bool:
        return not (self.doubt or np.isnat(self.times).any())


@functools.cache
def _pattern(spelling: str) -> re.Pattern[str]:
    return re.compile(re.sub("%.", lambda field: _FIELDS[field[0]], spelling), re.IGNORECASE)


def is_period(spelling: str) -> bool:
    """Whether it is that of a week or a longer period, which stands for its first day."""
    return not _pattern(spelling).groupindex.keys() & {"day", "serial"}


def is_time_heading(name: object) -> bool:
    return bool(re.fullmatch(TIME_HEADING, str(name), re.IGNORECASE))


def looks_like_date(text: str) -> bool:
    return any(_pattern(spelling).fullmatch(text) for spelling in _SPELLINGS)


def resembles_dates(cells: Sequence[object]) -> bool:
    """Whether most have a year, a month's name or the digits of a date, in whatever spelling."""
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    return 2 * sum(bool(re.search(_LIKE_A_DATE, str(x))) for x in sample) > len(sample)


def mostly_dates(cells: Sequence[object]) -> bool:
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    return 2 * sum(isinstance(x, str) and looks_like_date(x) for x in sample) > len(sample)


def read_dates(
    cells: "Sequence[str] | pl.Series",
    order: str | None = None,
    *,
    expected: bool = False,
    beside: Sequence[object] = (),
) -> Dates | None:
    """The column in the spelling that most of it has, or None if it is not one of dates.

    Where dates are `expected`, bare digits count too. With no `order` of day and month, the one
    that spaces the dates evenly wins, together with the dates that they stand `beside`.
    """
    sample = list(cells[:: 1 + len(cells) // _SAMPLE])
    if not any(re.search(r"\d", text) for text in sample):
        return None
    counts = {
        spelling: sum(bool(_pattern(spelling).fullmatch(text)) for text in sample)
        for spelling in (*_SPELLINGS, *(_WHERE_EXPECTED if expected else ()))
    }
    spelling = max(counts, key=counts.__getitem__)
    if 2 * counts[spelling] <= len(sample):
        return None
    if spelling in _ORDERS.values():
        return read_as(cells, _ORDERS[order]) if order in _ORDERS else _either_order(cells, beside)
    could_be_split = spelling == _YEAR_MONTH and len(cells) > 1
    if could_be_split and (years := read_as(cells, _SPLIT_YEAR)).sound:
        return years
    dates = read_as(cells, spelling)
    if spelling == _ISO or (dates.periods and "%M" not in spelling):
        return dates
    first = shown(dates.times[0].astype("datetime64[s]"))
    return replace(dates, note=f"Dates such as {cells[0]!r} were read as {first}.")


def read_as(cells: "Sequence[str] | pl.Series", spelling: str) -> Dates:
    import polars as pl

    text = pl.Series(cells, dtype=pl.String)
    times = _as_typed(text, spelling)
    return Dates(_by_fields(text, spelling) if times is None else times, spelling)


def _as_typed(cells: "pl.Series", spelling: str) -> Array | None:
    """The quick way, for days that are all typed as the first is, in fields that polars knows."""
    first = _pattern(spelling).fullmatch(cells[0])
    fields = {name for name, text in first.groupdict().items() if text} if first else set()
    if not (first and "day" in fields and fields <= _STRFTIME.keys() and len(first["year"]) == 4):
        return None
    form = _rewritten(first, _STRFTIME)
    times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return times.to_numpy() if times.dt.year().is_between(1000, 2999).sum() == len(times) else None


def _by_fields(cells: "pl.Series", spelling: str) -> Array:
    """Each cell is taken apart, and handed to polars as the first day of its period."""
    import polars as pl

    fields = _fields(cells, _pattern(spelling).pattern)
    if "serial" in fields:
        seconds = np.round(fields["serial"].to_numpy() * 86400).astype("timedelta64[s]")
        return np.datetime64("1899-12-30", "us") + seconds
    year, month, form = _with_century(fields["year"]), fields.get("month", 1), "%Y-%m-%d"
    if "next_year" in fields:
        year = year.scatter(((year + 1) % 100).ne_missing(fields["next_year"]).arg_true(), None)
    for name, months in ("stem", 1), ("quarter", 3), ("half", 6):
        if name in fields:
            month = months * (fields[name] - 1) + 1
    if "week" in fields:
        month, form = fields["week"], "%G-%V-%u"
    parts = (pl.lit(part).cast(pl.Int32) for part in (year, month, fields.get("day", 1)))
    days = pl.format("{}-{}-{}", *parts).str.to_datetime(form, time_unit="us", strict=False)
    times = pl.select(days).to_series().to_numpy()
    return times + _since_midnight(fields) if "hour" in fields else times


def _fields(cells: "pl.Series", pattern: str) -> dict[str, "pl.Series"]:
    """Each named part of the pattern as numbers, with null where a cell lacks it."""
    parts = cells.str.to_lowercase().str.extract_groups(f"^{pattern}$").struct.unnest().to_dict()
    for name, codes in ("stem", _MONTHS), ("noon", {"am": 0, "pm": 12}):
        if name in parts:
            parts[name] = parts[name].replace_strict(codes, default=None, return_dtype=float)  # type: ignore[arg-type]
    if "zone" in parts:
        parts["zone"] = parts["zone"].str.replace(":", "").str.pad_end(5, "0")
    return {name: part.cast(float, strict=False) for name, part in parts.items()}


def _with_century(years: "pl.Series") -> "pl.Series":
    """Two digits mean 1940 to 2039, or earlier if the years run on from before 1940 to 1999."""
    present, first = set(years.unique()), 40
    while {99, first, first - 1} <= present:
        first -= 1
    return years + 1900 * (years < 100).cast(float) + 100 * (years < first).cast(float)


def read_clock(cells: Sequence[object]) -> Array | None:
    """A column of times of day, as spans since midnight."""
    if not all(isinstance(x, str) and _pattern(_CLOCK).fullmatch(x) for x in cells):
        return None
    import polars as pl

    return _since_midnight(_fields(pl.Series(cells), _CLOCK))


def _since_midnight(parts: Mapping[str, "pl.Series"]) -> Array:
    """In UTC where a zone is given, unless every time is midnight and so only marks a day."""
    fields = {name: part.to_numpy() for name, part in parts.items()}
    hour = np.where(np.isnan(fields["noon"]), fields["hour"], fields["hour"] % 12 + fields["noon"])
    seconds = np.nan_to_num(3600 * hour + 60 * fields["minute"]) + np.nan_to_num(fields["second"])
    if "zone" in fields and seconds.any():
        zone = np.nan_to_num(fields["zone"])
        seconds -= 3600 * np.trunc(zone / 100) + 60 * np.fmod(zone, 100)
    valid = ~((hour > 24) | (fields["minute"] > 59) | (fields["second"] > 60))
    return np.where(valid, np.round(seconds * 1e6), np.nan).astype("timedelta64[us]")


def _either_order(cells: "Sequence[str] | pl.Series", beside: Sequence[object]) -> Dates:
    readings = {order: read_as(cells, spelling) for order, spelling in _ORDERS.items()}
    times = {order: dates.times for order, dates in readings.items()}
    differ = np.flatnonzero(times["day-first"].view(int) != times["month-first"].view(int))
    if not len(differ):
        return readings["day-first"]
    example, known = cells[int(differ[0])], np.array(beside, "datetime64[us]")
    failures = {order: np.isnat(times[order]).sum() for order in times}
    spreads = {order: _unevenness(np.concatenate([known, times[order]])) for order in times}
    best, other = sorted(times, key=lambda order: (failures[order], spreads[order]))
    if failures[best] < failures[other]:
        reason = "the only way in which they parse"
    elif spreads[best] <= EVEN < spreads[other] or 10 * spreads[best] < min(spreads[other], 41):
        reason = "which spaces them evenly"
    elif re.match(r"\d+\.", example):
        best, reason = "day-first", "as is usual with points"
    else:
        doubt = (
            f"Dates such as {example!r} could have the day or the month first. Say which with "
            "--dates day-first or --dates month-first."
        )
        return replace(readings[best], doubt=doubt)
    note = f"Dates such as {example!r} were read {best}, {reason}. --dates overrides that."
    return replace(readings[best], note=note)


def _unevenness(times: Array) -> float:
    """The longest step between days over the shortest. Random dates give a large figure."""
    steps = np.diff(np.unique(times[~np.isnat(times)].astype("datetime64[D]"))).astype(float)
    return float(steps.max() / steps.min()) if len(steps) > 1 else 1.0


def as_objects(times: Array) -> tuple[object, ...]:
    """Python's dates, or its datetimes if any has a time of day."""
    days = times.astype("datetime64[D]")
    if not np.array_equal(days, times):
        return tuple(times.tolist())
    first, last = days.min(), days.max()
    if last - first >= np.timedelta64(len(days), "D"):
        return tuple(days.tolist())
    calendar = np.arange(first, last + 1).astype(object)  # one object a day, not one a row
    return tuple(calendar[(days - first).astype(np.intp)].tolist())


def spelled(moments: Sequence[datetime], spelling: str, examples: Iterable[str]) -> list[str]:
    """As the last example is typed. The others show whether it pads numbers and shortens names."""
    found = [match for text in examples if (match := _pattern(spelling).fullmatch(text))]
    seen = [(name, text) for match in found for name, text in match.groupdict().items() if text]
    unpadded = {name for name, text in seen if len(text) == 1}
    unpadded |= {"day", "month"} if {"day", "month"} & unpadded and "%b" not in spelling else set()
    in_full = any(name == "name" and len(text) > len("sept") for name, text in seen)
    last = found[-1].groupdict()
    if last.get("zone") and any(when.time() != time() for when in moments):
        zone = time.fromisoformat(f"00:00{last['zone']}").utcoffset() or timedelta()
        moments = [when + zone for when in moments]

    def one(when: datetime) -> str:
        year = when.isocalendar().year if "week" in last else when.year
        numbers = {
            "next_year": (year + 1) % 100,
            "half": (when.month + 5) // 6,
            "quarter": (when.month + 2) // 3,
            "month": when.month,
            "week": when.isocalendar().week,
            "day": when.day,
            "hour": (when.hour % 12 or 12) if last.get("noon") else when.hour,
            "minute": when.minute,
        }
        texts = {name: str(x).zfill(1 if name in unpadded else 2) for name, x in numbers.items()}
        texts["year"] = texts["year_again"] = str(year)[-len(last["year"]) :]
        texts["second"] = f"{when:%S.%f}000"[: len(last.get("second") or "")]
        for name, word in (
            ("name", when.strftime("%B" if in_full else "%b")),
            ("noon", f"{when:%p}"),
        ):
            typed = last.get(name) or ""
            texts[name] = (
                word.upper() if typed.isupper() else word.lower() if typed.islower() else word
            )
        return _rewritten(found[-1], texts)

    return list(map(one, moments))


def _rewritten(match: re.Match[str], texts: Mapping[str, str]) -> str:
    """The text that was matched, with these in place of its fields."""
    text = match.string
    present = [name for name, field in match.groupdict().items() if field and name in texts]
    for name in sorted(present, key=match.start, reverse=True):
        text = text[: match.start(name)] + texts[name] + text[match.end(name) :]
    return text


def shown(label: object) -> str:
    """A date without a time of midnight."""
    return re.sub("[ T]00:00:00$", "", str(label))
