"""From a command's flags to a call on the file's table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, position_of
from dyads._base.progress import Progress
from dyads._cli.output import run
from dyads._files.layout import TextOptions


def take_file_flags(given: dict[str, Any]) -> tuple[Path, TextOptions, bool]:
    """Remove the flags about reading and printing, and return them as `run` takes them."""
    reading = {name: given.pop(name) for name in ("encoding", "separator", "decimal", "header")}
    options = TextOptions(**reading, labels=tuple(given.pop("labels") or ()))
    return given.pop("file"), options, given.pop("as_json")


def run_on_table(given: dict[str, Any], function: Any, weights: str | None = None) -> None:
    """Call `function` on the file, with every flag that is not about reading or printing."""

    def analyse(table: Labelled, progress: Progress) -> Any:
        if weights is not None:
            table, given["weights"] = _take_column(table, weights)
        return function(table, **given, progress=progress), table.values.shape

    run(*take_file_flags(given), analyse)


def _take_column(table: Labelled, name: str) -> tuple[Labelled, Any]:
    names = table.labels.column_names
    if names is None or name in table.labels.label_columns:
        raise InputError(
            f"--weights needs a numeric column of a text file, and {name!r} is not one."
        )
    j = position_of(name, names)
    labels = replace(table.labels, column_names=names[:j] + names[j + 1 :])
    return Labelled(np.delete(table.values, j, axis=1), labels), table.values[:, j]
