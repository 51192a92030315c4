"""Which format a file has, after any compression."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._read.formats import BY_SUFFIX, FORMATS, TEXT, Format, store_of

Content = Path | bytes

_NOT_READ = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".mat", ".rds", ".rdata"),
    *(".dta", ".sav", ".sas7bdat", ".db", ".sqlite", ".tar"),
)


def stored_format(path: Path) -> Format | None:
    """Of a file that is neither compressed nor a pipe, if its first bytes or a store tell it."""
    if store := store_of(path):
        return store[0]
    return _by_signature(_start(path)) if path.is_file() else None


def recognised(path: Path) -> tuple[Format, Content]:
    """By the first bytes, then by the name. The default is text. ``-`` is standard input."""
    if kind := stored_format(path):
        return kind, path
    content = _unpacked(path)
    start, suffix = _start(content), Path(path.name.lower().removesuffix(".gz")).suffix
    kind = _by_signature(start) or BY_SUFFIX.get(suffix)
    if kind is None and start.startswith(b"PK\x03\x04"):
        kind = _by_members(path, content)
    if (kind is None and suffix in _NOT_READ) or (kind and kind.nested):
        known = ", ".join(each.name for each in FORMATS)
        what = "compressed stores" if kind else f"{suffix} files"
        raise InputError(f"dyads reads {known}, but not {what}. Save the table as one of those.")
    return kind or TEXT, content


def _unpacked(path: Path) -> Content:
    """The path itself, or the bytes of a pipe or a compressed file."""
    from xopen import xopen

    stream: BinaryIO
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Name a file instead of '-'.")
        stream = io.BytesIO(sys.stdin.buffer.read())
    elif path.is_file():  # by its number, since xopen would go by the name and not the content
        stream = open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")  # noqa: SIM115
    else:
        stream = io.BytesIO(path.read_bytes())
    with stream, undamaged(path, "compressed"), xopen(stream, "rb", threads=0) as file:
        return path if file is stream and path.is_file() else file.read()


def _start(content: Content) -> bytes:
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = file.read(32)
    return content[:32].removeprefix(b"\xef\xbb\xbf")


def _by_signature(start: bytes) -> Format | None:
    return next((x for x in FORMATS if x.signature and start.startswith(x.signature)), None)


def _by_members(path: Path, content: Content) -> Format:
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    with undamaged(path, "zip"), zipfile.ZipFile(file) as archive:
        members = archive.namelist()
    for kind in FORMATS:
        if kind.zip_member and any(re.fullmatch(kind.zip_member, name) for name in members):
            return kind
    raise InputError(f"{str(path)!r} is a zip archive of {listing(members)}. Unpack it first.")


@contextmanager
def undamaged(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a damaged file raises a dozen kinds, a Rust panic among them
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{str(path)!r} is not a whole {kind} file of numbers: {reason}."
        ) from None
