"""Adding rows to a model's panel."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._completion.intake import by_name, require_columns, with_gaps
from dyads._factors import dates
from dyads._factors.dates import Moment
from dyads._factors.panel import Panel, read_panel
from dyads._factors.spacing import instant


def extended(old: Panel, new_rows: Any, revise: bool, notes: list[str]) -> Panel:
    """The two in the order of their dates. Rows without dates follow the last date."""
    new = read_panel(by_name(with_gaps(_as_table(new_rows)), old.labels.column_names), notes)
    require_columns(new.values.shape[1], old.values.shape[1], "new rows")
    notes += new.labels.notes
    values = np.vstack([old.values, new.values]).astype(old.values.dtype)
    names, more = old.labels.row_names, new.labels.row_names
    if old.moments is None or names is None:
        names = None if names is None or more is None else names + more
        return replace(old, values=values, labels=replace(old.labels, row_names=names))
    later = _new_moments(old, new, dates.kind(old.moments[0]))
    places = {instant(when): i for i, when in enumerate(old.moments)}
    for i, when in enumerate(map(instant, later)):
        if when in places and not revise:
            raise InputError(
                f"The model already has the date {new.date(i)}. Pass only new dates, or "
                "revise=True to replace the old rows."
            )
        places[when] = len(old.values) + i
    names += tuple(dates.label_like(names[-1], when) for when in later)
    panel = replace(old, values=values, labels=replace(old.labels, row_names=names))
    panel = panel.taken([places[when] for when in sorted(places)])
    before, after = old.spacing, panel.spacing
    kept = after.regular and (before.unit, before.step) == (after.unit, after.step)
    if before.regular and not kept:
        raise InputError(
            f"The new dates, from {new.date(0)}, do not keep the spacing of the model's, whose "
            f"next is {dates.shown(old.following(1)[0])}."
        )
    return panel


def _as_table(rows: Any) -> Any:
    """One row may come alone, as a vector or as a row of a pandas frame."""
    if hasattr(rows, "to_frame") and hasattr(rows, "reindex"):
        return rows.to_frame().T
    if isinstance(rows, np.ndarray):
        return rows[None] if rows.ndim == 1 else rows
    return [rows] if isinstance(rows, list | tuple) and rows and np.ndim(rows[0]) == 0 else rows


def _new_moments(old: Panel, new: Panel, kind: str) -> list[Moment]:
    names = new.labels.row_names
    found = new.moments or dates.moments(names or ())
    if found and dates.kind(found[0]) == kind:
        return found
    row_numbers = found and dates.kind(found[0]) == "numbers" and new.date_name == "row"
    if names and not row_numbers:
        raise InputError(
            f"The model's rows are labelled by {kind}, and {names[0]!r} is not one. Convert the "
            "new rows' labels, or leave them out to follow the last date."
        )
    return old.spacing.following(len(new.values))
