"""Several tables in one file, each under a header of its own."""

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._read.numbers import NEAR, NUMBER, WORD
from dyads._read.text.cells import Cells


def tables_in(cells: Cells, rows: Array) -> list[Array]:
    """The rows of each, with the titles above it. Blank lines set them apart."""
    numbers = cells.per_row(np.isin(cells.kinds, (NUMBER, NEAR)))
    words = cells.per_row(cells.kinds == WORD)
    starts: list[int] = []
    waiting = None
    for block in np.split(rows, np.flatnonzero(np.diff(cells.lines[rows]) > 1) + 1):
        filled = block[numbers[block] > 0]
        waiting = block[0] if waiting is None else waiting
        if len(filled) < 2 or not numbers[filled].sum() > len(filled) * (
            cells.counts[filled].max() > 2
        ):
            continue  # prose
        if not starts or (words[waiting] and not numbers[waiting]):
            starts.append(waiting)
        waiting = None
    return np.split(rows, np.searchsorted(rows, starts[1:]))


def chosen_table(cells: Cells, rows: Array, number: int) -> Array:
    if number > len(tables := tables_in(cells, rows)):
        raise InputError(f"There is no table {number}: the file has {len(tables):,}.")
    return tables[number - 1]


def several_tables(cells: Cells, tables: list[Array]) -> InputError:
    firsts = [
        (cells.lines[x[0]], " ".join(filter(None, cells.row(x[0])))[:60]) for x in tables[:12]
    ]
    listed = "; ".join(f"{i} at line {line}, {text!r}" for i, (line, text) in enumerate(firsts, 1))
    return InputError(
        f"The file holds {len(tables):,} tables: {listed}. Choose one with --table NUMBER."
    )
