"""One entry point for every kind of file. Nothing is ever unpickled."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, listing
from dyads._files.options import ReadOptions

_NOT_READ = (
    *(".xls", ".xlsx", ".xlsm", ".ods", ".parquet", ".feather", ".arrow", ".json"),
    *(".gz", ".bz2", ".xz", ".zip", ".h5", ".h5ad", ".mat", ".rds", ".pkl"),
)


def read(path: Path, options: ReadOptions) -> Labelled:
    """The file's numbers and labels. Its name says what kind it is; the default is text."""
    name = path.name.lower()
    if str(path) == "-":
        raise InputError("dyads does not read standard input. Save the table in a file.")
    try:
        for endings, kind, reader in _BINARY_READERS:
            if name.endswith(endings):
                if replace(options, encoding=ReadOptions.encoding, only=()) != ReadOptions():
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
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # the libraries raise a dozen kinds for a damaged file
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
    from dyads._files.matrix_market import read_matrix_market

    return read_matrix_market(path)


_BINARY_READERS = (
    ((".npy",), "NumPy .npy", _npy),
    ((".npz",), "NumPy .npz", _npz),
    ((".mtx", ".mm", ".mtx.gz"), "Matrix Market", _matrix_market),
)
