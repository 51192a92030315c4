"""Writing tables as CSV, in which labels stay text."""

import codecs
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from dyads._outofcore.arrays import row_ranges
from dyads._results.tables import ResultTable

Columns = Sequence[tuple[str, Any]]  # each heading, with an array of numbers or a list of labels

# A spreadsheet runs a cell that starts with one of these, or with its full-width form, unless the
# cell is a plain number.
_FORMULA = r"^\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|^[\t\r]"
_NUMBER = r"^[+\-][0-9]*\.?[0-9]+$"


def write_csv(table: ResultTable | Columns, file: BinaryIO) -> None:
    """Numbers get the shortest digits that read back exactly, and NaN an empty cell."""
    if isinstance(table, ResultTable):  # its numbers may not fit in memory
        headings, cells = zip(*table.label_columns(), strict=True)
        headings += tuple(table.number_columns(slice(0)))
        runs = row_ranges(table.values.shape)
    else:
        headings, cells = zip(*table, strict=True)
        runs = [slice(None)]
    columns = [x if isinstance(x, range) else _series(x) for x in cells]
    names = _series(headings)  # they go out as a row of labels, so they may repeat
    if any(
        x.dtype == pl.String and x.str.contains("[^[:ascii:]]").any()
        for x in (names, *columns)
        if not isinstance(x, range)
    ):
        file.write(codecs.BOM_UTF8)  # without which Excel assumes another encoding
    file.write(names.to_frame().transpose().write_csv(include_header=False).encode())
    for rows in runs:
        numbers = table.number_columns(rows).values() if isinstance(table, ResultTable) else ()
        _write_rows([*(_series(column[rows]) for column in columns), *map(_series, numbers)], file)


def _write_rows(columns: list[pl.Series], file: BinaryIO) -> None:
    body = pl.DataFrame({str(j): column for j, column in enumerate(columns)})
    # With no exponent, a whole number is written without a decimal point, as it was read.
    sizes = np.abs(body.select(pl.selectors.float()).to_numpy())
    extreme = np.any((sizes > 1e20) | ((sizes > 0) & (sizes < 1e-10)))
    file.flush()
    body.write_csv(file, include_header=False, float_scientific=None if extreme else False)


def _series(cells: Iterable[object]) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if isinstance(cells, range):
        return pl.int_range(cells.start, cells.stop, cells.step, eager=True)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return pl.Series(cells, nan_to_null=True)
    text = pl.Series(
        [None if cell is None else str(cell) or None for cell in cells], dtype=pl.String
    )
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(risky, text)
