"""What ``--out`` writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dyads._base.result import Result
from dyads._base.staging import Writer, write_files
from dyads._files.description import RESULTS
from dyads._files.saved import write_model


def write_folder(
    folder: Path,
    result: Result,
    tables: Mapping[str, Any],
    inputs: Sequence[Path],
    color: str | None,
) -> list[str]:
    """The report, the model and each table, all or none. Returns their names."""
    from dyads._files.write import write_csv  # polars and matplotlib are slow to load
    from dyads._report.page import write_page

    source = "standard input" if str(inputs[0]) == "-" else inputs[0].name
    writers: dict[str, Writer] = {"report.html": partial(write_page, result, source, color)}
    if type(result) in RESULTS.values():
        writers["model.npz"] = partial(write_model, result)
    for name, table in {**result._tables(), **tables}.items():
        writers[f"{name}.csv"] = partial(write_csv, table)
    write_files(folder, writers, inputs)
    return list(writers)
