"""Panels that come long, with a row for each date and series."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._base.memory import require_memory
from dyads._data.cells import cells_of_long_table, has_columns
from dyads._data.dates import is_time_heading
from dyads._data.file_dates import is_part_of_year
from dyads._data.table import Table, numeric_names, relabelled

CELLS = "pass cells=(date, series, value), or --cells DATE SERIES VALUE"


def is_long(data: Any, names: Sequence[Any]) -> bool:
    return has_columns(_flat(data, names), names)


def _flat(data: Any, names: Sequence[Any]) -> Any:
    indexed = {*names} & {*getattr(getattr(data, "index", None), "names", ())}
    return data.reset_index() if indexed else data


def widened(data: Any, names: Sequence[Any]) -> Table:
    """From the columns of the dates, the series and the values. Either may be in an index."""
    stored, labels, dtype, _ = cells_of_long_table(_flat(data, names), names)
    periods, series = stored.shape
    job = f"A panel of {periods:,} dates and {series:,} series"
    require_memory(8.0 * periods * series, job, "Check the order of cells: date, series, value.")
    values, cells, heading = np.full(stored.shape, np.nan, dtype), stored.tocoo(), str(names[0])
    values[cells.coords] = cells.data
    source = data.labels if isinstance(data, Table) else Labels()
    columns = {heading: labels.row_names or ()} if source.from_file else {}
    labels = replace(labels, label_columns=columns, order=(*columns, *(labels.column_names or ())))
    return Table(values, replace(labels, index_names=(heading,), from_file=source.from_file))


def with_one_history(table: Table) -> Table:
    """An index of units and dates must have one unit."""
    names, rows = table.labels.index_names, table.row_names or ()
    if len(names) < 2 or all(is_time_heading(x) or is_part_of_year(str(x)) for x in names):
        return table
    levels = list(zip(*rows, strict=True))
    if len(varying := [i for i, cells in enumerate(levels) if len(set(cells)) > 1]) > 1:
        raise InputError(
            f"The index has the levels {listing(names)}, so the rows are not one history. Give "
            f"each series a column, as unstack does, or {CELLS}."
        )
    level = varying[0] if varying else len(names) - 1
    return relabelled(table, row_names=levels[level], index_names=(names[level],))


def refuse_stacked(table: Table) -> None:
    """Rows without dates may still have a column of years that starts again for each unit."""
    columns = dict(zip(numeric_names(table), table.values.T, strict=True))
    for name, cells in (columns | dict(table.labels.label_columns)).items():
        if re.fullmatch(r"(?i)year|yr|date|jahr|année|año", str(name)):
            runs = 1 + sum(cells[i] != cells[i - 1] for i in range(1, len(cells)))
            if runs >= 2 * len(set(cells)):
                raise InputError(
                    f"Column {name!r} runs through its dates more than once, so the rows are not "
                    f"one history. For a long table, {CELLS}."
                )
