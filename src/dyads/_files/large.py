"""Large text files, at the speed of polars.

The first and the last lines are read as a small file would be, which settles the layout. The lines
between them are cut into pieces, and polars parses each with the columns' types given. A piece
that it cannot vouch for is read as a small file's rows are, so the answer does not depend on size.
"""

import mmap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._files.body import BadCellError, Body, Part, find_body
from dyads._files.cells import Cells, tidy
from dyads._files.numbers import NUMBER, WORD, classify
from dyads._files.options import ReadOptions
from dyads._files.split import find_separator, split
from dyads._files.table import Table

Buffer = bytes | mmap.mmap

_END_BYTES, _END_LINES = 1 << 17, 8  # at least, at each end
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 1 << 24, 1 << 14
_SCAN_BYTES = 1 << 18


@dataclass(frozen=True)
class _Piece:
    start: int
    stop: int
    line: int
    lines: int


def large_table(data: Buffer, options: ReadOptions) -> Table | None:
    """None if the ends of the file do not show what the rest is like."""
    first, last = _ends(data)
    if first >= last or any(b"\r" in x.replace(b"\r\n", b"") for x in (data[:first], data[last:])):
        return None
    head, tail, notes = str(data[:first], "utf-8-sig"), str(data[last:], "utf-8"), list[str]()
    separator = find_separator(head, options, notes)
    line = head.count("\n") + 1
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        size = max(_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * head.count(separator) // line)
        pieces = _pieces(data, first, last, size, line, pool)
        if pieces is None or head.count('"') % 2:
            return None
        between = sum(piece.lines for piece in pieces)
        cells = split(head + tail, separator, options)
        cells = replace(cells, lines=cells.lines + between * (cells.lines >= line))
        body, rows = find_body(cells, options, notes)
        if not cells.lines[rows[0]] < line <= cells.lines[rows[-1]]:
            return None
        ends = body.read(cells, rows)
        unseen = body.numeric[np.isnan(ends.values).all(axis=0)]
        try:
            part = _Middle(data, separator, body, cells, ends, line, between).read(pieces, pool)
        except BadCellError as error:
            if error.place in unseen:  # perhaps a column of remarks
                return None
            raise
        finally:
            pool.shutdown(cancel_futures=True)
    return None if part is None or _misjudged(ends, part, options) else body.table(part)


def _ends(data: Buffer) -> tuple[int, int]:
    """Where the first lines stop and the last lines start, if possible outside any quotes."""
    first, last = 0, len(data) - 1
    for _ in range(_END_LINES):
        first, last = data.find(b"\n", first) + 1, data.rfind(b"\n", 0, max(last, 0))
    first = data.find(b"\n", max(first, _END_BYTES)) + 1 or len(data)
    last = data.rfind(b"\n", 0, max(min(last, len(data) - _END_BYTES), 0)) + 1
    for _ in range(_END_LINES):
        if data[:first].count(b'"') % 2:
            first = data.find(b"\n", first) + 1 or len(data)
        if data[last:].count(b'"') % 2:
            last = data.rfind(b"\n", 0, max(last - 1, 0)) + 1
    return first, last


def _pieces(
    data: Buffer, first: int, last: int, size: int, line: int, pool: ThreadPoolExecutor
) -> list[_Piece] | None:
    """Whole lines. Where a cut would fall inside quotes, the piece goes on to the next cut."""
    inner = (data.find(b"\n", place, last) + 1 for place in range(first + size, last, size))
    spans = list(pairwise(sorted({first, *inner, last} - {0})))

    def survey(span: tuple[int, int]) -> tuple[int, int]:
        quoted = data.find(b'"', *span) >= 0
        return _count(data, span, b"\n"), _count(data, span, b'"') if quoted else 0

    pieces, start, lines, quotes = [], first, 0, 0
    for (_, stop), (more_lines, more_quotes) in zip(spans, pool.map(survey, spans), strict=True):
        lines, quotes = lines + more_lines, quotes + more_quotes
        if quotes % 2 == 0:
            pieces.append(_Piece(start, stop, line, lines))
            start, line, lines = stop, line + lines, 0
    return pieces if start == last else None


def _count(data: Buffer, span: tuple[int, int], character: bytes) -> int:
    """Several times faster than bytes.count."""
    codes = np.frombuffer(data, np.uint8)[slice(*span)]
    blocks = (codes[i : i + _SCAN_BYTES] for i in range(0, len(codes), _SCAN_BYTES))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


class _Middle:
    """Fills in the rows between the ends. Each line has a row, until those not used are dropped."""

    def __init__(
        self,
        data: Buffer,
        separator: str,
        body: Body,
        cells: Cells,
        ends: Part,
        line: int,
        between: int,
    ) -> None:
        self._data, self._separator, self._body, self._ends = data, separator, body, ends
        self._above = above = int(np.sum(ends.lines < line))
        self._row_of_line = above - line
        self._values = np.empty((len(ends.lines) + between, len(body.numeric)), order="F")
        self._values[:above], self._values[above + between :] = np.split(ends.values, [above])
        self._decimal, self._markers = body.spelling.decimal, sorted(body.spelling.markers)
        # While no cell has shown the decimal mark, polars must not choose one.
        number = pl.Float64 if self._decimal or separator == "," else pl.Int64
        width = int(np.median(cells.counts[cells.lines < line][-_END_LINES:]))
        self._schema = {str(j): pl.String() for j in range(max(width, body.places[-1] + 1))}
        self._schema |= {str(j): number() for j in body.numeric}  # type: ignore[misc]

    def read(self, pieces: list[_Piece], pool: ThreadPoolExecutor) -> Part | None:
        ends, above = self._ends, self._above
        texts, lines = [[cells[:above] for cells in ends.text]], [ends.lines[:above]]
        used = np.ones(len(self._values), bool)
        for piece, text in zip(pieces, pool.map(self._quickly, pieces), strict=True):
            numbers = np.arange(piece.line, piece.line + piece.lines)
            if text is None:
                if (part := self._carefully(piece)) is None:
                    return None
                used[numbers + self._row_of_line] = np.isin(numbers, part.lines)
                self._values[part.lines + self._row_of_line] = part.values
                text, numbers = part.text, part.lines
            texts.append(text)
            lines.append(numbers)
        texts.append([cells[above:] for cells in ends.text])
        return Part(
            self._values if used.all() else self._values[used],
            [pl.concat(column) for column in zip(*texts, strict=True)],
            np.concatenate([*lines, ends.lines[above:]]),
        )

    def _carefully(self, piece: _Piece) -> Part | None:
        text = str(self._data[piece.start : piece.stop], "utf-8")
        if text.count("\r") != text.count("\r\n"):  # the lines were miscounted
            return None
        cells = split(text, self._separator, self._body.spelling.options, piece.line)
        return self._body.read(cells, np.arange(len(cells.lines)))

    def _quickly(self, piece: _Piece) -> list[pl.Series] | None:
        """Put the piece's numbers in their place and return its text, if it is all plain."""
        body, chunk = self._body, self._data[piece.start : piece.stop]
        if len(self._separator) > 1:  # polars takes one character
            return None
        numeric, textual = list(map(str, body.numeric)), list(map(str, body.textual))
        try:
            frame = self._parse(chunk)
            text = frame.drop(numeric)
            if self._markers and any(text[name].has_nulls() for name in textual):
                text = self._parse_text(chunk)
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != piece.lines or not numeric or not self._is_plain(chunk, frame, text):
            return None
        rows = slice(row := piece.line + self._row_of_line, row + piece.lines)
        self._values[rows] = frame[numeric].to_numpy()
        return [tidy(text[name]) for name in textual]

    def _parse(self, chunk: bytes) -> pl.DataFrame:
        return pl.scan_csv(
            chunk,
            has_header=False,
            separator=self._separator,
            schema=self._schema,
            null_values=self._markers or None,
            decimal_comma=self._decimal == ",",
        ).collect()

    def _parse_text(self, chunk: bytes) -> pl.DataFrame:
        """Again with no markers, since "NA" is also Namibia."""
        schema = dict.fromkeys(self._schema, pl.String)
        lazy = pl.scan_csv(chunk, has_header=False, separator=self._separator, schema=schema)
        return lazy.drop(map(str, self._body.numeric)).collect()

    def _is_plain(self, chunk: bytes, frame: pl.DataFrame, text: pl.DataFrame) -> bool:
        """Whether polars, which is lenient, can have seen only what the careful way would."""
        body = self._body
        nulls = np.array(frame.null_count().row(0))
        if self._separator == " " and nulls.any():
            return False
        unnamed = np.setdiff1d(np.arange(len(nulls)), body.places)
        if np.any(nulls[unnamed] < len(frame)):
            return False
        if nulls.all() and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return False  # a blank row
        # A short row looks like one that ends in gaps.
        separators = len(frame) * (len(nulls) - 1)
        if nulls[body.places[-1]] and _outside(text, chunk, self._separator) != separators:
            return False
        for character, pattern in (b'"', '^ *"'), (b"#", "^ *#"), (b"\r", "\r"):
            if (
                text.width
                and character in chunk
                and any(cells.str.contains(pattern).any() for cells in text)
            ):
                return False
        if body.header and "0" in text.columns and (text["0"] == body.header[0][0]).any():
            return False
        # With a decimal comma, polars would take the point in 1.200 for a decimal mark too.
        return self._decimal != "," or not _outside(text, chunk, ".")


def _outside(text: pl.DataFrame, chunk: bytes, character: str) -> int:
    """How often the character stands outside the cells of text."""
    count = _count(chunk, (0, len(chunk)), character.encode())
    if count and (character == "." or b'"' in chunk):
        count -= sum(int(x.str.count_matches(character, literal=True).sum()) for x in text)
    return count


def _misjudged(ends: Part, whole: Part, options: ReadOptions) -> bool:
    """Whether a column that has words at the ends has mostly numbers between them."""

    def numbers(cells: pl.Series) -> bool:
        kinds: Array = classify(cells.gather_every(1 + len(cells) // 2000), options)[0]
        return bool(np.sum(kinds == NUMBER) > np.sum(kinds == WORD))

    return any(numbers(b) and not numbers(a) for a, b in zip(ends.text, whole.text, strict=True))
