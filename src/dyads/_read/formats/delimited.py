"""CSV and other delimited text."""

import codecs
import mmap
from pathlib import Path

from dyads._base.errors import InputError
from dyads._data.table import Table
from dyads._read.columns import RawTable
from dyads._read.labelling import labelled_table
from dyads._read.options import ReadOptions
from dyads._read.text.body import table_of_cells
from dyads._read.text.large import large_table
from dyads._read.text.plain import Buffer
from dyads._read.text.split import find_separator, split

LARGE_BYTES = 1 << 20


def read(source: Path | bytes, options: ReadOptions) -> Table:
    """Every guess that could change the answer is put in the notes."""
    return labelled_table(_decoded(source, options), options)


def _decoded(source: Path | bytes, options: ReadOptions) -> RawTable:
    data: Buffer
    if isinstance(source, bytes) or source.stat().st_size < LARGE_BYTES:
        data = source if isinstance(source, bytes) else source.read_bytes()
    else:
        with source.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        return _table(data, options.encoding or "utf-8", options)
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        if options.encoding or (encoding := _detected(data)) is None:
            raise InputError(
                f"The file is not {options.encoding or 'UTF-8, UTF-16 or Windows-1252'} text "
                f"({reason}). Name its encoding with --encoding, such as cp1251, cp949 or latin-1."
            ) from None
    table = _table(data, encoding, options)
    if encoding == "cp1252":
        words = (*table.order, *(x for cells in table.text.values() for x in cells[:1000]))
        example = next((f", which gives {x!r}" for x in words if not x.isascii()), "")
        table.notes.insert(
            0, f"The text was read as Windows-1252{example}. --encoding overrides that."
        )
    return table


def _detected(data: Buffer) -> str | None:
    """Among these few alone, since a free choice garbles most Western headings."""
    from charset_normalizer import from_bytes

    best = from_bytes(
        bytes(data), cp_isolation=["utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    ).best()
    return best.encoding if best else None


def _table(data: Buffer, encoding: str, options: ReadOptions) -> RawTable:
    try:
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            data = str(data, encoding).encode()
    except LookupError:
        raise InputError(
            f"--encoding must be one such as cp1252, latin-1 or utf-16, not {encoding!r}."
        ) from None
    if 4 * data[:400].count(0) > len(data[:400]):
        raise UnicodeError("it is full of zero bytes")
    if len(data) >= LARGE_BYTES and (table := large_table(data, options)):
        return table
    text, notes = str(data, "utf-8-sig"), list[str]()
    separator = find_separator(text, options, notes)
    return table_of_cells(split(text, separator, options), options, notes)
