"""One entry point for every kind of file. Nothing is ever unpickled."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, listing
from dyads._files.layout import TextOptions

_DAMAGED = (ValueError, KeyError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error)
_NOT_READ = (".xls", ".xlsx", ".ods", ".parquet", ".gz", ".zip", ".h5", ".h5ad", ".mat", ".pkl")


def read(path: Path, options: TextOptions) -> Labelled:
    """The file's numbers and labels. Its name says what kind it is; the default is text."""
    name = path.name.lower()
    try:
        for endings, kind, reader in _BINARY_READERS:
            if name.endswith(endings):
                if replace(options, encoding=TextOptions.encoding) != TextOptions():
                    raise InputError(f"The flags for text files do not apply to a {kind} file.")
                return Labelled(_undamaged(reader, path, kind), Labels())
        if name.endswith(_NOT_READ):
            raise InputError(
                f"dyads reads CSV and other delimited text, .npy, .npz and Matrix Market, but not "
                f"{path.suffix} files. Save the table as one of those."
            )
        from dyads._files.delimited import read_delimited

        return read_delimited(path, options)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None


def _undamaged(reader: Any, path: Path, kind: str) -> Any:
    try:
        return reader(path)
    except InputError:
        raise
    except _DAMAGED as error:
        reason = str(error).rstrip(".")
        raise InputError(
            f"{str(path)!r} is not a whole {kind} file of numbers: {reason}."
        ) from None


def _npy(path: Path) -> Any:
    return np.lib.format.open_memmap(path, mode="r")


def _npz(path: Path) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if "format" in archive and "shape" in archive:
            return sp.load_npz(path)
        if len(archive.files) != 1:
            raise InputError(
                f"{str(path)!r} holds {len(archive.files)} arrays ({listing(archive.files)}). Save "
                "one array, or a sparse matrix with scipy.sparse.save_npz."
            )
        return archive[archive.files[0]]


def _matrix_market(path: Path) -> Any:
    import scipy.io

    path.open("rb").close()  # for the system's own word on a missing or unreadable file
    return scipy.io.mmread(path, spmatrix=False)


_BINARY_READERS = (
    ((".npy",), "NumPy .npy", _npy),
    ((".npz",), "NumPy .npz", _npz),
    ((".mtx", ".mm", ".mtx.gz"), "Matrix Market", _matrix_market),
)
