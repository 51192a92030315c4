"""Telling numbers from words and gaps, and reading them however they are spelled."""

import re

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._data.gaps import AMONG_NUMBERS
from dyads._read.options import ReadOptions

# What a cell can be. One that is NEAR a number, as "78115 b" or "<0.01", speaks for a column of
# numbers but cannot be read as it stands.
EMPTY, GAP, NUMBER, NEAR, WORD = range(5)

_BLANK = " \u00a0\u2009\u202f"
_CURRENCY = r"(?:[A-Z]{0,2}[$¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
SIGNS = rf"{_CURRENCY}|[%‰]"
_MINUS = r"[-+−\u2013]"
_TRUTH = {"true": "1", "false": "0"}
_ONE_GROUP = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def _unsigned(decimal: str) -> str:
    """Digits in which the other mark may only group thousands, also in the Indian way."""
    group = f"[{'.' if decimal == ',' else ','}{_BLANK}'\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    fraction = rf"[{decimal}]\d*(?:[dD][-+]\d+)?"
    return rf"(?:{whole}(?:{fraction})?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def _signed(digits: str) -> str:
    before, after = rf"(?:{_CURRENCY}\s?)?", rf"(?:\s?(?:{SIGNS}))?"
    forms = (
        rf"{_MINUS}?\s?{before}{digits}{after}",
        rf"{before}{_MINUS}{digits}",
        rf"{before}\({before}{digits}{after}\){after}",  # as accountants write a negative number
        rf"{digits}-",
    )
    return f"(?:{'|'.join(forms)})"


_SPELLED = {mark: _signed(_unsigned(mark)) for mark in ".,"}
NUMBER_LIKE = _signed(f"(?:{_unsigned('.')}|{_unsigned(',')})")
_SURE_FLAG = r" [bcdefnprsuz]{1,3}| ?[*†‡¹²³]{1,3}| ?\([A-Za-z]{1,2}\)| ?\[[a-z]{1,2}\]"
# A letter that touches the digits is no flag if it may be a mistyped digit, or mean thousands.
_FLAG = rf"^\([A-Za-z]\) ?|(?:{_SURE_FLAG}| [A-Za-z]{{1,3}}| ?\(\d\)|[a-hjnp-zAEFPR])$"
_NEAR = rf"^(?:(?:[<>≤≥~]=? ?|\([A-Za-z]\) ?){NUMBER_LIKE}|{NUMBER_LIKE}(?:{_SURE_FLAG}))$"


def plain_numbers(cells: pl.Series) -> Array:
    return cells.cast(pl.Float64, strict=False).to_numpy(writable=True)


def matches(cells: pl.Series, pattern: str) -> Array:
    """Compiling a pattern takes longer than reading a small file, so no cells means no work."""
    return cells.str.contains(pattern).to_numpy() if len(cells) else np.zeros(0, bool)


def classify(cells: pl.Series, options: ReadOptions) -> tuple[Array, Array]:
    """Each cell's kind, and its value if it is a number in the plainest spelling."""
    plain, kinds = plain_numbers(cells), np.full(len(cells), NUMBER, np.uint8)
    kinds[(cells == "").to_numpy()] = EMPTY
    places = np.flatnonzero(np.isnan(plain) & (kinds != EMPTY))
    odd = cells.gather(places)
    kinds[places] = np.select(
        [
            matches(odd, AMONG_NUMBERS) & options.default_missing,
            matches(odd, f"^(?:{NUMBER_LIKE}|(?i:true|false))$"),
            matches(odd, _NEAR),
        ],
        [GAP, NUMBER, NEAR],
        WORD,
    )
    if options.missing:
        marked = cells.is_in([marker.strip() for marker in options.missing]).to_numpy()
        kinds[marked & (kinds != EMPTY)], plain[marked] = GAP, np.nan
    return kinds, plain


def marker_values(options: ReadOptions) -> list[float]:
    """The numbers among the user's markers. Those like 9,999 match only as they are spelled."""
    sure = [text for text in options.missing if "," not in text or not re.match(_ONE_GROUP, text)]
    values = plain_numbers(
        pl.Series([text.strip().replace(",", ".") for text in sure], dtype=pl.String)
    )
    return values[~np.isnan(values)].tolist()


