"""Parsing lines with polars, where that is sure to give what reading cell by cell would."""

import mmap
from typing import Any

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._read.numbers import NUMBER
from dyads._read.text.body import Body
from dyads._read.text.cells import Cells, tidy
from dyads._read.text.split import COLONS, UNIT

Buffer = bytes | mmap.mmap

_SCAN_BYTES = 1 << 18


class PlainParser:
    """For the lines of one table, of which `rows` are a sample. Threads may share it."""

    def __init__(self, body: Body, separator: str, cells: Cells, rows: Array) -> None:
        self._body, self._colons = body, separator == COLONS
        self._separator = UNIT if self._colons else separator
        self._width = max(int(np.median(cells.counts[rows])), int(body.places[-1]) + 1)
        self._numeric, self._textual = list(map(str, body.numeric)), list(map(str, body.textual))
        places = cells.places(rows, body.numeric)
        spelled = (cells.kinds[places] == NUMBER) & np.isnan(cells.plain[places])
        self._truths = [
            self._numeric[k]
            for k in np.flatnonzero(spelled.any(axis=0))
            if cells.text[int(places[spelled[:, k].argmax(), k])].isalpha()
        ]

    @property
    def learnt(self) -> tuple[str | None, list[str]]:
        """The decimal mark and the markers of gaps, as far as the file has shown them."""
        return self._body.spelling.decimal, sorted(self._body.spelling.markers.copy())

    def parse(self, chunk: bytes, values: Array) -> list[pl.Series] | None:
        """Fill `values`, which has a row for each line, and return the text. Or else None."""
        decimal, markers = self.learnt
        if len(self._separator) > 1 or not self._numeric:
            return None
        if self._colons:
            chunk = chunk.replace(COLONS.encode(), UNIT.encode())
        # While no cell has shown the decimal mark, polars must not choose one.
        number = pl.Float64 if decimal or self._separator == "," else pl.Int64
        types = dict.fromkeys(self._numeric, number) | dict.fromkeys(self._truths, pl.Boolean)
        try:
            frame = self._scan(chunk, types, markers, decimal).collect()
            text = frame.drop(self._numeric)
            if markers and any(text[name].has_nulls() for name in self._textual):
                text = self._scan(chunk, {}, [], None).drop(self._numeric).collect()  # NA: Namibia
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != len(values) or not self._is_whole(chunk, frame, text):
            return None
        # With a decimal comma, polars would take the point in 1.200 for a decimal mark too.
        if self._has_odd_text(chunk, text) or (decimal == "," and _outside(text, chunk, ".")):
            return None
        values[:] = frame.with_columns(pl.col(self._truths).cast(number))[self._numeric].to_numpy()
        return [tidy(text[name]) for name in self._textual]

    def _scan(
        self, chunk: bytes, types: dict[str, Any], markers: list[str], decimal: str | None
    ) -> pl.LazyFrame:
        return pl.scan_csv(
            chunk,
            has_header=False,
            separator=self._separator,
            schema=dict.fromkeys(map(str, range(self._width)), pl.String) | types,
            null_values=markers or None,
            decimal_comma=decimal == ",",
        )

    def _is_whole(self, chunk: bytes, frame: pl.DataFrame, text: pl.DataFrame) -> bool:
        """Whether no row is blank or short, and none has a cell outside the table's columns."""
        places, nulls = self._body.places, np.array(frame.null_count().row(0))
        if np.any(np.delete(nulls, places) < len(frame)) or (
            self._separator == " " and nulls.any()
        ):
            return False
        if nulls.all() and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return False
        separators = len(frame) * (self._width - 1)  # a short row looks like one that ends in gaps
        return not nulls[places[-1]] or _outside(text, chunk, self._separator) == separators

    def _has_odd_text(self, chunk: bytes, text: pl.DataFrame) -> bool:
        """A blank before a quote, a comment, a lone carriage return, or the header again."""
        for character, pattern in (b'"', '^ *"'), (b"#", "^ *#"), (b"\r", "\r"):
            if (
                text.width
                and character in chunk
                and any(x.str.contains(pattern).any() for x in text)
            ):
                return True
        header = self._body.header
        return bool(header and "0" in text.columns and (text["0"] == header[0][0]).any())


def _outside(text: pl.DataFrame, chunk: bytes, character: str) -> int:
    """How often the character stands outside the cells of text."""
    found = count(chunk, (0, len(chunk)), character.encode())
    if found and (character == "." or b'"' in chunk):
        found -= sum(int(x.str.count_matches(character, literal=True).sum()) for x in text)
    return found


def count(data: Buffer, span: tuple[int, int], character: bytes) -> int:
    """Several times faster than bytes.count."""
    codes = np.frombuffer(data, np.uint8)[slice(*span)]
    blocks = (codes[i : i + _SCAN_BYTES] for i in range(0, len(codes), _SCAN_BYTES))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)
