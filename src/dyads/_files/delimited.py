"""CSV and other delimited text, as numbers and labels."""

from pathlib import Path

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, counted, listing, position_of
from dyads._files.cells import Cells, split_cells
from dyads._files.layout import TextOptions, find_layout


def read_delimited(path: Path, options: TextOptions) -> Labelled:
    """Every guess that could change the answer is put in the notes."""
    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{str(path)!r} is not {options.encoding} text ({error}). Name its encoding with "
            "--encoding, such as cp1252, latin-1 or utf-16."
        ) from None
    layout = find_layout(text, options.separator)
    notes = (
        [f"Skipped {counted(layout.skipped, 'line')} above the table."] if layout.skipped else []
    )
    cells = split_cells(text, layout, options.decimal, notes)
    cells = _without_footnotes(cells, notes)
    header = _has_header(cells, notes) if options.header is None else options.header
    names, named_rows = _names(cells) if header else (None, False)
    body = cells.rows(slice(int(header), None))
    if not len(body.lines):
        raise InputError("The file has a header, but no rows under it.")
    return _columns(body, names, named_rows, options.labels, notes)


def _without_footnotes(cells: Cells, notes: list[str]) -> Cells:
    """Drop the last rows if they hold only text, in the first cell of a wider table."""
    table = np.flatnonzero(cells.is_number.any(axis=1) | cells.filled[:, 1:].any(axis=1))
    if not table.size or cells.filled.shape[1] == 1 or table[-1] + 1 == len(cells.lines):
        return cells
    notes.append(f"Skipped the text under the table, from line {cells.lines[table[-1] + 1]}.")
    return cells.rows(slice(table[-1] + 1))


def _numeric_columns(body: Cells) -> Array:
    numbers = body.is_number.sum(axis=0)
    return np.asarray((numbers > 0) & (numbers >= body.is_text.sum(axis=0)))


def _has_header(cells: Cells, notes: list[str]) -> bool:
    body = cells.rows(slice(1, None))
    numeric = _numeric_columns(body if len(body.lines) else cells)
    first, line = cells.numbers[0, numeric], cells.lines[0]
    if not cells.is_number[0, numeric].any():
        return True
    steps, whole = np.diff(first), np.nan_to_num(body.numbers[:, numeric]) % 1 == 0
    even = len(first) > 2 and steps[0] > 0 and bool(np.all(steps == steps[0]))
    years = len(first) > 1 and all(steps > 0) and set(first) <= set(range(1800, 2200))
    corner = not cells.filled[0, 0] and bool(body.filled[:, 0].all())
    header = (
        cells.is_text[0, numeric].any()
        or corner
        or years
        or (even and (not numeric.all() or (first[0] == 0 and not whole.all())))
    )
    notes.append(
        f"Line {line} holds numbers, but was taken as the header. If it is data, add --no-header."
        if header
        else f"Line {line} was taken as data. If it names the columns, add --header."
    )
    return bool(header)


def _names(cells: Cells) -> tuple[list[str], bool]:
    """The columns' names, and whether the first column is the row names of R or pandas."""
    names = [name or "" for name in cells.text_of_row(0)]
    body = cells.filled[1:]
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


def _columns(
    body: Cells,
    names: list[str] | None,
    named_rows: bool,
    forced: tuple[str, ...],
    notes: list[str],
) -> Labelled:
    shown = names or [str(j + 1) for j in range(body.filled.shape[1])]
    numeric = _numeric_columns(body)
    empty = ~(body.is_number | body.is_text).any(axis=0)
    chosen = [position_of(name, shown) for name in forced] + [0] * named_rows
    numeric[chosen], empty[chosen] = False, False
    if (bad := np.argwhere(body.is_text & numeric)).size:
        i, j = bad[0]
        raise InputError(
            f"The cell at line {body.lines[i]}, column {shown[j]!r} is {body.text_of_row(i)[j]!r}, "
            f"which is not a number. Correct it, or add --labels {shown[j]!r} if the column "
            "is not data."
        )
    if not numeric.any():
        raise InputError(
            f"No column holds numbers: line {body.lines[0]} reads as {listing(body.text_of_row(0))}. "
            "If that is split wrongly, give --separator."
        )
    text = {shown[j]: body.text_of_column(j) for j in np.flatnonzero(~numeric & ~empty)}
    if empty.any():
        notes.append(f"Left out for having no values: {listing(np.array(shown)[empty].tolist())}.")
    if labelled := list(text)[named_rows:]:
        notes.append(f"Taken as labels, not as data: {listing(labelled)}.")
    labels = Labels(
        row_names=next(iter(text.values()), None),
        column_names=tuple(name for name, kept in zip(shown, numeric, strict=True) if kept),
        label_columns=text,
        lines=body.lines.tolist(),
        notes=tuple(notes),
    )
    return Labelled(body.numbers if numeric.all() else body.numbers[:, numeric], labels)
