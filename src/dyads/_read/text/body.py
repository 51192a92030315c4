"""From cells to a table: what its columns are, and then the values in its rows."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._data.dates import TRANSFORM
from dyads._read.columns import RawTable, choice
from dyads._read.names import ROW_NAMES, distinct, headings
from dyads._read.numbers import EMPTY, GAP, WORD, Spelling, matches
from dyads._read.options import ReadOptions
from dyads._read.text.bottom import find_end
from dyads._read.text.cells import Cells
from dyads._read.text.profile import COMMENT, Profile
from dyads._read.text.top import find_top


@dataclass(frozen=True)
class Part:
    """Some consecutive rows of a table."""

    values: Array
    text: list[pl.Series]
    lines: Array


@dataclass
class Body:
    """Reads the rows under a header, in one part or in many."""

    names: list[str]
    places: Array  # of the named columns among a row's cells
    numeric: Array  # these two are places too, and leave out the columns that are not wanted
    textual: Array
    width: int  # the most cells that a row may have
    header: list[list[str]]
    spelling: Spelling
    notes: list[str]
    row_names: str | None
    transform_codes: dict[str, float] = field(default_factory=dict)
    blank: int = 0
    remarks: list[int] = field(default_factory=list)
    short: list[int] = field(default_factory=list)

    def read(self, cells: Cells, rows: Array) -> Part:
        self.blank += int(cells.blank[rows].sum())
        rows = self._without_remarks(cells, rows[~cells.blank[rows]])
        self._check_lengths(cells, rows)
        places = cells.places(rows, self.numeric)
        kinds, values = cells.kinds[places], cells.plain[places]
        written = (kinds != EMPTY) & (cells.stored is None or ~cells.stored[places])
        chosen = places[written]
        values[written] = self.spelling.read(
            cells.text.gather(chosen), kinds[written], cells.plain[chosen], written.nonzero()[1]
        )
        self._refuse_bad_cell(cells, rows, np.isnan(values) & (kinds > GAP))
        return Part(values, [cells.column(rows, j) for j in self.textual], cells.lines[rows])

    def table(self, part: Part) -> RawTable:
        notes = [*self.notes, *self.spelling.notes()]
        if self.blank:
            notes.append(f"Skipped {counted(self.blank, 'blank row')} inside the table.")
        if self.remarks:
            notes.append(f"Skipped comments or headers at line {listing(sorted(self.remarks))}.")
        if self.short:
            notes.append(
                f"There are too few cells at line {listing(sorted(self.short))}. The last columns "
                "were given gaps."
            )
        name = dict(zip(self.places.tolist(), self.names, strict=True))
        first, last = int(part.lines[0]), int(part.lines[-1])
        unbroken = last - first + 1 == len(part.lines)
        return RawTable(
            order=self.names,
            numeric=[name[j] for j in self.numeric.tolist()],
            values=part.values,
            text={name[j]: text for j, text in zip(self.textual.tolist(), part.text, strict=True)},
            lines=range(first, last + 1) if unbroken else part.lines.tolist(),
            notes=notes,
            row_names=self.row_names,
            transform_codes=self.transform_codes,
        )

    def _without_remarks(self, cells: Cells, rows: Array) -> Array:
        """Comments, and the header again where files were joined."""
        first = cells.column(rows, 0)
        remark = matches(first, COMMENT)
        if 0 not in self.numeric:
            has_values = cells.per_row(cells.kinds > EMPTY)[rows] > 1
            remark &= ~((cells.counts[rows] >= self.width) & has_values)
        for heading in self.header:
            for i in np.flatnonzero((first == heading[0]).to_numpy()):
                if cells.row(rows[i]) == heading:
                    remark[i] = True
                    if i and not remark[i - 1] and heading is self.header[0]:
                        _refuse_second_table(cells, rows[i - 1])
        self.remarks += cells.lines[rows[remark]].tolist()
        return rows[~remark]

    def _check_lengths(self, cells: Cells, rows: Array) -> None:
        counts, needed = cells.counts[rows], int(self.places[-1]) + 1
        short = rows[counts < needed]
        wrong = [i for i in rows[counts > self.width] if any(cells.row(i)[needed:])]
        if cells.separator == " ":  # nothing shows which cell a short row lacks
            wrong += [i for i in short if cells.counts[i] > 1 or 0 in self.numeric]
        if wrong:
            i = min(wrong)
            raise InputError(
                f"Line {cells.lines[i]} does not fit the table: it has "
                f"{counted(cells.counts[i], 'cell')}, and the table has {needed}. Look there for a "
                "stray separator or quote. --skip-rows and --skip-footer leave lines out."
            )
        self.short += cells.lines[short].tolist()

    def _refuse_bad_cell(self, cells: Cells, rows: Array, bad: Array) -> None:
        options = self.spelling.options
        unwanted = options.exclude_rows + (options.exclude if options.transpose else ())
        if unwanted:
            bad[cells.column(rows, self.places[0]).is_in(unwanted).to_numpy()] = False
        if not bad.any():
            return
        i, k = np.unravel_index(bad.argmax(), bad.shape)
        j = self.numeric[k]
        cell, name = cells.row(rows[i])[j], self.names[np.searchsorted(self.places, j)]
        remedy = self.spelling.remedy(cell) or (
            f"Correct it, or add --missing {cell[:80]!r} if it marks a gap."
        )
        if 2 * bad[i].sum() > bad.shape[1] > 1 or i < 5:
            remedy += " If the line is not data, see --header-rows, --skip-rows and --skip-footer."
        raise BadCellError(
            f"The cell at line {cells.lines[rows[i]]}, column {name!r} is {cell[:80]!r}, which is "
            f"not a number. {remedy} If the column is not data, add --labels {name!r}.",
            int(j),
        )


def _refuse_second_table(cells: Cells, above: int) -> None:
    """A header that returns under a title of its own is not that of a joined file."""
    texts = [text for text in cells.row(above) if text]
    if len(texts) == 1 and " " in texts[0]:
        raise InputError(
            f"A second table begins at line {cells.lines[above]}, with {texts[0][:80]!r}. Choose "
            "one with --skip-rows or --skip-footer."
        )


class BadCellError(InputError):
    def __init__(self, message: str, place: int) -> None:
        super().__init__(message)
        self.place = place


def table_of_cells(cells: Cells, options: ReadOptions, notes: list[str]) -> RawTable:
    body, rows = find_body(cells, options, notes)
    part = body.read(cells, rows)
    if not len(part.lines):
        raise InputError("The file has a header, but no rows under it.")
    return body.table(part)


def find_body(cells: Cells, options: ReadOptions, notes: list[str]) -> tuple[Body, Array]:
    """The reader of this table's rows, and which rows those are."""
    rows = np.flatnonzero(~cells.blank & (cells.lines > (options.skip_rows or 0)))
    rows = rows[: max(len(rows) - (options.skip_footer or 0), 0)]
    if not len(rows):
        left = " once those lines are skipped" if options.skip_rows or options.skip_footer else ""
        raise InputError(f"The file holds no table: it is empty{left}.")
    profile = Profile(cells, rows)
    top, start = find_top(profile, options, notes)
    if start >= len(profile.rows):
        raise InputError("The file has a header, but no rows under it.")
    end = find_end(profile, start) if options.skip_footer is None else len(profile.rows)
    header = profile.rows[top:start]
    inside = np.arange(profile.rows[start], profile.rows[end - 1] + 1)
    _note_skipped(cells, profile.rows[top], rows, inside[-1], options, notes)
    codes = [i for i in header[1:] if re.fullmatch(TRANSFORM, cells.row(i, 1)[0])][:1]
    header = header[~np.isin(header, codes)]
    body = _columns(profile, header, profile.rows[start:end], options, notes, bool(codes))
    if codes:
        notes.append("The Transform: row is not data. Only a factor model applies it.")
        names = np.array(body.names)[np.searchsorted(body.places, body.numeric)].tolist()
        row = cells.plain[cells.places(np.array(codes), body.numeric)][0].tolist()
        body.transform_codes = dict(zip(names, row, strict=True))
    return body, inside


