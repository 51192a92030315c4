"""One entry point for every kind of file. Nothing is ever unpickled.

The readers of tables are imported when they are needed, since an array needs no polars.
"""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, listing
from dyads._read.formats.arrays import labelled_matrix, read_npy, read_npz
from dyads._read.options import ABOUT_CELLS, ABOUT_TEXT, ReadOptions

Source = Path | bytes

_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_SIGNATURES = {
    b"\x93NUMPY": ".npy",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow",
    b"%%MatrixMarket": "Matrix Market",
    b"\xd0\xcf\x11\xe0": "Excel",
    b"PK\x03\x04": "zip",
}
_SUFFIXES = {
    ".npy": ".npy",
    ".npz": ".npz",
    ".mtx": "Matrix Market",
    ".mm": "Matrix Market",
    ".parquet": "Parquet",
    ".xlsx": "Excel",
    ".xlsm": "Excel",
    ".ods": "Excel",
}
_NOT_READ = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".mat", ".rds", ".rdata"),
    *(".dta", ".sav", ".sas7bdat", ".db", ".sqlite", ".zst", ".tar", ".h5", ".h5ad"),
)


def read(path: Path, options: ReadOptions) -> Labelled:
    """The file's numbers and labels. The path ``-`` is standard input."""
    options.check()
    try:
        source = _unpacked(path)
        kind = _kind(path, source)
        if kind in (".npy", ".npz", "Matrix Market"):
            return _matrix(path, source, kind, options)
        return _table(path, source, kind, options)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None


def _unpacked(path: Path) -> Source:
    """The path itself, or the bytes of a pipe or a compressed file."""
    source: Source = path
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Name a file instead of '-'.")
        source = sys.stdin.buffer.read()
    elif not path.is_file():
        source = path.read_bytes()
    for signature, library in _PACKED.items():
        if _start(source).startswith(signature):
            with _undamaged(path, "compressed"), library.open(_as_file(source)) as file:
                return file.read()
    return source


def _start(source: Source) -> bytes:
    if isinstance(source, bytes):
        return source[:32]
    with source.open("rb") as file:
        return file.read(32)


def _as_file(source: Source) -> Any:
    return io.BytesIO(source) if isinstance(source, bytes) else source


def _kind(path: Path, source: Source) -> str:
    """By the first bytes, then by the name. The default is text."""
    start = _start(source).removeprefix(b"\xef\xbb\xbf")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)
    if kind == "zip":
        return _SUFFIXES.get(suffix) or _archive_kind(path, source)
    if kind is None and suffix in _NOT_READ:
        raise InputError(
            f"dyads reads delimited text, Excel, Parquet, .npy, .npz and Matrix Market, but not "
            f"{suffix} files. Save the table as one of those."
        )
    return kind or _SUFFIXES.get(suffix, "text")


def _archive_kind(path: Path, source: Source) -> str:
    with _undamaged(path, "zip"), zipfile.ZipFile(_as_file(source)) as archive:
        members = archive.namelist()
    if {"[Content_Types].xml", "content.xml"} & set(members):
        return "Excel"
    if all(member.endswith(".npy") for member in members):
        return ".npz"
    raise InputError(f"{str(path)!r} is a zip archive of {listing(members)}. Unpack it first.")


def _matrix(path: Path, source: Source, kind: str, options: ReadOptions) -> Labelled:
    about_labels = ("labels", "keep_text", "dates", "exclude_rows")
    options.refuse((*ABOUT_TEXT, *ABOUT_CELLS, *about_labels), f"a {kind} file")
    options.refuse(() if kind == ".npz" else ("sheet",), f"a {kind} file")
    with _undamaged(path, kind):
        if kind == "Matrix Market":
            from dyads._read.formats.matrix_market import read_matrix_market

            values = read_matrix_market(source)
        else:
            values = read_npy(source) if kind == ".npy" else read_npz(source, options.sheet)
    return labelled_matrix(values, options)


def _table(path: Path, source: Source, kind: str, options: ReadOptions) -> Labelled:
    from dyads._read.formats.columnar import columnar_table
    from dyads._read.formats.delimited import delimited_table
    from dyads._read.formats.workbook import sheet_cells
    from dyads._read.labelling import labelled_table
    from dyads._read.text.body import table_of_cells

    if kind == "text":
        options.refuse(("sheet",), "a text file")
        table = delimited_table(source, options)
    elif kind == "Excel":
        options.refuse(ABOUT_TEXT, "a workbook")
        notes: list[str] = []
        with _undamaged(path, kind):
            cells = sheet_cells(source, options, notes)
        table = table_of_cells(cells, options, notes)
    else:
        options.refuse((*ABOUT_TEXT, *ABOUT_CELLS, "sheet"), f"a {kind} file")
        with _undamaged(path, kind):
            table = columnar_table(source, kind == "Parquet", options)
    return labelled_table(table, options)


@contextmanager
def _undamaged(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a damaged file raises a dozen kinds, a Rust panic among them
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{str(path)!r} is not a whole {kind} file of numbers: {reason}."
        ) from None
