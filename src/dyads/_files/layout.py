"""Where the table lies in a text file: its separator, its first line and its width."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dyads._base.errors import InputError
from dyads._files.options import ReadOptions

_SEPARATORS = ("\t", ";", ",", "|", " ")  # where several fit equally, the earlier is the likelier
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    separator: str  # a space stands for any run of blanks
    skipped: int  # lines above the table
    width: int
    first_width: int  # the fields in the table's first row


def rows_of(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(text: str, options: ReadOptions) -> Layout:
    separator = options.separator
    if separator is not None:
        separator = "\t" if separator in ("tab", "\\t") else separator
        if len(separator.encode()) != 1 or separator in '"\n':
            raise InputError(f"--separator must be one character or 'tab', not {separator!r}.")
    candidates = [s for s in _SEPARATORS if s != options.decimal]
    head = "".join(islice(io.StringIO(text[: 1 << 24]), _SAMPLE_ROWS))
    samples = {s: _sample(head, s) for s in ([separator] if separator else candidates)}
    separator = max(samples, key=lambda s: _fit(samples[s], s))
    rows = samples[separator]
    if not rows:
        raise InputError("The file holds no table: it is empty.")
    width = _usual_width(rows)
    # A title or a comment is a row that fills one cell, where the table's rows fill more.
    wide = Counter(_filled(cells) for _, cells in rows).most_common(1)[0][0] > 1
    start = next(
        (
            line
            for line, cells in rows
            if not _is_comment(cells, width) and (not wide or _heads_table(cells, width))
        ),
        rows[0][0],
    )
    first_width = len(dict(rows)[start])
    return Layout(separator, start, max(width, first_width), first_width)


def _sample(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of lines before it."""
    if separator == " ":
        head = "\n".join(" ".join(line.split()) for line in head.split("\n"))
    reader, rows, line = rows_of(head, separator), [], 0
    try:
        for cells in reader:
            if _filled(cells):
                rows.append((line, cells))
            line = reader.line_num
    except csv.Error:  # one enormous field: this is not the separator
        pass
    return rows


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width))


def _fit(rows: list[tuple[int, list[str]]], separator: str) -> tuple[bool, bool, float]:
    """How well a separator explains the rows. Blanks are the last resort: text has them too."""
    width = _usual_width(rows) if rows else 1
    share = sum(len(cells) == width for _, cells in rows) / max(len(rows), 1)
    splits = width > 1 and share >= 0.3
    return splits, separator != " ", round(share, 1) if splits else separator == ";"


def _is_comment(cells: list[str], width: int) -> bool:
    return cells[0].startswith("#") and (len(cells) != width or _filled(cells) == 1)


def _heads_table(cells: list[str], width: int) -> bool:
    """R leaves the row names' heading out, and pandas leaves it empty."""
    if _filled(cells) == 1:
        has_words = any(map(str.isalpha, "".join(cells)))
        return len(cells) == width and (not has_words or (width == 2 and not cells[0].strip()))
    return len(cells) >= width - 1 or 2 * _filled(cells) > width