def _note_skipped(
    cells: Cells, top: int, rows: Array, last: int, options: ReadOptions, notes: list[str]
) -> None:
    below = rows[rows > last]
    if top > rows[0] and options.skip_rows is None:
        count = counted(int(cells.lines[top]) - 1, "line")
        notes.append(f"Skipped {count} above the table. --skip-rows overrides that.")
    if len(below):
        first = " ".join(filter(None, cells.row(below[0])))
        notes.append(
            f"Skipped {counted(len(below), 'line')} under the table, from {first[:40]!r} at line "
            f"{cells.lines[below[0]]}. --skip-footer overrides that."
        )


def _columns(
    profile: Profile,
    header: Array,
    rows: Array,
    options: ReadOptions,
    notes: list[str],
    coded: bool,
) -> Body:
    cells = profile.cells
    written = [cells.row(i) for i in header]
    shifted = _lacks_first_name(profile, written, rows)
    padded = [[""] * (shifted and len(row) < profile.width) + row for row in written]
    width = max(map(len, padded), default=profile.width)
    if np.all(cells.counts[rows] >= profile.width):
        width = max(width, profile.width)
    padded = [(row + [""] * width)[:width] for row in padded]
    every = cells.places(rows, np.arange(width))
    kinds, numeric = cells.kinds[every], cells.numeric_columns(every)
    last_is_best = cells.separator == " " or profile.used.sum() <= 2
    given = headings(padded, numeric, last_is_best) if padded else [""] * width
    fitting = kinds[cells.counts[rows] <= width] if padded else kinds
    places = np.flatnonzero((fitting != EMPTY).any(axis=0) | np.array(given, bool))
    if not len(places):
        places = np.arange(width)
    names = [given[j] for j in places] if padded else [str(j + 1) for j in range(len(places))]
    unnamed = bool(padded) and names[0] in ROW_NAMES and len(names) > 1 and any(names)
    names = distinct([(names[0] or "row") if unnamed else names[0], *names[1:]])
    if shifted:
        notes.append("The header lacks one name, so the first column was taken to name the rows.")
    wanted, forced, asked = choice(names, options, before_transposing=options.transpose)
    forced[0] |= coded or (unnamed and not asked[0])
    textual = forced | (~numeric & (kinds == WORD).any(axis=0))[places]
    return Body(
        names=names,
        places=places,
        numeric=places[wanted & ~textual],
        textual=places[textual],
        width=width,
        header=written,
        spelling=Spelling(options, cells.separator),
        notes=notes,
        row_names=names[0] if unnamed else None,
    )


def _lacks_first_name(profile: Profile, header: list[list[str]], rows: Array) -> bool:
    """R's write.table gives the row names no heading, so its header is one cell short."""
    cells = profile.cells
    if not header or max(map(len, header)) != profile.width - 1 or not profile.used[-1]:
        return False
    first = cells.column(rows, 0)
    return bool(np.all(cells.counts[rows] == profile.width) and first.n_unique() == len(rows))
