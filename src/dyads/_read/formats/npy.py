"""NumPy's file of one array. It is mapped, not copied."""

import io
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from dyads._base.labels import Labels
from dyads._data.table import Table
from dyads._outofcore.disk.sources import Mapped, Source
from dyads._read.matrices import chosen_matrix, matrix_bytes, matrix_stream, whole_matrix
from dyads._read.options import ReadOptions
from dyads._read.stream import Stream


def read(source: Path | bytes, options: ReadOptions) -> Table:
    if isinstance(source, Path):
        return whole_matrix(partial(_opened, source), options)
    values = np.lib.format.read_array(io.BytesIO(source), allow_pickle=False)
    return chosen_matrix(Table(values), options)


def size(path: Path) -> int:
    return matrix_bytes(partial(_opened, path))


def stream(path: Path, options: ReadOptions, files: ExitStack) -> Stream:
    return matrix_stream(partial(_opened, path), options, files)


def _opened(path: Path, files: ExitStack) -> tuple[Source, Labels]:
    return Mapped(np.lib.format.open_memmap(path, mode="r")), Labels()
