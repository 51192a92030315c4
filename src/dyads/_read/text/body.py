"""From cells to a table: what its columns are, and then the values in its rows."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._data import transform_row
from dyads._data.dates import TRANSFORM
from dyads._data.set_aside import Job
from dyads._read.columns import RawTable, choice
from dyads._read.names import ROW_NAMES, distinct, headings, is_dashes
from dyads._read.numbers import EMPTY, GAP, NEAR, Spelling, matches
from dyads._read.options import ReadOptions
from dyads._read.text import stacked, units
from dyads._read.text.bottom import find_end
from dyads._read.text.cells import Cells
from dyads._read.text.profile import COMMENT, Profile
from dyads._read.text.top import find_top

_TABLE_ROWS = 5  # a shorter block is a note on the table, or its settings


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
    free: Array  # the places of the text that is wanted, and was not declared to be text
    signs: list[tuple[str, int, int]] = field(default_factory=list)  # each with its line and column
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
        i, k = np.nonzero(written & (kinds > GAP) & np.isnan(cells.plain[places]))
        if len(i):
            signs = units.signs_in(cells.text.gather(places[i, k]))
            some = signs.is_not_null().to_numpy()
            self.signs += zip(
                signs.drop_nulls(),
                cells.lines[rows[i[some]]].tolist(),
                k[some].tolist(),
                strict=True,
            )
        return Part(values, [cells.column(rows, j) for j in self.textual], cells.lines[rows])

    def table(self, part: Part) -> RawTable:
        name = dict(zip(self.places.tolist(), self.names, strict=True))
        self._require_one_sign(part, [name[j] for j in self.numeric.tolist()])
        numbers = dict.fromkeys(name[j] for j in self.numeric.tolist())
        text = {name[j]: cells for j, cells in zip(self.textual.tolist(), part.text, strict=True)}
        found = {
            name[j]: units.measures(name[j], text[name[j]], part.lines, self.spelling)
            for j in self.free.tolist()
        }
        measures = {key: x for key, x in found.items() if x is not None}
        numeric, values = (
            [key for key in self.names if key in numbers or key in measures],
            part.values,
        )
        notes = [*self.notes, *self.spelling.notes()]
        if measures:
            columns = dict(zip(numbers, values.T, strict=True)) | measures
            values = np.array([columns[key] for key in numeric]).T
            notes.append(
                f"The units were dropped in {listing(list(measures))}. --labels keeps the text."
            )
        if self.blank:
            notes.append(f"Skipped {counted(self.blank, 'blank row')} inside the table.")
        if self.remarks:
            notes.append(f"Skipped comments or headers at line {listing(sorted(self.remarks))}.")
        if self.short:
            notes.append(
                f"There are too few cells at line {listing(sorted(self.short))}. The last columns "
                "were given gaps."
            )
        signed = {name[int(self.numeric[k])]: sign for sign, _, k in self.signs}
        own = signed | {key: units.words_in(text[key]).drop_nulls()[0] for key in measures}
        spelling = self.spelling
        units.require_as_fitted(own, numeric, values, spelling.options)
        in_doubt = spelling.decimal == "," or spelling.separator == ";"
        first, last = int(part.lines[0]), int(part.lines[-1])
        unbroken = last - first + 1 == len(part.lines)
        return RawTable(
            order=self.names,
            numeric=numeric,
            values=values,
            text={key: cells for key, cells in text.items() if key not in measures},
            lines=range(first, last + 1) if unbroken else part.lines.tolist(),
            notes=notes,
            row_names=self.row_names,
            transform_codes=self.transform_codes,
            learnt={"units": own, "usual_decimal": in_doubt and spelling.decimal},
        )

    def _require_one_sign(self, part: Part, names: list[str]) -> None:
        """In each variable, which is a row if the table is to be transposed."""
        if not self.signs:
            return
        options, (signs, lines, columns) = (
            self.spelling.options,
            map(np.array, zip(*self.signs, strict=True)),
        )
        rows, bare = (
            np.searchsorted(part.lines, lines),
            np.isfinite(part.values) & (part.values != 0),
        )
        bare[rows, columns] = False
        unwanted = options.exclude_rows + (options.exclude if options.transpose else ())
        used = np.ones(len(bare), bool)
        for cells in part.text if unwanted else ():
            used &= ~cells.is_in(unwanted).to_numpy()
        variables = rows if options.transpose else columns
        for v in np.unique(variables[used[rows]]).tolist():
            own = (variables == v) & used[rows]
            others = (
                np.full(bare[v].sum(), part.lines[v])
                if options.transpose
                else part.lines[bare[:, v] & used]
            )
            name = "A row" if options.transpose else f"Column {names[v]!r}"
            units.require_one_sign(name, signs[own].tolist(), lines[own], others)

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
                "stray separator or quote. --skip-rows and --skip-footer leave lines out, and "
                "--table chooses one of several tables."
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
        filled = cells.per_row(cells.kinds > EMPTY)[rows[i]]
        if (2 * bad[i].sum() > filled and bad.shape[1] > 1) or i < 5:
            remedy += (
                " If the line is not data, see --header-rows, --skip-rows, --skip-footer "
                "and --table."
            )
        if options.job is Job.REGRESSION:
            remedy += f" If the column holds classes, add --categories {name!r}."
        raise BadCellError(
            f"The cell at line {cells.lines[rows[i]]}, column {name!r} is {cell[:80]!r}, which is "
            f"not a number. {remedy} If the column is not data, add --labels {name!r}.",
            int(j),
        )


def _refuse_second_table(cells: Cells, above: int) -> None:
    """A header that returns under a title of its own is not that of a joined file."""
    texts = [text for text in cells.row(above) if text]
    set_off = above > 0 and (
        cells.blank[above - 1] or cells.lines[above - 1] < cells.lines[above] - 1
    )
    if len(texts) == 1 and (" " in texts[0] or set_off):
        raise InputError(
            f"A second table begins at line {cells.lines[above]}, with {texts[0][:80]!r}. Choose "
            "one with --table NUMBER, counting from 1."
        )


class BadCellError(InputError):
    def __init__(self, message: str, place: int) -> None:
        super().__init__(message)
        self.place = place


def table_of_cells(cells: Cells, options: ReadOptions, notes: list[str]) -> RawTable:
    filled = np.flatnonzero(~cells.blank)
    unchosen = (options.table, options.skip_rows, options.skip_footer) == (None, None, None)
    tables = stacked.tables_in(cells, filled) if unchosen and len(filled) else []
    try:
        body, rows = find_body(cells, options, notes)
        part = body.read(cells, rows)
    except InputError:
        if len(tables) > 1 and len(tables[0]) > _TABLE_ROWS < len(tables[1]):
            raise stacked.several_tables(cells, tables) from None
        raise
    if any(len(other) > _TABLE_ROWS and other[0] > rows[-1] for other in tables):
        raise stacked.several_tables(cells, tables)
    if not len(part.lines):
        raise InputError("The file has a header, but no rows under it.")
    return body.table(part)


def find_body(cells: Cells, options: ReadOptions, notes: list[str]) -> tuple[Body, Array]:
    """The reader of this table's rows, and which rows those are."""
    rows = np.flatnonzero(~cells.blank & (cells.lines > (options.skip_rows or 0)))
    if options.table and len(rows):
        rows = stacked.chosen_table(cells, rows, options.table)
    rows = rows[: max(len(rows) - (options.skip_footer or 0), 0)]
    if not len(rows):
        left = " once those lines are skipped" if options.skip_rows or options.skip_footer else ""
        raise InputError(f"The file holds no table: it is empty{left}.")
    profile = Profile(cells, rows)
    top, start = find_top(profile, options, notes)
    if start >= len(profile.rows):
        raise InputError("The file has a header, but no rows under it.")
    if (
        top < start < len(profile.rows) - 1
        and options.header_rows is None
        and is_dashes(profile.texts(start))
    ):
        notes.append(
            f"Skipped the row of units at line {profile.lines[start]}. "
            "--header-rows overrides that."
        )
        start, above = start + 1, start
    else:
        above = start
    end = find_end(profile, start) if options.skip_footer is None else len(profile.rows)
    header = profile.rows[top:above]
    inside = np.arange(profile.rows[start], profile.rows[end - 1] + 1)
    _note_skipped(cells, profile.rows[top], rows, inside[-1], options, notes)
    codes = [i for i in header[1:] if re.fullmatch(TRANSFORM, cells.row(i, 1)[0])][:1]
    header = header[~np.isin(header, codes)]
    body = _columns(profile, header, profile.rows[start:end], options, notes, bool(codes))
    if codes:
        notes.append(transform_row.NOTE)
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
    textual = forced | (~numeric & (kinds >= NEAR).any(axis=0))[places]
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
        free=places[textual & wanted & ~forced],
    )


def _lacks_first_name(profile: Profile, header: list[list[str]], rows: Array) -> bool:
    """R's write.table gives the row names no heading, so its header is one cell short."""
    cells = profile.cells
    if not header or max(map(len, header)) != profile.width - 1 or not profile.used[-1]:
        return False
    first = cells.column(rows, 0)
    return bool(np.all(cells.counts[rows] == profile.width) and first.n_unique() == len(rows))
