"""The content of a compressed file, of a zip archive of one file, or of a pipe."""

import io
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dyads._base.errors import InputError
from dyads._base.memory import budget, memory_limit, size_text

Content = Path | bytes

_SHARE = 4  # of the machine's memory, or of the budget: reading the numbers takes the rest
_AT_ONCE = 1 << 22


def unpacked(path: Path) -> tuple[Content, str]:
    """The path itself if there is nothing to unpack, and the name of what is inside."""
    from xopen import xopen

    stream: IO[bytes]
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Name a file instead of '-'.")
        stream = io.BytesIO(_within_limit(sys.stdin.buffer, path))
    else:  # by its number, since xopen would go by the name and not by the content
        stream = open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")  # noqa: SIM115
    with stream, undamaged(path, "compressed"), xopen(stream, "rb", threads=0) as file:
        if file is stream and path.is_file():
            return path, path.name
        packed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst")
        return _within_limit(file, path), path.stem if packed else path.name


@contextmanager
def zip_archive(content: Content, path: Path) -> Iterator[zipfile.ZipFile]:
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    with undamaged(path, "zip"), zipfile.ZipFile(file) as archive:
        _require_room(sum(member.file_size for member in archive.infolist()), path)
        yield archive


def _within_limit(file: IO[bytes], path: Path) -> bytes:
    content = io.BytesIO()
    while piece := file.read(_AT_ONCE):
        content.write(piece)
        _require_room(content.tell(), path)
    return content.getvalue()


def _require_room(size: int, path: Path) -> None:
    if size > (limit := memory_limit() / _SHARE):
        whose = "--memory" if budget() == memory_limit() else "this machine's memory"
        raise InputError(
            f"{str(path)!r} holds over {size_text(limit)}, a quarter of {whose}, and what is "
            "compressed or piped is read whole. Convert it to Parquet, which is read in blocks."
        )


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
