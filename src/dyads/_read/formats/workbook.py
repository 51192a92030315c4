"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._data.table import Table
from dyads._read.labelling import labelled_table
from dyads._read.numbers import NUMBER, matches
from dyads._read.options import ReadOptions
from dyads._read.text.body import table_of_cells
from dyads._read.text.cells import Cells


def read(source: Path | bytes, options: ReadOptions) -> Table:
    notes: list[str] = []
    cells = _sheet_cells(source, options, notes)
    return labelled_table(table_of_cells(cells, options, notes), options)


def _sheet_cells(source: Path | bytes, options: ReadOptions, notes: list[str]) -> Cells:
    """The sheet that was named, or else the first visible one that is largely numbers."""
    # Given a path, the library would go by its ending.
    book = fastexcel.read_excel(source if isinstance(source, bytes) else source.read_bytes())
    names = book.sheet_names
    if options.sheet is not None:
        return _cells(book, _position(options.sheet, names), options)
    found = []
    for position in range(len(names)):
        cells = _cells(book, position, options)
        numbers = np.sum(cells.kinds == NUMBER) * _is_visible(book, position, len(names))
        found.append((numbers, -position, cells))
        if numbers >= max(4, np.count_nonzero(cells.kinds) / 3):
            found = found[-1:]
            break
    _, position, cells = max(found, key=lambda entry: entry[:2])
    if len(names) > 1:
        notes.append(
            f"Read the sheet {names[-position]!r} of {listing(names)}. --sheet overrides that."
        )
    return cells


def _is_visible(book: Any, position: int, sheets: int) -> bool:
    return sheets == 1 or book.load_sheet(position, n_rows=0).visible == "visible"


def _position(sheet: str, names: list[str]) -> int:
    if sheet in names:
        return names.index(sheet)
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return int(sheet) - 1
    raise InputError(
        f"There is no sheet {sheet!r}. Give --sheet one of {listing(names, 30)} or its number."
    )


def _cells(book: Any, position: int, options: ReadOptions) -> Cells:
    """Loaded as text, numbers lose digits, so they are loaded as numbers too."""

    def load(dtype: str) -> pl.DataFrame:
        return book.load_sheet(position, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    frame = load("string")
    m, n = frame.shape
    if not m * n:
        return Cells.of(pl.Series(dtype=pl.String), np.arange(0), np.arange(0), "", options)
    by_rows = np.arange(m * n).reshape(n, m).T.ravel()
    text = pl.concat(frame.get_columns()).gather(by_rows)
    # A time of day comes with a date before it, and a date with a time after it.
    text = text.str.strip_prefix("1899-12-31 ").str.strip_suffix(" 00:00:00")
    cells = Cells.of(text, np.full(m, n), np.arange(1, m + 1), "", options)
    numbers = np.r_[load("float").to_numpy().ravel(), np.nan]
    stored = ~np.isnan(numbers) & (cells.kinds == NUMBER)
    if options.decimal == "," or matches(cells.text, r"\d,\d|^-?\d+\.\d\d0$|\d\.\d{3}\.").any():
        # A text such as "1.200" loads as a number too. Only true numbers load as truth values.
        stored[:-1] &= load("boolean").select(pl.all().is_not_null()).to_numpy().ravel()
    return replace(cells, plain=np.where(stored, numbers, cells.plain), stored=stored)
