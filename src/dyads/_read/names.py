"""One name for each column, from a header of any number of rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from dyads._base.arrays import Array
from dyads._data.dates import TIME_HEADING

ID_HEADING = r"(?:.*[ _.])?(?:id|code|fips|zip|key|no\.?|nr\.?)|(?-i:.*[a-z]I[dD])|index|obs|row|#"
TOTAL = (
    r"(?i)^\W*((grand |sub)?totals?|sum|summe|totale|insgesamt|gesamt|ensemble)\b"
    r"|^(all|world|mean|average|median)$"
)

ROW_NAMES = ("", "Unnamed: 0", "rownames", "__index_level_0__")  # as R and pandas head them
_UNIT = (
    r"\(.*\)|\[.*\]|.*[%°µ$€£].*|\w{1,4}/\w{1,4}[23]?|[kcmn]?[mgs][23²³]?|k?(Hz|Pa|W|V)|m[VAlL]"
    r"|[Uu]nits?:?|days|years|min|ppm|deg ?[CF]|percent|index|a\.u\.|-"
)


def is_units(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell]
    units = sum(bool(re.fullmatch(_UNIT, cell)) for cell in filled)
    return bool(filled) and (2 * units > len(filled) or filled[0].lower().startswith("unit"))


def headings(rows: list[list[str]], numeric: Array, last_is_best: bool) -> list[str]:
    """A row that tells the columns of numbers apart names them. Failing that, rows are joined."""
    rows = [[" ".join(cell.split()) if "\n" in cell else cell for cell in row] for row in rows]
    for row in rows:
        row[0] = re.sub(r"^#\s*(?!\s|of |$)", "", row[0])  # as numpy.savetxt writes a header
    rows = [rows[0], *(row for row in rows[1:] if not is_units(row))]
    data = numeric.nonzero()[0].tolist()
    whole = [row for row in rows if len({row[j] for j in data} - {""}) == len(data)]
    # Some offices number the columns in a row of the header.
    whole = [
        row for row in whole if not all(re.fullmatch(r"\(?\d\d?\)?", row[j]) for j in data)
    ] or whole
    if not whole:
        return _joined(rows)
    keyed = [row for row in whole if re.fullmatch(f"(?i){TIME_HEADING}|title", row[0])]
    best = keyed[-1] if keyed else whole[-1 if last_is_best else 0]
    return [next(filter(None, column), "") for column in zip(best, *rows[::-1], strict=True)]


def _joined(rows: list[list[str]]) -> list[str]:
    """A cell that was merged over several columns is filled only in the first of them."""
    names = rows[-1]
    for row in rows[-2::-1]:
        counts, group, longer = Counter(names), "", []
        for cell, name in zip(row, names, strict=True):
            group = cell or group
            if name and counts[name] > 1:
                longer.append(f"{group} {name}".strip())
            else:
                longer.append(name or cell)
        names = longer
    return names


def distinct(names: Iterable[str]) -> list[str]:
    """A missing or repeated name gets its column's number."""
    seen: dict[str, None] = {}
    for j, given in enumerate(names, start=1):
        name = unicodedata.normalize("NFC", given) or f"column {j}"
        while name in seen:
            name += f" ({j})"
        seen[name] = None
    return list(seen)


def is_dashes(row: Sequence[str]) -> bool:
    """Whether this is a row of units in which a dash stands for none."""
    filled = [cell for cell in row if cell]
    dashes = [bool(re.fullmatch(r"[(\[]?[-\u2013\u2014]+[)\]]?", cell)) for cell in filled]
    return any(dashes) and all(
        dash or is_units([x]) for dash, x in zip(dashes, filled, strict=True)
    )
