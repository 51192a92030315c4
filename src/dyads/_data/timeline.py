"""The time index of a table whose rows are in order: its spacing, and the dates that follow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.notes import caution, note
from dyads._data.dates import is_time_heading, read_dates, resembles_dates, shown
from dyads._data.moments import Moments, labels_like, moments_of
from dyads._data.spacing import Spacing, instant

_YEARS = range(1000, 3000)


@dataclass(frozen=True)
class Timeline:
    """The row names are the dates, if the table has any. Other rows are one step apart."""

    labels: Labels
    length: int

    @cached_property
    def moments(self) -> Moments | None:
        found = moments_of(names) if (names := self.labels.row_names) else None
        if found is None or not are_times(found, any(self.labels.index_names)):
            return None
        return found if all(a < b for a, b in pairwise(map(instant, found.values))) else None

    @cached_property
    def spacing(self) -> Spacing:
        return Spacing.of(self.moments.values if self.moments else range(self.length))

    def following(self, count: int) -> tuple[Any, ...]:
        """The next dates, spelled as the old ones are. Rows without dates are numbered on."""
        later, names = self.spacing.following(count), self.labels.row_names
        if self.moments is None or names is None:
            return tuple(later)
        return labels_like(names, self.moments.spelling, later)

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
