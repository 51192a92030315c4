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
    try:
        if isinstance(source, bytes) or source.stat().st_size < LARGE_BYTES:
            return _table(source if isinstance(source, bytes) else source.read_bytes(), options)
        with source.open("rb") as file:
            return _table(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), options)
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise InputError(
            f"The file is not {options.encoding} text ({reason}). Name its encoding with "
            "--encoding, such as cp1252, latin-1 or utf-16."
        ) from None


def _table(data: Buffer, options: ReadOptions) -> RawTable:
    try:
        if codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
            data = str(data, options.encoding).encode()
    except LookupError:
        raise InputError(
            f"--encoding must be one such as cp1252, latin-1 or utf-16, not {options.encoding!r}."
        ) from None
    if 4 * data[:400].count(0) > len(data[:400]):
        raise UnicodeError("it is full of zero bytes")
    if len(data) >= LARGE_BYTES and (table := large_table(data, options)):
        return table
    text, notes = str(data, "utf-8-sig"), list[str]()
    separator = find_separator(text, options, notes)
    return table_of_cells(split(text, separator, options), options, notes)
