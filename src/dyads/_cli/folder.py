"""What ``--out`` writes, and the record by which it knows its own files again."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from dyads._base.errors import InputError
from dyads._base.staging import Writer, require_free, write_files
from dyads._persist.archive import write_model
from dyads._results.result import Result, tables_of, without_rows
from dyads._results.stored import is_storable

_RECORD, _MODEL = ".dyads.json", "model.npz"


def write_folder(
    folder: Path,
    result: Result,
    tables: Mapping[str, Any],
    inputs: Sequence[Path],
    color: str | None,
    applying: bool,
) -> list[str]:
    """The report, the model and each table, all or none. Returns their names.

    A fit replaces all that dyads wrote here. `apply` replaces only its own earlier output.
    """
    own, writers = _own_files(folder), _writers(result, tables, inputs[0], color)
    if applying:
        of_fit = {name for name, entry in own.items() if entry["by"] == "fit"} - {_MODEL}
        writers = {f"applied_{x}" if x in of_fit else x: write for x, write in writers.items()}
    by = "apply" if applying else "fit"
    replaced = {name for name, entry in own.items() if not applying or entry["by"] == by}
    require_free(folder, writers, inputs)
    if foreign := [name for name in writers if (folder / name).exists() and name not in replaced]:
        raise InputError(
            f"{str(folder / foreign[0])!r} is not from an earlier run of this kind, or was changed "
            "since. Move it, or give --out another folder."
        )
    sources = {path.resolve() for path in inputs}
    stale = {x for x in replaced - {*writers, _MODEL} if (folder / x).resolve() not in sources}
    record = {name: entry for name, entry in own.items() if name not in stale}

    def recorded(name: str, file: BinaryIO) -> None:
        writers[name](file)
        file.flush()
        record[name] = {"by": by, "sha256": _digest(Path(file.name))}

    staged: dict[str, Writer] = {name: partial(recorded, name) for name in writers}
    write_files(folder, staged | {_RECORD: lambda file: file.write(json.dumps(record).encode())})
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    for left in folder.glob(".dyads-*"):  # by a run that was killed
        shutil.rmtree(left, ignore_errors=True)
    return list(writers)


def _writers(
    result: Result, tables: Mapping[str, Any], source: Path, color: str | None
) -> dict[str, Writer]:
    from dyads._report.page import write_page  # matplotlib and polars are slow to load
    from dyads._results.csv import write_csv

    title = "standard input" if str(source) == "-" else source.name
    writers: dict[str, Writer] = {"report.html": partial(write_page, result, title, color)}
    if is_storable(result):
        writers[_MODEL] = partial(write_model, without_rows(result))
    for name, table in {**tables_of(result), **tables}.items():
        writers[f"{name}.csv"] = partial(write_csv, table)
    return writers


def _own_files(folder: Path) -> dict[str, dict[str, str]]:
    """Those that are still as dyads wrote them. A damaged record vouches for none."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        present = {path.name for path in folder.iterdir() if path.is_file()}
        return {
            name: {"by": entry["by"], "sha256": entry["sha256"]}
            for name, entry in record.items()
            if name in present and _digest(folder / name) == entry["sha256"]
        }
    except (OSError, ValueError, AttributeError, KeyError, TypeError):
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
