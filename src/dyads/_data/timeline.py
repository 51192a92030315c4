"""The time index of a table whose rows are in order: its spacing, and the dates that follow."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._data.dates import is_time_heading, read_dates, resembles_dates, shown
from dyads._data.moments import Moment, Moments, labels_like, moments_of
from dyads._data.spacing import Spacing, instant, months_of

_YEARS = range(1000, 3000)
_USUAL_SEASONS = 4, 7, 12, 24

MOST_STEPS = 100_000  # past the last date


@dataclass(frozen=True)
class Timeline:
    """The row names are the dates, if the table has any. Other rows are one step apart."""

    labels: Labels
    length: int
    closes: bool = True  # whether nights and days off that the dates show are skipped

    @cached_property
    def moments(self) -> Moments | None:
        found = moments_of(names) if (names := self.labels.row_names) else None
        if found is None or not are_times(found, any(self.labels.index_names)):
            return None
        return found if all(a < b for a, b in pairwise(map(instant, found.values))) else None

    @cached_property
    def spacing(self) -> Spacing:
        return Spacing.of(self.moments.values if self.moments else range(self.length), self.closes)

    def following(self, count: int) -> tuple[Any, ...]:
        """The next dates, spelled as the old ones are. Rows without dates are numbered on."""
        later, names = self.spacing.following(count), self.labels.row_names
        if self.moments is None or names is None:
            return tuple(later)
        return labels_like(names, self.moments.spelling, later)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths that a season may have. Rows that are only counted may have any usual one."""
        spacing = self.spacing
        counted = (
            spacing.unit == "number" and spacing.step == 1 and spacing.moments[0] not in _YEARS
        )
        return _USUAL_SEASONS if counted else spacing.seasons

    def label(self, place: int) -> Any:
        """Of a place on the grid, which need not have a row."""
        names, places = self.labels.row_names, self.spacing.places
        if names is not None and place in places:
            return names[int(np.searchsorted(places, place))]
        when = self.spacing.after(place - int(places[-1]))
        if self.moments is None or names is None:
            return when
        return labels_like(names, self.moments.spelling, [when])[0]

    def place_of(self, label: Any) -> int:
        """On the grid, for a date in any spelling. A period stands for its first date."""
        spacing, names = self.spacing, self.labels.row_names or ()
        if self.moments is None and isinstance(label, str) and label in names:
            return names.index(label)
        when, last = self._moment(label), int(spacing.places[-1])

        def rank(x: Moment) -> Any:
            return months_of(x) // spacing.step if spacing.unit == "month" else instant(x)

        if rank(when) < rank(spacing.moments[0]):
            raise InputError(f"The date {label!r} is before the panel's first, {self.date(0)}.")
        if (row := bisect_left(spacing.moments, rank(when), key=rank)) < self.length:
            skipped = range(
                int(spacing.places[row - 1]) + 1 if row else 0, int(spacing.places[row])
            )
            return skipped.start + bisect_left(
                skipped, rank(when), key=lambda place: rank(spacing.after(place - last))
            )
        for steps in range(1, MOST_STEPS + 1):
            if rank(spacing.after(steps)) >= rank(when):
                return last + steps
        raise InputError(
            f"The date {label!r} is over {MOST_STEPS:,} steps ahead. Give a nearer one."
        )

    def _moment(self, label: Any) -> Moment:
        found, first = moments_of([label], earlier=self.moments), self.spacing.moments[0]
        when = found.values[0] if found else None
        if isinstance(first, datetime) and isinstance(when, int) and when in _YEARS:
            when = datetime(when, 1, 1)
        if when is None or isinstance(when, datetime) != isinstance(first, datetime):
            raise InputError(
                f"The date {label!r} was not understood. Give one like the panel's next, "
                f"{shown(self.following(1)[0])}."
            )
        if isinstance(when, datetime) and not (when.tzinfo and first.tzinfo):
            return when.replace(tzinfo=first.tzinfo)
        return when

    def date(self, i: int) -> str:
        """How a message names row i."""
        if self.moments is None or (names := self.labels.row_names) is None:
            return self.labels.row(i)
        line = "" if self.labels.lines is None else f" ({self.labels.row(i)})"
        return f"{shown(names[i])}{line}"

    def note_spacing(self) -> None:
        """For a model to which the distance between dates matters."""
        places = self.spacing.places
        if self.moments is None and self.labels.row_names is not None:
            self._refuse_unread_dates()
            note(
                "The labels were not read as dates, so the rows were taken in order, a step apart."
            )
        elif not self.spacing.regular:
            caution("The dates are unevenly spaced. The model takes the rows as one step apart.")
        elif skipped := int(places[-1]) + 1 - self.length:
            before = self.date(int(np.argmax(np.diff(places) > 1)))
            note(
                f"Taken as gaps: {counted(skipped, 'date')} with no row, the first after {before}."
            )

    def _refuse_unread_dates(self) -> None:
        """The rows' order may not be that of time, unless the labels are numbers that rise."""
        labels = self.labels
        if labels.reading.get("dates") == "none":
            return
        index = {str(labels.index_names[0]): labels.row_names or ()} if labels.index_names else {}
        for name, cells in (index | dict(labels.label_columns)).items():
            text = isinstance(cells[0], str) and name not in labels.categories
            if text and (is_time_heading(name) or resembles_dates(cells)) and not _rise(cells):
                dates = read_dates(list(map(str, cells)))
                cause = (
                    "could have the day or the month first"
                    if dates and dates.doubt
                    else "were not understood"
                )
                remedy = "add --dates none" if labels.from_file else "leave them out"
                raise InputError(
                    f"Dates such as {cells[0]!r} {cause}, so the order of the rows in time is not "
                    f"known. Write them as 2024-01-31, or {remedy} if the rows are in order, "
                    "earliest first."
                )


def _rise(cells: Sequence[Any]) -> bool:
    """As 1990.25, 1990.5 do, or "week 1", "week 2"."""
    found = [re.fullmatch(r"(\D*)(\d+\.?\d*)", str(cell)) for cell in cells]
    parts = [(match[1], float(match[2])) for match in found if match]
    return len(parts) == len(cells) and all(a[0] == b[0] and a < b for a, b in pairwise(parts))


def are_times(moments: Moments, named_index: bool) -> bool:
    """Whole numbers are if they are years, a named index, or evenly rising. Others may be what
    sorting or joining left of a frame's row numbers."""
    if named_index or moments.kind != "numbers":
        return True
    numbers = moments.values
    even = len({b - a for a, b in pairwise(numbers)}) == 1 and numbers[1] > numbers[0]
    return even or all(number in _YEARS for number in numbers)
