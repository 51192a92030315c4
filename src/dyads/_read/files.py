"""A file as a table: whole, or as a source of blocks. Nothing is ever unpickled."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from dyads._base.errors import InputError
from dyads._base.memory import budget, memory_limit, size_text
from dyads._data.table import Table, relabelled
from dyads._matrices.intake import require_matrix
from dyads._outofcore.disk.place import block_bytes, on_disk
from dyads._read.formats import FORMATS, TEXT
from dyads._read.options import ReadOptions
from dyads._read.recognise import recognised, stored_format
from dyads._read.stream import Stream
from dyads._read.unpack import undamaged

_WHOLE_SHARE = 8  # with no budget, a file within this part of the memory is read whole


def whole_file(path: Path, options: ReadOptions) -> Table:
    with _readable(path):
        kind, content = recognised(path)
        options = options.only_those(kind.options, f"{kind.name} files")
        with nullcontext() if kind is TEXT else undamaged(path, kind.name):
            table: Table = kind.reader.read(content, options)
    given = replace(options, exclude_rows=()).given  # a model keeps these, and names no row
    return relabelled(table, reading={**given, **table.labels.reading})


def file_table(path: Path, options: ReadOptions, files: ExitStack) -> Table:
    """Read in blocks if it is large. `files` closes what is opened."""
    whole = memory_limit() / _WHOLE_SHARE if budget() == math.inf else block_bytes()
    if (stream := file_stream(path, options, files, whole)) is not None:
        return stream.table(on_disk(stream.source))
    return whole_within_budget(path, options)


def whole_within_budget(path: Path, options: ReadOptions) -> Table:
    if path.is_file() and (size := path.stat().st_size) > budget() and not streams(path):
        streamed = ", ".join(kind.name for kind in FORMATS if kind.stream_options)
        raise InputError(
            f"{str(path)!r} takes {size_text(size)}, which is more than --memory, and only "
            f"{streamed} are read in blocks. Convert it, or raise --memory."
        )
    return whole_file(path, options)


def streams(path: Path) -> bool:
    return bool((kind := stored_format(path)) and kind.stream_options)


def file_stream(path: Path, options: ReadOptions, files: ExitStack, least: float) -> Stream | None:
    """None for a file that cannot be read in blocks, or that takes no more than `least` bytes."""
    with _readable(path):
        if (kind := stored_format(path)) is None or kind.stream_options is None:
            return None
        with undamaged(path, kind.name):
            if kind.reader.size(path) <= least:
                return None
            options = options.only_those(kind.stream_options, "a file that is read in blocks")
            stream: Stream = kind.reader.stream(path.absolute(), options, files)
    require_matrix(stream.source.shape, stream.source.dtype)
    return stream


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None
