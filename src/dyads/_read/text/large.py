"""Large text files, at the speed of polars.

The first and the last lines are read as a small file would be, which settles the layout. The lines
between them are cut into pieces, and polars parses each with the columns' types given. A piece
that it cannot vouch for is read as a small file's rows are, so the answer does not depend on size.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._read.columns import RawTable
from dyads._read.numbers import NUMBER, WORD, classify
from dyads._read.options import ReadOptions
from dyads._read.text.body import BadCellError, Body, Part, find_body
from dyads._read.text.plain import Buffer, PlainParser, count
from dyads._read.text.split import find_separator, split

END_BYTES, _END_LINES = 1 << 17, 8  # at least, at each end
PIECE_BYTES, PIECE_BYTES_A_COLUMN = 1 << 24, 1 << 14


@dataclass(frozen=True)
class _Piece:
    start: int
    stop: int
    line: int
    lines: int


def large_table(data: Buffer, options: ReadOptions) -> RawTable | None:
    """None if the ends of the file do not show what the rest is like."""
    first, last = _ends(data)
    if (
        options.table
        or first >= last
        or any(b"\r" in x.replace(b"\r\n", b"") for x in (data[:first], data[last:]))
    ):
        return None
    head, tail, notes = str(data[:first], "utf-8-sig"), str(data[last:], "utf-8"), list[str]()
    separator = find_separator(head, options, notes)
    line = head.count("\n") + 1
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        size = max(PIECE_BYTES, PIECE_BYTES_A_COLUMN * head.count(separator) // line)
        pieces = _pieces(data, first, last, size, line, pool)
        if pieces is None or head.count('"') % 2:
            return None
        between = sum(piece.lines for piece in pieces)
        cells = split(head + tail, separator, options)
        cells = replace(cells, lines=cells.lines + between * (cells.lines >= line))
        if (options.skip_footer or 0) >= np.sum(~cells.blank & (cells.lines >= line)):
            return None
        body, rows = find_body(cells, options, notes)
        if not cells.lines[rows[0]] < line <= cells.lines[rows[-1]]:
            return None
        ends = body.read(cells, rows)
        unseen = body.numeric[np.isnan(ends.values).all(axis=0)]
        parser = PlainParser(body, separator, cells, rows)
        try:
            part = _whole(data, separator, body, parser, ends, pieces, pool)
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
    first = data.find(b"\n", max(first, END_BYTES)) + 1 or len(data)
    last = data.rfind(b"\n", 0, max(min(last, len(data) - END_BYTES), 0)) + 1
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
        return count(data, span, b"\n"), count(data, span, b'"') if quoted else 0

    pieces, start, lines, quotes = [], first, 0, 0
    for (_, stop), (more_lines, more_quotes) in zip(spans, pool.map(survey, spans), strict=True):
        lines, quotes = lines + more_lines, quotes + more_quotes
        if quotes % 2 == 0:
            pieces.append(_Piece(start, stop, line, lines))
            start, line, lines = stop, line + lines, 0
    return pieces if start == last else None


def _whole(
    data: Buffer,
    separator: str,
    body: Body,
    parser: PlainParser,
    ends: Part,
    pieces: list[_Piece],
    pool: ThreadPoolExecutor,
) -> Part | None:
    """The ends with the pieces between them. Each line has a row, until the unused are dropped."""
    line, between = pieces[0].line, sum(piece.lines for piece in pieces)
    above = int(np.sum(ends.lines < line))
    values = np.empty((len(ends.lines) + between, len(body.numeric)), order="F")
    values[:above], values[above + between :] = np.split(ends.values, [above])
    used, at_first = np.ones(len(values), bool), parser.learnt

    def quickly(piece: _Piece) -> list[pl.Series] | None:
        row = above + piece.line - line
        return parser.parse(data[piece.start : piece.stop], values[row : row + piece.lines])

    texts, lines = [[cells[:above] for cells in ends.text]], [ends.lines[:above]]
    for piece, text in zip(pieces, pool.map(quickly, pieces), strict=True):
        numbers = np.arange(piece.line, piece.line + piece.lines)
        if text is None and parser.learnt != at_first:
            text = quickly(piece)
        if text is None:
            if (part := _carefully(data, separator, body, piece)) is None:
                return None
            used[above + numbers - line] = np.isin(numbers, part.lines)
            values[above + part.lines - line] = part.values
            text, numbers = part.text, part.lines
        texts.append(text)
        lines.append(numbers)
    texts.append([cells[above:] for cells in ends.text])
    return Part(
        values if used.all() else values[used],
        [pl.concat(column) for column in zip(*texts, strict=True)],
        np.concatenate([*lines, ends.lines[above:]]),
    )


def _carefully(data: Buffer, separator: str, body: Body, piece: _Piece) -> Part | None:
    text = str(data[piece.start : piece.stop], "utf-8")
    if text.count("\r") != text.count("\r\n"):  # the lines were miscounted
        return None
    cells = split(text, separator, body.spelling.options, piece.line)
    return body.read(cells, np.arange(len(cells.lines)))


def _misjudged(ends: Part, whole: Part, options: ReadOptions) -> bool:
    """Whether a column that has words at the ends has mostly numbers between them."""

    def numbers(cells: pl.Series) -> bool:
        kinds: Array = classify(cells.gather_every(1 + len(cells) // 2000), options)[0]
        return bool(np.sum(kinds == NUMBER) > np.sum(kinds == WORD))

    return any(numbers(b) and not numbers(a) for a, b in zip(ends.text, whole.text, strict=True))