class Spelling:
    """How one file writes its numbers, as learnt from the cells that have been read so far."""

    def __init__(self, options: ReadOptions, separator: str) -> None:
        self.options, self.separator, self.decimal = options, separator, options.decimal
        self.markers: set[str] = set()
        self._flags: set[str] = set()
        self._notes: dict[str, None] = {}

    def read(self, cells: pl.Series, kinds: Array, plain: Array, columns: Array) -> Array:
        """The values of cells that are not empty, with NaN for a gap and for a bad cell.

        `plain` has those that need no more work, and `columns` says which column each is in.
        """
        self.markers.update(cells.filter(kinds == GAP).unique())
        if self.options.strip_flags:
            flagged = np.flatnonzero(kinds >= NEAR)
            marked = cells.gather(flagged)
            self._flags.update(marked.str.extract(_FLAG, 0).drop_nulls().str.strip_chars().unique())
            cells = cells.clone().scatter(flagged, marked.str.replace(_FLAG, ""))
        if self.decimal is None:
            self._settle(cells.filter(kinds != GAP), columns[kinds != GAP])
        doubtful = np.isnan(plain) | (self.decimal == "," and matches(cells, r"\."))
        places = np.flatnonzero(doubtful & (kinds != GAP))
        values = plain.copy()
        if len(places):
            values[places] = self._spelled(cells.gather(places))
        return values

    def remedy(self, cell: str) -> str | None:
        """What would make a bad cell readable, if a flag would."""
        if re.fullmatch(NUMBER_LIKE, cell) and re.search("[.,]", cell):
            return f"The decimal mark was taken to be {self.decimal!r}; --decimal overrides that."
        if re.fullmatch(NUMBER_LIKE, re.sub(_FLAG, "", cell)) and re.search(_FLAG, cell):
            return "If it is a number with a footnote mark, add --strip-flags."
        return None

    def notes(self) -> list[str]:
        notes = list(self._notes)
        if usual := sorted(self.markers - set(self.options.missing)):
            notes.append(f"Read as gaps: {listing(usual)}. --no-default-missing overrides that.")
        if self._flags:
            notes.append(f"Dropped the footnote marks {listing(sorted(self._flags))}.")
        return notes

    def _spelled(self, cells: pl.Series) -> Array:
        decimal = self.decimal or "."
        valid = matches(cells, f"^{_SPELLED[decimal]}$")
        for pattern, note in (
            ("%", "Percent signs were dropped: 12% was read as 12."),
            (_CURRENCY, "Currency signs were dropped."),
            (r"\(", "Numbers in brackets were read as negative."),
        ):
            if matches(cells.filter(valid), pattern).any():
                self._notes[note] = None
        group = "." if decimal == "," else ","
        digits = (
            cells.str.replace_all(rf"{SIGNS}|[{group}\s'\u2019()]|-$", "")
            .str.strip_chars_start("-+−\u2013")
            .str.replace_many([",", "d", "D"], [".", "e", "e"])
        )
        negative = matches(cells, r"^[^\d.,]*[-−\u2013(]|-$")
        truth = plain_numbers(cells.str.to_lowercase().replace_strict(_TRUTH, default=""))
        return np.where(valid, np.where(negative, -1, 1) * plain_numbers(digits), truth)

    def _settle(self, cells: pl.Series, columns: Array) -> None:
        """Take the decimal mark that most cells need, if any has a mark."""
        if matches(cells, r"\.(\d{1,2}|\d{4,})$").any() and not matches(cells, r",|\..*\.").any():
            self.decimal = "."  # the usual file needs no more than this
            return
        point, comma = (matches(cells, f"^{_SPELLED[mark]}$") for mark in ".,")
        for_point, for_comma = np.sum(point & ~comma), np.sum(comma & ~point)
        if for_point or for_comma:
            self.decimal = "." if for_point >= for_comma else ","
            if self.decimal == ",":
                self._notes["The comma was read as the decimal mark. --decimal overrides that."] = (
                    None
                )
        elif (marked := point & matches(cells, r"\d[.,]\d")).any():
            self._presume_point(cells, marked, np.isin(columns, columns[point & ~marked]))

    def _presume_point(self, cells: pl.Series, marked: Array, among_whole: Array) -> None:
        """Every marked cell is like 1.200 or 1,200, which can be read in both ways."""
        if self.options.usual_decimal and self.separator != ",":
            self.decimal = self.options.usual_decimal
            return
        # A program that pads 1.2 to 1.200 would not write a bare 950 in the same column.
        suspect = matches(cells, ",") | (among_whole & matches(cells, r"\.\d\d0"))
        doubtful = marked & (suspect | (self.separator == ";"))
        if doubtful.any() and self.separator != ",":
            raise InputError(
                f"The cell {cells[int(doubtful.argmax())]!r} could have a decimal mark or a "
                "thousands separator, and no other cell tells which. Say with --decimal . or "
                "--decimal ,"
            )
        self.decimal = "."
        if doubtful.any() or self.separator != ",":
            cell = cells[int((doubtful if doubtful.any() else marked).argmax())]
            role = "a thousands separator" if "," in cell else "the decimal mark"
            self._notes[f"The mark in {cell!r} was read as {role}. --decimal overrides that."] = (
                None
            )
