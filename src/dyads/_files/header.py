"""Whether a text file's first row names the columns, and what it names them."""

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._files.cells import Cells

_YEARS = range(1800, 2200)


def has_header(cells: Cells, notes: list[str]) -> bool:
    """Text above numbers is a header. Numbers above numbers need a reason to be one."""
    body = cells.rows(slice(1, None))
    numeric = (body if len(body.lines) else cells).numeric_columns
    numbers, words = cells.is_number[0] & numeric, cells.is_text[0] & numeric
    if not numbers.any():
        return True
    line, texts, first = cells.lines[0], cells.text_of_row(0), cells.numbers[0, numbers]
    below = body.numbers[:, numbers]
    rising = all(texts[j].isdecimal() for j in np.flatnonzero(numbers)) and all(np.diff(first) > 0)
    years = rising and len(first) > 1 and all(year in _YEARS for year in first)
    counting = rising and len(first) > 1 and first[0] == 0 and first[-1] == len(first) - 1
    fractions = bool(np.any(below % 1 > 0))
    corner = not cells.filled[0, 0] and (counting or not numeric[0])  # above the row names
    if years or corner or (counting and fractions) or words.sum() >= numbers.sum():
        notes.append(
            f"Line {line} holds numbers, but was taken as the header. If it is data, add "
            "--no-header."
        )
        return True
    # Such as wavelengths over a spectrum's values.
    unlike = np.all(below % 1 > 0) or not (numeric[0] or np.all(np.diff(below) > 0))
    if words.any() or counting or (rising and len(first) > 2 and below.size and unlike):
        odd = [texts[j] for j in np.flatnonzero(words)] or texts
        raise InputError(
            f"Line {line}, with {listing(odd)}, could be the columns' names or a row of data. "
            "Say which with --header or --no-header."
        )
    notes.append(f"Line {line} was taken as data. If it names the columns, add --header.")
    return False


def column_names(cells: Cells) -> tuple[list[str], bool]:
    """The names, and whether the first column is the unnamed row names of R or pandas."""
    names, body = cells.text_of_row(0), cells.filled[1:]
    if cells.short_header and len(body) and body[:, 0].all():
        names = ["", *names[:-1]]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    named_rows = not names[0] and any(names)
    seen: set[str] = set()
    for j, name in enumerate(names):
        names[j] = name or ("row" if j == 0 and named_rows else f"column {j + 1}")
        while names[j] in seen:
            names[j] += f" ({j + 1})"
        seen.add(names[j])
    return names, named_rows
