"""The cells of a delimited file, each as text and, where it is one, as a number."""

import csv
import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._files.layout import Layout, rows_of
from dyads._files.numbers import MISSING, bare, find_decimal, plain_numbers, with_decimal


@dataclass(frozen=True)
class Cells:
    """Rows and columns that are not blank. A filled cell is a number, text, or a mark for a gap."""

    text: pl.Series  # every cell of the file's table
    places: tuple[Array, Array]  # a cell's place in `text` is its row's plus its column's
    numbers: Array
    filled: Array
    is_text: Array
    lines: Array
    short_header: bool  # the first row has one field less than the second

    @property
    def is_number(self) -> Array:
        return np.asarray(~np.isnan(self.numbers))

    @property
    def numeric_columns(self) -> Array:
        """Those with at least as many numbers as texts."""
        numbers = self.is_number.sum(axis=0)
        return (numbers > 0) & (numbers >= self.is_text.sum(axis=0))

    def rows(self, rows: slice | Array) -> "Cells":
        return replace(
            self,
            places=(self.places[0][rows], self.places[1]),
            numbers=self.numbers[rows],
            filled=self.filled[rows],
            is_text=self.is_text[rows],
            lines=self.lines[rows],
        )

    def text_of_row(self, i: int) -> list[str]:
        return self.text.gather(self.places[0][i] + self.places[1]).to_list()

    def text_of_column(self, j: int) -> tuple[str, ...]:
        return tuple(self.text.gather(self.places[0] + self.places[1][j]).to_list())


def split_cells(text: str, layout: Layout, decimal: str | None, notes: list[str]) -> Cells:
    text = text.split("\n", layout.skipped)[-1]
    if layout.separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    cells, lines = _parse(text, layout)
    fields = layout.first_width
    cells = cells.str.strip_chars().fill_null("").alias("cell")
    shape = (len(lines), layout.width)
    numbers, is_text = (
        x.reshape(shape, order="F") for x in _numbers(cells, layout, decimal, notes)
    )
    filled = (cells != "").to_numpy().reshape(shape, order="F")
    rows, columns = np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))
    if rows.size and (blank := rows[-1] - rows[0] + 1 - len(rows)):
        notes.append(f"Skipped {counted(int(blank), 'blank row')} inside the table.")
    kept = np.ix_(rows, columns) if (len(rows), len(columns)) != shape else slice(None)
    return Cells(
        text=cells,
        places=(rows, columns * len(lines)),
        numbers=numbers[kept],
        filled=filled[kept],
        is_text=is_text[kept],
        lines=lines[rows],
        short_header=fields == columns[-1] == len(columns) - 1 and bool(filled[1:, fields].all()),
    )


def _parse(text: str, layout: Layout) -> tuple[pl.Series, Array]:
    """All cells column by column, and each row's line number."""
    frame = _by_polars(text, layout)
    frame, lines = _by_rows(text, layout) if frame is None else (frame, np.arange(len(frame)))
    return pl.concat(frame.get_columns(), rechunk=True), lines + layout.skipped + 1


def _by_polars(text: str, layout: Layout) -> pl.DataFrame | None:
    """The usual file, with one row on each line and no blanks before a quote."""
    if f'{layout.separator} "' in text:
        return None
    schema = {str(j): pl.String for j in range(layout.width)}
    try:
        frame = pl.read_csv(
            text.encode(), has_header=False, separator=layout.separator, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    return frame if len(frame) == text.count("\n") + (not text.endswith("\n")) else None


def _by_rows(text: str, layout: Layout) -> tuple[pl.DataFrame, Array]:
    reader, rows, lines = rows_of(text, layout.separator, strict=True), [], [0]
    try:
        for row in reader:
            if any(map(str.strip, row[layout.width :])):
                raise csv.Error(f"it has {len(row)} cells, and the table has {layout.width}")
            rows.append(row[: layout.width] + [""] * (layout.width - len(row)))
            lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"Line {layout.skipped + lines[-1] + 1} does not fit the table ({error}). Look there "
            "for a stray separator or quote."
        ) from None
    schema = {str(j): pl.String for j in range(layout.width)}
    return pl.DataFrame(rows, schema, orient="row"), np.array(lines[:-1])


def _numbers(
    cells: pl.Series, layout: Layout, decimal: str | None, notes: list[str]
) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it is text."""
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be a point or a comma, not {decimal!r}.")
    numbers = plain_numbers(cells)
    doubtful = numbers.is_null()
    odd = bare(cells.filter(doubtful))
    if decimal == "," or (
        decimal is None and (layout.separator == ";" or odd.str.contains(",").any())
    ):
        doubtful |= cells.str.contains(".", literal=True)  # the point may group thousands
        odd = bare(cells.filter(doubtful))
        decimal = decimal or find_decimal(odd, layout.separator)
        if decimal == ",":
            notes.append("The comma was read as the decimal mark. --decimal overrides that.")
    spelled = with_decimal(odd, decimal or ".")
    places, others = np.flatnonzero(doubtful.to_numpy()), cells.filter(doubtful)
    if (others.str.contains("%") & spelled.is_not_null()).any():
        notes.append("Percent signs were dropped: 12% was read as 12.")
    values, is_text = numbers.to_numpy(writable=True), np.zeros(len(cells), bool)
    values[places] = spelled.to_numpy()
    is_text[places] = (spelled.is_null() & ~others.str.to_lowercase().is_in(MISSING)).to_numpy()
    return values, is_text
