"""What the rows of a file have in common, so that titles, headers and footnotes stand out."""

import re

import numpy as np

from dyads._base.arrays import Array
from dyads._data.dates import looks_like_date, mostly_dates
from dyads._read.numbers import EMPTY, GAP, NEAR, NUMBER, WORD, matches
from dyads._read.text.cells import Cells

COMMENT = r"^#(?:[^A-Z]|[A-Z]+(?:[^A-Z/!?]|$)|$)"  # but not a spreadsheet's #N/A or #REF!
_VOTERS, _HEADER_NUMBERS = 400, 5


class Profile:
    """Rows are counted here without the blank ones and the comments."""

    def __init__(self, cells: Cells, rows: Array) -> None:
        self.cells = cells
        self._vote(rows)
        kinds = cells.kinds[cells.places(rows, np.arange(self.width))]
        numbers = np.isin(kinds[:, self.numeric], (NUMBER, NEAR)).sum(axis=1)
        # What begins with # and has the table's width may be the header, or a name such as #12.
        fitting = cells.counts[rows] == self.width
        kept = ~matches(cells.column(rows, 0), COMMENT) | (
            fitting & ((numbers == 0) | ~self.numeric[0])
        )
        kept = kept if kept.any() else ~kept
        self.rows, self.kinds, self.numbers = rows[kept], kinds[kept], numbers[kept]
        self.counts, self.lines = cells.counts[self.rows], cells.lines[self.rows]
        self.words = (self.kinds[:, self.numeric] == WORD).sum(axis=1)  # where numbers belong
        self.filled = (self.kinds != EMPTY).sum(axis=1)
        self.after_blank = np.r_[False, cells.blank[self.rows[1:] - 1]]
        self.solid = (
            (self.numbers > self.words) & (2 * self.filled > self.usual_fill) & fitting[kept]
        )
        # A header has only a few rows of numbers, such as multipliers.
        first = cells.column(self.rows[self.solid][: _HEADER_NUMBERS + 1], self.lead)
        self.dated &= len(first) <= _HEADER_NUMBERS or bool(matches(first, r"\d|:$").any())

    def _vote(self, rows: Array) -> None:
        """The rows that hold the most numbers decide the width, and what each column holds."""
        cells = self.cells
        numbers = cells.per_row(np.isin(cells.kinds, (NUMBER, NEAR)))[rows]
        numbers[matches(cells.column(rows, 0), COMMENT) & (numbers < numbers.max())] = 0
        weights = numbers if numbers.any() else np.minimum(cells.counts[rows], 3)
        totals = np.bincount(cells.counts[rows], weights)
        self.width = int(np.flatnonzero(totals == totals.max())[-1])
        voters = rows[(weights > 0) & (cells.counts[rows] == self.width)]
        voters = voters[:: 1 + len(voters) // _VOTERS]
        places = cells.places(voters, np.arange(self.width))
        filled = cells.kinds[places] != EMPTY
        self.numeric, self.used = cells.numeric_columns(places), filled.any(axis=0)
        self.usual_fill = float(np.median(filled.sum(axis=1)))
        self.lead = int(self.used.argmax())  # the column in which a row's name would be
        self.names = cells.column(voters, self.lead).to_list()
        self.dated = not self.numeric[self.lead] and mostly_dates(self.names)
        self._colons = 2 * sum(name.endswith(":") for name in self.names[1:]) >= len(self.names)

    def texts(self, i: int) -> list[str]:
        return self.cells.row(self.rows[i], self.width)

    def name(self, i: int) -> str:
        return self.texts(i)[self.lead]

    def nameless(self, i: int) -> bool:
        """Whether the row has no name, in a table whose rows mostly have one."""
        usual = not self.numeric[self.lead] and 2 * self.names.count("") <= len(self.names)
        return bool(usual and self.name(i) in ("", "-"))

    def stray_words(self, i: int) -> list[str]:
        """The row's words where numbers belong."""
        texts = self.texts(i)
        return [texts[j] for j in np.flatnonzero(self.numeric & (self.kinds[i] == WORD))]

    def misnamed(self, i: int) -> bool:
        """Whether the row's name, as "Multiplier:" above dates, shows that it is not data."""
        if self.kinds[i, self.lead] != WORD:
            return False
        name = self.name(i)
        if name.endswith(":") and (self.dated or self.numeric[self.lead] or not self._colons):
            return True
        if re.match(COMMENT, name) and not self.numbers[i]:
            return True
        return self.dated and not looks_like_date(name) and not re.search(r"\d", name)

    def lone(self, i: int) -> bool:
        """Whether the row has words in its first cell and nothing else, as a title has."""
        first = int(np.argmax(self.kinds[i] != EMPTY))
        alone = self.filled[i] == 1 and first <= self.lead and self.kinds[i, first] == WORD
        return bool(alone and self.used.sum() > 1)

    def names_columns(self, i: int) -> bool:
        """Whether the row has a word above nearly every column of numbers."""
        words, gaps = self.words[i], np.sum(self.kinds[i, self.numeric] == GAP)
        if words > gaps and not self.numbers[i]:  # a column may be called "None" or "missing"
            words += gaps
        return bool(words >= max(0.8 * self.numeric.sum(), 1) and not self.lone(i))
