"""Finding a text file's separator, and cutting its lines into cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from dyads._base.errors import InputError
from dyads._read.numbers import NUMBER_LIKE
from dyads._read.options import ReadOptions
from dyads._read.text.cells import Cells

_WIDE_BLANK = "  "  # columns are aligned, and a single blank is part of a cell
COLONS = "::"  # as MovieLens has
_NAMES = {
    COLONS: "double colons",
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    " ": "blanks",
    _WIDE_BLANK: "wide blanks",
}
_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
UNIT = "\x1f"  # a character that no text has: the separator of a file of one column
_is_number = re.compile(rf"\s*{NUMBER_LIKE}(?: [a-z]{{1,3}})?\s*").fullmatch
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 2000
_CELLS_AT_ONCE = 1 << 20  # as Python strings


def find_separator(text: str, options: ReadOptions, notes: list[str]) -> str:
    if options.separator is not None:
        separator = _WORDS.get(options.separator, options.separator)
        if separator != COLONS and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(
                f"--separator must be one character, 'tab' or 'space', not {separator!r}."
            )
        return separator
    separator = _likeliest(_sample(text, options.skip_rows or 0), options)
    if separator in _NAMES:
        notes.append(f"Cells were split at {_NAMES[separator]}. --separator overrides that.")
    return separator


def _sample(text: str, skipped: int) -> list[str]:
    """The starts of lines from the top and from the middle, since a preamble can be long."""
    lines = re.split(r"\r\n?|\n", text[: 1 << 22])[skipped:]
    middle = max(_SAMPLE_LINES, len(lines) // 2)
    chosen = lines[:_SAMPLE_LINES] + lines[middle : middle + 2 * _SAMPLE_LINES]
    filled = [line[:_SAMPLE_CHARACTERS] for line in chosen if line.strip()]
    return [line for line in filled if not line.startswith("#")] or filled


def _likeliest(lines: list[str], options: ReadOptions) -> str:
    """The separator that sets numbers free in most lines. Commas and blanks have other uses."""
    comma_is_taken = options.decimal == "," and not any('"' in line for line in lines)
    marks = ("\t", ";", "|", COLONS, *([] if comma_is_taken else [","]))
    cuts = {separator: _Cut(lines, separator) for separator in (*marks, " ", _WIDE_BLANK)}
    most, by_blanks = max(len(cuts[mark].widths) for mark in marks), cuts[" "]
    alone = sum(bool(_is_number(line.strip('"'))) for line in lines)
    if alone > max(most, len(by_blanks.widths)):
        return UNIT
    if not most and 2 * len(by_blanks.widths) < len(lines):  # a table of words
        return max(",\t;|", key=lambda mark: sum(mark in line for line in lines))
    best = next(mark for mark in marks if len(cuts[mark].widths) >= 0.7 * most)
    if best == "," and alone == most > 0 and "," not in lines[0] and not options.skip_rows:
        raise InputError(
            f"Lines such as {lines[-1].strip()!r} could hold one number or two. Say which with "
            "--decimal , or --separator ,"
        )
    if most and not (by_blanks.widths and _blanks_do_better(best, cuts[best], by_blanks)):
        return best
    wide = cuts[_WIDE_BLANK]
    return _WIDE_BLANK if wide.fitting() > by_blanks.fitting() and not wide.glued() else " "


class _Cut:
    """Some lines, as one separator would cut them."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.rows: list[list[str]] = [next(_reader([line], separator), []) for line in lines]
        self.numeric = [row for row in self.rows if len(row) > 1 and any(map(_is_number, row))]
        self.widths = list(map(len, self.numeric))

    def fitting(self) -> int:
        """How many rows have the usual width. The header may lack a name for the rows' names."""
        usual = Counter(self.widths).most_common(1)[0][0] if self.widths else 0
        headers = [row for row in self.rows if not any(map(_is_number, row))]
        return self.widths.count(usual) + sum(len(row) in (usual, usual - 1) for row in headers)

    def glued(self) -> int:
        """How many rows have a cell with several numbers in it."""
        several = re.compile(r"[-+.,]*\d[-+\d.,eE]*( +[-+\d.,eE]+)+").fullmatch
        return sum(any(several(x) and not _is_number(x) for x in row) for row in self.rows)


def _blanks_do_better(mark: str, by_mark: _Cut, by_blanks: _Cut) -> bool:
    if mark == "\t":  # tabs that align, or that are mixed with spaces
        uneven = len(set(by_mark.widths)) > 1 and len(set(by_blanks.widths)) == 1
        if uneven or 2 * by_mark.glued() > len(by_mark.rows):
            return True
    with_commas = [x for row in by_blanks.rows for x in row if "," in x]
    several = sum(sum(map(bool, map(_is_number, row))) > 1 for row in by_blanks.numeric)
    if mark == "," and all(map(_is_number, with_commas)) and 2 * several > len(by_blanks.numeric):
        return True
    return len(by_blanks.numeric) > 2 * sum(len(row) > 1 for row in by_mark.rows)


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (re.sub(r"^#\s+", "#", line.strip()).replace("\t", " ") + "\n" for line in lines)
    elif separator == COLONS:
        lines, separator = (line.replace(COLONS, UNIT) for line in lines), UNIT
    elif separator == _WIDE_BLANK:
        lines, separator = (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def split(text: str, separator: str, options: ReadOptions, first_line: int = 1) -> Cells:
    lines = io.StringIO(text, newline=None).readlines()
    skipped = min(max((options.skip_rows or 0) - first_line + 1, 0), len(lines))
    reader = _reader(islice(lines, skipped, None), separator)
    parts, cells, counts, starts = [], [], [], [skipped]
    try:
        for row in reader:
            start, end = starts[-1], skipped + reader.line_num
            if end > start + 1 or (end == len(lines) and lines[start].count('"') % 2):
                next(_reader(lines[start:end], separator, strict=True))  # is the quote closed?
            cells += row
            counts.append(len(row))
            starts.append(end)
            if len(cells) > _CELLS_AT_ONCE:
                parts.append(pl.Series(cells, dtype=pl.String))
                cells = []
    except csv.Error as error:
        raise InputError(
            f"Line {first_line + starts[-1]} cannot be cut into cells ({error}). Look there for a "
            "stray quote."
        ) from None
    whole = pl.concat([*parts, pl.Series(cells, dtype=pl.String)])
    numbers = np.array(starts[:-1], np.int64) + first_line
    return Cells.of(
        whole, np.array(counts, np.int64), numbers, separator.replace("  ", " "), options
    )
