"""A file's columns of numbers that are ids, trends or codes. What they are for depends on the job.

The reader marks them, and leaves them among the numbers until a function takes the table.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from dyads._base.labels import listing
from dyads._data.table import Table, numeric_names, relabelled, with_columns


class Job(Enum):
    ANALYSIS = auto()  # ids and trends are labels
    MATRIX = auto()  # the same, unless the file is a bare matrix
    REGRESSION = auto()  # a trend is a predictor, and numbers with named values are categories
    LINEAR_SYSTEM = auto()  # a trend is a column, and so is all of a bare matrix
    AS_READ = auto()  # the caller names the columns that it needs


def for_job(table: Table, job: Job, roles: tuple[str, ...] = ()) -> Table:
    """Columns with a role, such as the target, stay as they are."""
    labels = table.labels
    if job is Job.AS_READ or not (labels.ids or labels.trends or labels.value_names):
        return table
    names, table = numeric_names(table), relabelled(table, ids=(), trends=())
    free = set(names) - set(roles)
    ids, trends = ([x for x in own if x in free] for own in (labels.ids, labels.trends))
    if job is Job.REGRESSION:
        named = {x: own for x, own in labels.value_names.items() if x in free}
        table, trends = _as_categories(table, named), []
        # A row's number is the predictor of a table that has no other.
        has_others = len(names) > len(ids) + len(roles) or table.labels.label_columns
        ids = ids if has_others else []
    elif job is not Job.ANALYSIS and labels.bare:
        return table
    trends = [] if job is Job.LINEAR_SYSTEM else trends
    if len(ids) + len(trends) == len(names) and job is not Job.REGRESSION:
        return table
    notes = [
        f"Taken as {kind}, not as data: {listing(own)}. --keep overrides that."
        for kind, own in (("an id", ids), ("the order in time", trends))
        if own
    ]
    table = as_labels(table, [*ids, *trends])
    aside = table.labels.not_categories | {*ids, *trends}
    return relabelled(table, notes=(*table.notes, *notes), not_categories=aside)


def as_labels(table: Table, chosen: list[str]) -> Table:
    """With these columns of numbers as text."""

    def text(values: list[float]) -> tuple[str, ...]:
        return tuple("" if x != x else f"{x:.15g}" if x % 1 else str(int(x)) for x in values)

    return _moved(table, dict.fromkeys(chosen, text))


def _as_categories(table: Table, value_names: Mapping[str, Mapping[float, str]]) -> Table:
    readers = {name: lambda x, own=own: tuple(map(own.get, x)) for name, own in value_names.items()}
    levels = {name: tuple(own[x] for x in sorted(own)) for name, own in value_names.items()}
    reading = {**table.labels.reading, **({"named_values": tuple(levels)} if levels else {})}
    categories = {**table.labels.categories, **levels}
    return relabelled(_moved(table, readers), categories=categories, reading=reading)


def _moved(table: Table, readers: Mapping[str, Any]) -> Table:
    labels, names = table.labels, numeric_names(table)
    moved = {
        x: readers[x](table.values[:, j].tolist()) for j, x in enumerate(names) if x in readers
    }
    if not moved:
        return table
    table = with_columns(table, np.flatnonzero([name not in moved for name in names]))
    every = {**moved, **labels.label_columns}
    columns = {name: every[name] for name in labels.order if name in every}
    # Words name a row better than numbers do.
    row_names = labels.row_names or next(iter(columns.values()))
    time_columns = labels.time_columns & set(table.column_names or ())
    return relabelled(table, label_columns=columns, row_names=row_names, time_columns=time_columns)
