"""HDF5 files and Zarr folders, AnnData's among them. A path may go on inside one."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from dyads._base.errors import InputError, imported
from dyads._base.labels import Labels
from dyads._data.table import Table
from dyads._outofcore.disk.sources import Source
from dyads._outofcore.disk.stores import open_member, open_store
from dyads._read.formats import store_of
from dyads._read.matrices import matrix_bytes, matrix_stream, whole_matrix
from dyads._read.options import ReadOptions
from dyads._read.stream import Stream


def read(path: Path, options: ReadOptions) -> Table:
    return whole_matrix(partial(_opened, path), options)


def size(path: Path) -> int:
    return matrix_bytes(partial(_opened, path))


def stream(path: Path, options: ReadOptions, files: ExitStack) -> Stream:
    return matrix_stream(partial(_opened, path), options, files)


def _opened(path: Path, files: ExitStack) -> tuple[Source, Labels]:
    found = store_of(path)
    assert found is not None
    kind, file = found
    if not file.exists():
        raise InputError(f"Cannot read {str(file)!r}: No such file or directory.")
    if kind.name == "HDF5":
        store = files.enter_context(imported("h5py", "stores").File(file, "r"))
    else:
        store = imported("zarr", "stores").open(str(file), mode="r")
    if file == path:
        return open_store(store)
    return open_member(store, path.relative_to(file).as_posix(), str(file))
