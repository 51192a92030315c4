"""Writing tables as CSV. Labels stay text, files appear whole, and inputs are left alone."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dyads._base.errors import InputError

Columns = Sequence[tuple[str, Any]]  # each heading, with an array of numbers or a list of labels

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[+\-][0-9]*\.?[0-9]+$"


def require_free(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a folder that could not take these files."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{str(existing)!r} is not a folder that can be written to. Change --out.")
    sources = [source for source in inputs if source.exists()]
    for target in filter(os.path.exists, (folder / name for name in names)):
        if target.is_dir() or any(map(target.samefile, sources)):
            kind = "a folder" if target.is_dir() else "an input"
            raise InputError(f"Writing {str(target)!r} would overwrite {kind}. Change --out.")


def write_tables(folder: Path, tables: Mapping[str, Columns], inputs: Iterable[Path]) -> None:
    """Each table under its file name. None replaces an earlier file until all are written."""
    require_free(folder, tables, inputs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".dyads-", dir=folder) as staging:
            for name, columns in tables.items():
                with Path(staging, name).open("wb") as file:
                    _write(columns, file)
            for name in tables:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {str(folder)!r}: {error.strerror or error}.") from None


def _write(columns: Columns, file: Any) -> None:
    """The headings go out as a row of labels, so they may repeat."""
    headings = _labels([heading for heading, _ in columns]).to_frame().transpose()
    headings.write_csv(file, include_header=False)
    body = {
        str(j): pl.Series(cells, nan_to_null=True) if _is_numbers(cells) else _labels(cells)
        for j, (_, cells) in enumerate(columns)
    }
    # With no exponent, a whole number is written without a decimal point, as it was read.
    sizes = [np.abs(cells[cells != 0]) for _, cells in columns if _is_numbers(cells)]
    extreme = any(np.any((size < 1e-10) | (size > 1e20)) for size in sizes)
    pl.DataFrame(body).write_csv(
        file, include_header=False, float_scientific=None if extreme else False
    )


def _is_numbers(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"


def _labels(cells: Iterable[object]) -> pl.Series:
    text = pl.Series(
        [None if cell is None or cell == "" else str(cell) for cell in cells], dtype=pl.String
    )
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(risky, text)
