"""NumPy's archive of arrays, and SciPy's of a sparse matrix."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._data.table import Table
from dyads._read.matrices import chosen_matrix
from dyads._read.options import ReadOptions


def read(source: Path | bytes, options: ReadOptions) -> Table:
    return chosen_matrix(Table(_matrix(source, options.sheet)), options)


def _matrix(source: Path | bytes, name: str | None) -> Any:
    with (
        source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        if "format" in archive and "shape" in archive and name is None:
            file.seek(0)
            return sp.load_npz(file)
        if name in archive.files or (name is None and len(archive.files) == 1):
            return archive[name or archive.files[0]]
        raise InputError(
            f"The file holds the arrays {listing(archive.files)}. Choose one with --sheet."
        )
