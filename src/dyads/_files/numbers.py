"""Telling numbers from text in the cells of a file, however the numbers are spelled."""

import polars as pl

from dyads._base.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "nd", ".", "..", ":", "-", "?")

_DECORATION = r"^\(|\)$|[$€£¥%\s'’]"  # noqa: RUF001
_NUMBER_LIKE = r"^\(?[-+−]?[$€£¥]?\s?[-+−]?[.,]?\d[\d.,\s'’]*([eE][-+]?\d+)?\s?[%$€£¥]?\)?$"  # noqa: RUF001
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_ONE_GROUP = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_TRUTH = {"true": "1", "false": "0"}


def plain_numbers(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def bare(cells: pl.Series) -> pl.Series:
    """Number-like cells without currency, percent or spacing; the others become null."""
    text = pl.col(cells.name)
    sign = pl.when(text.str.contains(r"^\(.*\)$")).then(pl.lit("-")).otherwise(pl.lit(""))
    digits = sign + text.str.replace_all(_DECORATION, "").str.replace("−", "-")
    # Blanks may group digits in threes, but must not glue two numbers together.
    glued = text.str.contains(r"\d\s+(\d{1,2}|\d{4,})(\D|$)|^\([^)]*$|^[^(]*\)$")
    spelled = pl.when(text.str.contains(_NUMBER_LIKE) & ~glued).then(digits)
    truth = text.str.to_lowercase().replace_strict(_TRUTH, default=None)
    return cells.to_frame().select(pl.coalesce(truth, spelled)).to_series()


def with_decimal(digits: pl.Series, decimal: str) -> pl.Series:
    """Bare cells as numbers, where the other mark may only group thousands."""
    group, text = "," if decimal == "." else ".", pl.col(digits.name)
    grouped = text.str.contains(_GROUPED % (f"[{group}]", f"[{decimal}]"))
    valid = pl.when(grouped | ~text.str.contains(group, literal=True)).then(text)
    number = valid.str.replace_all(group, "", literal=True).str.replace(",", ".", literal=True)
    return plain_numbers(digits.to_frame().select(number).to_series())


def find_decimal(digits: pl.Series, separator: str) -> str:
    """The decimal mark that most of these bare cells need."""
    marked = digits.filter(digits.str.contains("[.,]"))
    point, comma = (with_decimal(marked, mark).is_not_null() for mark in ".,")
    for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if for_point != for_comma:
        return "." if for_point > for_comma else ","
    doubtful = marked.filter(marked.str.contains(_ONE_GROUP))
    if separator != ";":  # decimal commas go with semicolons; elsewhere 1.200 is as it reads
        doubtful = doubtful.filter(doubtful.str.contains(","))
    if len(doubtful):
        raise InputError(
            f"The cell {doubtful[0]!r} could have a decimal mark or a thousands separator, and no "
            "other cell tells which. Say with --decimal . or --decimal ,"
        )
    return "."
