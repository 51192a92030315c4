"""What ``--out`` writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dyads._base.staging import Writer, write_files
from dyads._persist.archive import write_model
from dyads._results.result import Result, tables_of
from dyads._results.stored import is_storable


def write_folder(
    folder: Path,
    result: Result,
    tables: Mapping[str, Any],
    inputs: Sequence[Path],
    color: str | None,
) -> list[str]:
    """The report, the model and each table, all or none. Returns their names."""
    from dyads._report.page import write_page  # matplotlib and polars are slow to load
    from dyads._results.csv import write_csv

    source = "standard input" if str(inputs[0]) == "-" else inputs[0].name
    writers: dict[str, Writer] = {"report.html": partial(write_page, result, source, color)}
    if is_storable(result):
        writers["model.npz"] = partial(write_model, result)
    for name, table in {**tables_of(result), **tables}.items():
        writers[f"{name}.csv"] = partial(write_csv, table)
    write_files(folder, writers, inputs)
    return list(writers)
