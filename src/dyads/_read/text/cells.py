"""The cells of a text file or a sheet, in rows that may differ in length."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._read.numbers import NEAR, NUMBER, WORD, classify
from dyads._read.options import ReadOptions

_RULE = r"^(:?(---+|===+|___+):?|```\w*|[-=]+\+[-=+]+)$"  # of a table that was drawn in text


@dataclass(frozen=True)
class Cells:
    """`text`, `kinds` and `plain` list the cells row by row, and end with one that is empty."""

    text: pl.Series
    kinds: Array
    plain: Array  # NaN unless the cell is a number in the plainest spelling
    starts: Array  # of each row in those lists
    counts: Array  # the cells of each row
    lines: Array  # where each row begins in the file
    blank: Array  # the rows with nothing in them but rules
    separator: str  # a space stands for any run of blanks; a sheet has none
    stored: Array | None = None  # the cells that a sheet holds as numbers, which need no reading

    @classmethod
    def of(
        cls, text: pl.Series, counts: Array, lines: Array, separator: str, options: ReadOptions
    ) -> "Cells":
        text = pl.concat([tidy(text), pl.Series([""])], rechunk=True)
        kinds, plain = classify(text, options)
        starts = np.cumsum(counts) - counts
        before = np.r_[0, np.cumsum(((text != "") & ~text.str.contains(_RULE)).to_numpy())]
        blank = before[starts + counts] == before[starts]
        return cls(text, kinds, plain, starts, counts, lines, blank, separator)

    def places(self, rows: Array, columns: Array) -> Array:
        """Where these cells are in the lists. One that a short row lacks is the empty one."""
        inside = columns < self.counts[rows, None]
        return np.where(inside, self.starts[rows, None] + columns, len(self.kinds) - 1)

    def column(self, rows: Array, j: int) -> pl.Series:
        return self.text.gather(self.places(rows, np.array([j]))[:, 0])

    def row(self, i: int, width: int = 0) -> list[str]:
        """The texts of one row, padded to at least this width."""
        texts = self.text.slice(self.starts[i], self.counts[i]).to_list()
        return texts + [""] * (width - len(texts))

    def per_row(self, chosen: Array) -> Array:
        """How many of each row's cells are among the chosen."""
        before = np.r_[0, np.cumsum(chosen)]
        return before[self.starts + self.counts] - before[self.starts]

    def numeric_columns(self, places: Array) -> Array:
        """Those with no fewer numbers than words, or with many numbers and a few repeated words."""
        kinds = self.kinds[places]
        is_number, is_word = (kinds == NUMBER) | (kinds == NEAR), kinds == WORD
        numbers = is_number.sum(axis=0)
        numeric = (numbers > 0) & (numbers >= is_word.sum(axis=0))
        for j in np.flatnonzero((numbers > 1) & ~numeric):
            distinct = [
                self.text.gather(places[x[:, j], j]).n_unique() for x in (is_number, is_word)
            ]
            numeric[j] = distinct[0] > distinct[1]
        for j in np.flatnonzero(numeric & ~(kinds == NUMBER).any(axis=0)):  # classes, as "<25"
            numeric[j] = 2 * self.text.gather(places[is_number[:, j], j]).n_unique() > numbers[j]
        return numeric


def tidy(text: pl.Series) -> pl.Series:
    """Without the blanks, and the marks of no width, that programs leave around a cell."""
    return text.fill_null("").str.strip_chars(" \t\r\n\f\0\x1a\u00a0\u200b\u202f\u3000\ufeff")
