"""The names of a table's rows and columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Labels:
    """Everything about an input that is not one of its numbers."""

    row_names: tuple[Any, ...] | None = None
    column_names: tuple[Any, ...] | None = None
    index_names: tuple[Any, ...] = ()  # of a pandas index that gave the row names
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    order: tuple[Any, ...] = ()  # the numeric and the label columns' names, as they stood
    # Of a table that is not in memory: the levels of the text that is read as dummies.
    levels: Mapping[Any, tuple[Any, ...]] = field(default_factory=dict)
    streamed: bool = False  # so that its rows' labels were not read
    lines: Sequence[int] | None = None  # the line of its file that each row came from
    library: str | None = None  # the frame's, such as "pandas"
    notes: tuple[str, ...] = ()
    # What the user or the container declared of label columns. Others go by what they hold.
    categories: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # with any set order
    not_categories: frozenset[str] = frozenset()
    gap_markers: frozenset[str] = frozenset()  # the texts that are gaps in a column of categories
    transform_codes: Mapping[Any, float] = field(default_factory=dict)  # FRED-MD's, by column
    highly_variable: tuple[bool, ...] = ()  # AnnData's flag for each column, as they were read
    rows_above: int = 0  # that the frame had for those codes

    # What the reader knows of a file. It does not know what the table is wanted for.
    from_file: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)  # the options that were given
    ids: tuple[str, ...] = ()  # columns of numbers that name the rows
    trends: tuple[str, ...] = ()  # and those that count the years or the rows
    time_columns: frozenset[str] = frozenset()  # the years, months or days of a time series
    value_names: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # of codes

    @property
    def headless(self) -> bool:
        """The reader numbers the columns of a file with no header."""
        return bool(self.order) and self.order == tuple(map(str, range(1, len(self.order) + 1)))

    @property
    def bare(self) -> bool:
        return self.headless and not self.label_columns

    def row(self, i: int) -> str:
        """How a message names row i."""
        if self.lines is not None:
            return f"line {self.lines[i]}"
        return f"row {i}" if self.row_names is None else f"row {str(self.row_names[i])!r}"

    def column(self, j: int) -> str:
        """How a message names column j."""
        return f"column {j}" if self.column_names is None else f"column {self.column_names[j]!r}"

    def columns(self, chosen: Sequence[int]) -> str:
        """How a message lists several columns."""
        names = self.column_names
        return listing([int(j) if names is None else names[j] for j in chosen])


def listing(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(text: object) -> str:
    """Text that cannot send control codes to a terminal, or reverse the words around it."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def shortened(label: object, most: int = 28) -> str:
    """A printable label that fits a column. The ends of similar names tell them apart."""
    text, tail = str(label), most // 3
    return printable(text if len(text) <= most else f"{text[: most - tail - 3]}...{text[-tail:]}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
