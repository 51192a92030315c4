"""CSV and other delimited text, as numbers and labels."""

from pathlib import Path

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, counted, listing, positions_of
from dyads._files.cells import Cells, split_cells
from dyads._files.header import column_names, has_header
from dyads._files.layout import find_layout
from dyads._files.options import ReadOptions


def read_delimited(path: Path, options: ReadOptions) -> Labelled:
    """Every guess that could change the answer is put in the notes."""
    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{str(path)!r} is not {options.encoding} text ({error}). Name its encoding with "
            "--encoding, such as cp1252, latin-1 or utf-16."
        ) from None
    if text.startswith("%%MatrixMarket"):
        raise InputError("This is a Matrix Market file. Give it a name that ends in .mtx.")
    layout = find_layout(text, options)
    notes = (
        [f"Skipped {counted(layout.skipped, 'line')} above the table."] if layout.skipped else []
    )
    cells = split_cells(text, layout, options.decimal, notes)
    cells = _without_remarks(cells, notes)
    header = has_header(cells, notes) if options.header is None else options.header
    names, named_rows = column_names(cells) if header else (None, False)
    body = cells.rows(slice(int(header), None))
    if not len(body.lines):
        raise InputError("The file has a header, but no rows under it.")
    return _columns(body, names, named_rows, options, notes)


def _without_remarks(cells: Cells, notes: list[str]) -> Cells:
    """Drop comments anywhere, and footnotes at the end: words alone in a row's first cell."""
    if cells.filled.shape[1] == 1:
        return cells
    lone = np.flatnonzero(cells.is_text[:, 0] & ~cells.filled[:, 1:].any(axis=1))
    texts = dict(zip(lone.tolist(), cells.rows(lone).text_of_column(0), strict=True))
    remarks = {i for i, text in texts.items() if text.startswith("#")}
    last = len(cells.lines) - 1
    while last and (last in remarks or any(map(str.isalpha, texts.get(last, "")))):
        remarks.add(last)
        last -= 1
    if not remarks or len(remarks) == len(cells.lines):
        return cells
    notes.append(f"Skipped the remarks at line {listing(cells.lines[sorted(remarks)].tolist())}.")
    return cells.rows(np.delete(np.arange(len(cells.lines)), list(remarks)))


def _columns(
    body: Cells,
    names: list[str] | None,
    named_rows: bool,
    options: ReadOptions,
    notes: list[str],
) -> Labelled:
    shown = names or [str(j + 1) for j in range(body.filled.shape[1])]
    numeric = body.numeric_columns
    empty: Array = np.count_nonzero(body.is_number | body.is_text, axis=0) == 0
    forced = positions_of(options.labels + options.keep_text, shown) + [0] * named_rows
    wanted = np.full(len(shown), not options.only)
    wanted[forced + positions_of(options.only, shown)] = True
    numeric[forced], empty[forced] = False, False
    numeric, empty = numeric & wanted, empty & wanted
    if (bad := np.argwhere(body.is_text & numeric)).size:
        i, j = bad[0]
        raise InputError(
            f"The cell at line {body.lines[i]}, column {shown[j]!r} is {body.text_of_row(i)[j]!r}, "
            f"which is not a number. Correct it, or add --labels {shown[j]!r} if the column "
            "is not data."
        )
    if not numeric.any() and not options.only:
        raise InputError(
            f"No column holds numbers: line {body.lines[0]} reads as "
            f"{listing(body.text_of_row(0))}. If that is split wrongly, give --separator."
        )
    kept = np.flatnonzero(wanted & ~empty).tolist()
    text = {shown[j]: body.text_of_column(j) for j in kept if not numeric[j]}
    if empty.any():
        notes.append(f"Left out for having no values: {listing(np.array(shown)[empty].tolist())}.")
    labels = Labels(
        row_names=next(iter(text.values()), None),
        column_names=tuple(shown[j] for j in kept if numeric[j]),
        label_columns=text,
        order=tuple(shown[j] for j in kept),
        lines=body.lines.tolist(),
        notes=tuple(notes),
    )
    return Labelled(body.numbers if numeric.all() else body.numbers[:, numeric], labels)
