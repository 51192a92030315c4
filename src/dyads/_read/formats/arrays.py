"""NumPy's files, and the flags that apply to a matrix without labels."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.errors import InputError
from dyads._base.labels import Labelled, Labels, listing
from dyads._read.options import ReadOptions


def read_npy(source: Path | bytes) -> Any:
    if isinstance(source, Path):
        return np.lib.format.open_memmap(source, mode="r")
    return np.lib.format.read_array(io.BytesIO(source), allow_pickle=False)


def read_npz(source: Path | bytes, name: str | None) -> Any:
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


def labelled_matrix(values: Any, options: ReadOptions) -> Labelled:
    """Columns go by their numbers, from 0."""
    chooses = options.columns or options.only or options.exclude
    if not (options.transpose or options.missing or chooses) or values.ndim != 2:
        return Labelled(values, Labels())
    from dyads._read.columns import choice, with_gaps  # loads polars

    if options.missing:
        if sp.issparse(values):
            raise InputError("--missing does not apply to a sparse matrix. Leave it out.")
        values = with_gaps(values, options)
    values = values.T if options.transpose else values
    if not chooses:
        return Labelled(values, Labels())
    places = np.flatnonzero(choice([str(j) for j in range(values.shape[1])], options)[0])
    values = values.tocsc() if sp.issparse(values) else values
    return Labelled(values[:, places], Labels(column_names=tuple(map(str, places))))
