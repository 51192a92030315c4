"""Numbers that carry a unit, as 12%, $4 or 12 kg. A variable has only one."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._read.numbers import GAP, NUMBER_LIKE, SIGNS, Spelling, classify, matches
from dyads._read.options import ReadOptions

_WORDS = (
    r"[kmµμn]?g|lbs?|oz|[kcmµμn]?m[23²³]?|mi|ft|in|sq ?ft|m?[lL]|°[CF]?|mph|km/h|m/s"
    r"|[kMG]?Hz|[kM]?Wh?|b?hp|cc|CC|m?V|mAh|[kKMGT]B|ms|sec|min|h|hrs?"
    r"|(?:second|minute|hour|day|week|month|year|yr)s?"
    r"|pp[mb]|k?cal|[hk]?Pa|bar|psi|dB|px|mpg|kmpl|Nm|rpm|[mµμ]?g/(?:d?[lL]|m3|kg)"
)
_MEASURE = rf"^({NUMBER_LIKE}) ?({_WORDS})$"
_SHARES = {"%", "‰"}
_CHOICES = 12  # so few different cells, such as "6 months" and "1 year", are categories


def signs_in(cells: pl.Series) -> pl.Series:
    """Each cell's percent or currency sign, or null."""
    return cells.str.extract(SIGNS, 0)


def words_in(cells: pl.Series) -> pl.Series:
    """Each cell's unit, in the singular, or null."""
    return cells.str.extract(_MEASURE, 2).str.replace("([a-z]{2})s$", "$1")


def require_as_fitted(
    found: Mapping[str, str], names: Sequence[str], values: Array, options: ReadOptions
) -> None:
    """New rows may leave a unit out, unless it is a percent sign: 0.1 could then be 10%."""
    for j, name in enumerate(names if options.units else ()):
        was, now = options.units.get(name), found.get(name)
        if was in (None, now) or name in options.keep:
            continue
        if now or (was in _SHARES and np.any(np.abs(values[:, j]) > 0)):
            raise InputError(
                f"Column {name!r} has {repr(now) if now else 'no unit'}, and had {was!r} in the "
                f"fit. Convert it, or add --keep {name!r} if the numbers are on the same scale."
            )


def require_one_sign(name: str, signs: Sequence[str], lines: Array, bare: Array) -> None:
    """`bare` are the lines of the variable's other numbers. An amount may lack its currency."""
    others = bare if _SHARES & set(signs) else bare[:0]
    _require_one_unit(name, [*signs, *[""] * len(others)], np.r_[lines, others])


def _require_one_unit(name: str, units: Sequence[str], lines: Array) -> None:
    if len(counts := Counter(units)) < 2:
        return
    usual, odd = (unit for unit, _ in (counts.most_common()[0], counts.most_common()[-1]))
    has = [repr(unit) if unit else "no unit" for unit in (odd, usual)]
    raise InputError(
        f"{name} mixes units: line {lines[units.index(odd)]} has {has[0]}, and line "
        f"{lines[units.index(usual)]} has {has[1]}. Convert them to one, or leave them out."
    )


def measures(name: str, cells: pl.Series, lines: Array, spelling: Spelling) -> Array | None:
    """The numbers of a column of text in which they all have one unit. None for other text."""
    first = cells[:200].fill_null("")
    if 4 * matches(first, _MEASURE).sum() <= (first != "").sum():
        return None
    filled = np.flatnonzero(classify(cells, spelling.options)[0] > GAP)
    written = cells.gather(filled)
    with_unit = matches(written, _MEASURE)
    if not with_unit.any() or not (with_unit | matches(written, f"^{NUMBER_LIKE}$")).all():
        return None
    digits = written.str.extract(_MEASURE, 1).fill_null(written)
    units = words_in(written).fill_null("")
    counted = (digits != "0").to_numpy()  # nothing is nothing in any unit
    few = written.n_unique() <= min(_CHOICES, len(written) / 2)
    if few and units.filter(counted).n_unique() > 1:
        return None
    _require_one_unit(f"Column {name!r}", units.filter(counted).to_list(), lines[filled][counted])
    values = np.full(len(cells), np.nan)
    values[filled] = spelling.read(
        digits, *classify(digits, spelling.options), np.zeros(len(digits), int)
    )
    return None if np.isnan(values[filled]).any() else values
