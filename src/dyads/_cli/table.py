"""From a command's flags to a call on the file's table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, position_of
from dyads._base.progress import Progress
from dyads._base.result import Result
from dyads._cli.flags import Shared
from dyads._cli.output import run


def run_on_table(shared: Shared, fit: Callable[..., Result], weights: str | None = None) -> None:
    """Call ``fit(table, progress=...)``, with the column that `weights` names taken out."""

    def analyse(table: Labelled, progress: Progress) -> tuple[Result, tuple[int, ...]]:
        if weights is None:
            return fit(table, progress=progress), table.values.shape
        table, column = _take_column(table, weights)
        return fit(table, weights=column, progress=progress), table.values.shape

    options = shared.reading
    if weights is not None and options.columns:
        options = replace(options, columns=(*options.columns, weights))
    run(shared, analyse, options)


def _take_column(table: Labelled, name: str) -> tuple[Labelled, Any]:
    names = table.labels.column_names
    if names is None or name in table.labels.label_columns:
        raise InputError(f"--weights needs a numeric column with a name, and {name!r} is not one.")
    j = position_of(name, names)
    labels = replace(table.labels, column_names=names[:j] + names[j + 1 :])
    others = np.delete(np.arange(len(names)), j)
    return Labelled(table.values[:, others], labels), table.values[:, j]
