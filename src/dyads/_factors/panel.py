"""From the user's table to series in the order of their dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError, noted
from dyads._base.labels import Labelled, Labels, counted
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._factors import dates
from dyads._factors.dates import Moment
from dyads._factors.spacing import Spacing, instant
from dyads._factors.transforms import LOGS, outside_domain
from dyads._matrices.intake import refuse_placed, storage_of
from dyads._matrices.matrix import Matrix

_YEARS = range(1000, 3000)


@dataclass(frozen=True)
class Panel:
    """The row names are the dates, if the table has any."""

    values: Array
    labels: Labels
    date_name: str = "row"
    codes: Array | None = None  # FRED-MD's row of transforms

    @cached_property
    def moments(self) -> list[Moment] | None:
        return _moments(self.labels.row_names, any(self.labels.index_names))

    @cached_property
    def spacing(self) -> Spacing:
        return Spacing.of(self.moments or range(len(self.values)))

    def on_grid(self) -> Array:
        """In float64, with an empty row for each date that was skipped."""
        places = self.spacing.places
        grid = np.full((places[-1] + 1, self.values.shape[1]), np.nan)
        grid[places] = self.values
        return grid

    def following(self, count: int) -> tuple[Any, ...]:
        """The next dates, in the form of the last. Rows without dates are numbered on."""
        later, names = self.spacing.following(count), self.labels.row_names
        if self.moments is None or names is None:
            return tuple(later)
        return tuple(dates.label_like(names[-1], when) for when in later)

    def taken(self, rows: Any) -> "Panel":
        def pick(cells: Any) -> Any:
            return None if cells is None else tuple(cells[i] for i in rows)

        labels = self.labels
        columns = {name: pick(cells) for name, cells in labels.label_columns.items()}
        labels = replace(
            labels,
            row_names=pick(labels.row_names),
            lines=pick(labels.lines),
            label_columns=columns,
        )
        return replace(self, values=self.values[rows], labels=labels)

    def date(self, i: int) -> str:
        """How a message names row i."""
        if self.moments is None or (names := self.labels.row_names) is None:
            return self.labels.row(i)
        line = "" if self.labels.lines is None else f" ({self.labels.row(i)})"
        return f"{dates.shown(names[i])}{line}"

    def require_domain(self, transform: tuple[str, ...]) -> None:
        for i, j in np.argwhere(outside_domain(self.values, transform))[:1].tolist():
            need = "positive values" if transform[j] in LOGS else "values other than zero"
            raise InputError(
                f"The value of {self.labels.column(j)} at {self.date(i)} is {self.values[i, j]:g}, "
                f"but the transform {transform[j]} needs {need}. Correct it, or use diff."
            )


def read_panel(table: Labelled, notes: list[str]) -> Panel:
    refuse_placed(table.values, "A factor model")
    storage, labels = storage_of(table)
    if storage.dtype.kind == "c":
        raise InputError("A factor model takes real series, not complex ones.")
    periods, series = storage.shape
    job = f"A factor model of {periods:,} dates and {series:,} series"
    require_memory(96.0 * periods * series, job, "Use pca, which leaves the data as it is stored.")
    panel = Panel(Matrix(storage, Meter()).to_array().astype(storage.dtype, copy=False), labels)
    panel = _in_order(_with_dates(_without_codes(panel)), notes)
    for i, j in np.argwhere(np.isinf(panel.values))[:1].tolist():
        raise InputError(
            f"The value of {labels.column(j)} at {panel.date(i)} is {panel.values[i, j]}. Replace "
            "it, or make it a gap (NaN)."
        )
    return panel


def spacing_notes(panel: Panel) -> list[str]:
    spacing, names = panel.spacing, panel.labels.row_names
    if panel.moments is None:
        unread = "The labels were not read as dates, so the rows were taken in order, a step apart."
        return [] if names is None else [unread]
    if not spacing.regular:
        return [noted("The dates are unevenly spaced. The model takes the rows as one step apart.")]
    if skipped := int(spacing.places[-1]) + 1 - len(panel.values):
        before = panel.date(int(np.argmax(np.diff(spacing.places) > 1)))
        return [f"Taken as gaps: {counted(skipped, 'date')} with no row, the first after {before}."]
    return []


def _without_codes(panel: Panel) -> Panel:
    """FRED-MD has a row of transforms under its header. FRED-QD has a row of flags above that."""
    for cells in (panel.labels.row_names or (), *panel.labels.label_columns.values()):
        heads = [str(cell).strip(": ").lower() for cell in cells[:2]]
        if heads[:1] == ["transform"] or heads == ["factors", "transform"]:
            row = heads.index("transform")
            if row + 1 == len(cells):
                raise InputError("The table has no dates under its row of transforms.")
            return replace(panel.taken(range(row + 1, len(cells))), codes=panel.values[row])
    return panel


def _with_dates(panel: Panel) -> Panel:
    """Make the dates the row names. Real dates are preferred to numbers."""
    labels, found = panel.labels, []
    index = {str(labels.index_names[0] or "row"): labels.row_names} if labels.index_names else {}
    for name, cells in (*index.items(), *labels.label_columns.items(), ("row", labels.row_names)):
        own, cells = cells is labels.row_names, cells and dates.spelled_out(cells)
        given = [cell for cell in cells or () if not dates.is_blank(cell)]
        named = name in index and any(labels.index_names)
        if cells and 2 * len(given) > len(cells) and (moments := _moments(given, named)):
            found.append((name, cells, own))
            if dates.kind(moments[0]) != "numbers":
                del found[:-1]
                break
    if not found:
        return panel
    name, cells, own = found[0]
    labels = replace(
        labels,
        row_names=cells,
        index_names=labels.index_names if own else (),
        label_columns={key: x for key, x in labels.label_columns.items() if key != name},
    )
    blank = np.array([dates.is_blank(cell) for cell in cells])
    for i in np.flatnonzero(blank & ~np.isnan(panel.values).all(axis=1))[:1].tolist():
        place = f"row {i}" if labels.lines is None else labels.row(i)
        raise InputError(f"There are values but no date at {place}. Give it a date, or drop it.")
    panel = replace(panel, labels=labels, date_name=name)
    return panel.taken(np.flatnonzero(~blank)) if blank.any() else panel


def _moments(cells: Sequence[Any] | None, named: bool) -> list[Moment] | None:
    """Whole numbers are dates if they are years, a named index, or evenly rising. Others may be
    what sorting or joining left of a frame's row numbers."""
    found = dates.moments(cells) if cells else None
    if not found or named or dates.kind(found[0]) != "numbers":
        return found
    even = len({b - a for a, b in pairwise(found)}) == 1 and found[1] > found[0]
    return found if even or all(when in _YEARS for when in found) else None


def _in_order(panel: Panel, notes: list[str]) -> Panel:
    if panel.moments is None:
        return panel
    instants = list(map(instant, panel.moments))
    order = sorted(range(len(instants)), key=instants.__getitem__)
    for a, b in pairwise(order):
        if instants[a] == instants[b]:
            first, second = panel.values[[a, b]]
            j = int(np.argmax(np.abs(first - second) > 0))
            lines = panel.labels.lines
            places = f"rows {a} and {b}" if lines is None else f"lines {lines[a]} and {lines[b]}"
            date = dates.shown((panel.labels.row_names or ())[a])
            raise InputError(
                f"The date {date} is repeated, at {places}: "
                f"{panel.labels.column(j)} has {first[j]:g} and {second[j]:g}. Keep one row for "
                "each date, and one column for each series."
            )
    if order == sorted(order):
        return panel
    notes.append(noted("The dates were not in order. The rows were sorted, earliest first."))
    return panel.taken(order)
