"""Labelled tables of results, as frames, text and HTML."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.labels import shortened
from dyads._outofcore.arrays import on_host, read_rows

_SHOWN_COLUMNS = 6


class SideBySide:
    """Vectors as the columns of a table. They are not copied, since they may not fit in memory."""

    def __init__(self, *columns: Any) -> None:
        self._columns, self.shape = columns, (columns[0].shape[0], len(columns))

    def __getitem__(self, index: slice | tuple[slice, slice]) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return np.column_stack([read_rows(column, rows) for column in self._columns[columns]])


@dataclass(frozen=True)
class ResultTable:
    """Rows of numbers under a heading for each column, with a label for each row."""

    index_name: str
    index: Sequence[Any] | None  # None numbers the rows from 0
    headings: Sequence[str]
    values: Any  # an array, which need not be in memory, or `SideBySide`
    extra: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # more label columns
    levels: tuple[Any, ...] = ()  # the names that a pandas index had
    shown_rows: int = 12
    positions: Sequence[int] | None = None  # the rows' index in a pandas frame with the default one

    def label_columns(self) -> list[tuple[str, Any]]:
        """The index, under the name of the column that it came from, then the other labels."""
        sources = (name for name, cells in self.extra.items() if cells is self.index)
        index = range(self.values.shape[0]) if self.index is None else self.index
        others = [(name, cells) for name, cells in self.extra.items() if cells is not self.index]
        return [(next(sources, self.index_name), index), *others]

    def number_columns(self, rows: slice = slice(None)) -> dict[str, Array]:
        """A complex column becomes two, since neither polars nor CSV has such a type."""
        values = read_rows(self.values, rows)
        numbers: dict[str, Array] = {}
        for heading, column in zip(self.headings, values.T, strict=True):  # genes may share a name
            numbers[_unused(heading, numbers) if heading in numbers else heading] = column
        if not np.iscomplexobj(values):
            return numbers
        parts = ("real", "imag")
        return {
            f"{name} {p}": getattr(column, p) for name, column in numbers.items() for p in parts
        }

    def to_frame(self, library: str | None) -> Any:
        import narwhals as nw

        numbers, ((index_name, index), *others) = self.number_columns(), self.label_columns()
        backend = nw.Implementation.from_string(library or "polars")
        index = range(len(index)) if self.index is None else list(index)
        labels: dict[str, list[Any]] = {}
        for name, cells in others:
            labels[_unused(name, numbers | labels)] = list(cells)
        if backend.is_pandas_like():
            pandas = backend.to_native_namespace()
            if self.positions is not None:
                named = {_unused(name, numbers): list(x) for name, x in self.extra.items()}
                return pandas.DataFrame(named | numbers, index=pandas.Index(self.positions))
            names = list(self.levels) or index_name
            rows = pandas.Index(index, tupleize_cols=len(self.levels) > 1)
            return pandas.DataFrame(labels | numbers, index=rows).rename_axis(names)
        labels = {_unused(index_name, numbers | labels): list(index), **labels}
        columns = {name: _one_type(cells) for name, cells in labels.items()}
        columns |= {str(name): column for name, column in numbers.items()}  # type: ignore[misc]
        return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def to_text(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        return "\n".join([*lines, *self._left_out()])

    def to_html(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self._cells())
        rows = ["".join(f"<th>{cell}</th>" for cell in head)]
        rows += [f"<th>{row[0]}</th>" + "".join(f"<td>{c}</td>" for c in row[1:]) for row in body]
        table = "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
        return table + "".join(f"<p>{line}</p>" for line in self._left_out())

    def _cells(self) -> list[list[str]]:
        shown = on_host(self.values[: self.shown_rows, :_SHOWN_COLUMNS])
        index = range(len(shown)) if self.index is None else self.index
        return [
            [self.index_name, *map(shortened, self.headings[:_SHOWN_COLUMNS])],
            *([shortened(index[i]), *(f"{x:.6g}" for x in row)] for i, row in enumerate(shown)),
        ]

    def _left_out(self) -> list[str]:
        rows, columns = np.subtract(self.values.shape, (self.shown_rows, _SHOWN_COLUMNS))
        parts = [
            f"{n:,} more {noun}" for n, noun in ((rows, "rows"), (columns, "columns")) if n > 0
        ]
        return [f"... and {' and '.join(parts)}"] if parts else []


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i + 1}" for i in range(count)]


def _one_type(cells: list[Any]) -> list[Any]:
    mixed = len(set(map(type, cells)) - {type(None)}) > 1
    return [None if cell is None else str(cell) for cell in cells] if mixed else cells


def _unused(name: str, taken: Mapping[str, object]) -> str:
    while name in taken:
        name += "_"
    return name
