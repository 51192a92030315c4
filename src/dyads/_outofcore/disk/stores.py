"""Finding the matrix in an open HDF5 or Zarr store."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._base.memory import memory_limit
from dyads._outofcore.disk.sources import CompressedColumns, CompressedRows, Sliced, Source

_LABEL_BYTES = 150  # for each row


def open_member(store: Any, name: str, file: str) -> tuple[Source, Labels]:
    if name not in store:
        raise InputError(f"There is no {name!r} in {file!r}. {_contents(store)}")
    return open_store(store[name])[0], _names(store, store[name])


def open_store(store: Any) -> tuple[Source, Labels]:
    """An array, a CSR group, or a group whose matrix is X or is its only one."""
    if hasattr(store, "dtype"):
        return Sliced(store), Labels()
    if (kind := _encoding(store)) == "csr":
        return CompressedRows(store), Labels()
    if kind == "csc":
        return CompressedColumns(store), Labels()
    if (
        "matrix" in store
        and not hasattr(store["matrix"], "dtype")
        and "barcodes" in store["matrix"]
    ):
        return _cell_ranger(store["matrix"])
    if kind == "anndata" and "X" not in store:
        raise InputError(
            f"The file has no X. Name another matrix after the file's name. {_contents(store)}"
        )
    names = ["X"] if "X" in store else _matrices(store)
    if len(names) != 1:
        raise InputError(
            f"The store must hold one matrix, or else its name must follow the file's, as in "
            f"data.h5/name. {_contents(store)}"
        )
    return open_store(store[names[0]])[0], _names(store, store[names[0]])


def _encoding(group: Any) -> str:
    return str(group.attrs.get("encoding-type", "")).removesuffix("_matrix")


def _matrices(group: Any) -> list[str]:
    names = []
    for name in group:
        member = group[name]
        if hasattr(member, "dtype"):
            names += [name] * (len(member.shape or ()) == 2 and member.dtype.kind in "fiubc")
        elif _encoding(member) in ("csr", "csc"):
            names.append(name)
        else:
            names += [f"{name}/{inner}" for inner in _matrices(member)]
    return sorted(names)


def _contents(store: Any) -> str:
    names = [] if hasattr(store, "dtype") else _matrices(store)
    return f"It holds the matrices {listing(names)}." if names else "It holds no matrix of numbers."


def _cell_ranger(group: Any) -> tuple[Source, Labels]:
    """Its matrix of genes by cells is stored by columns, and so has a row for each cell."""
    genes, cells = map(int, group["shape"][:])
    names = _cells(group["barcodes"]) if _fit(cells) else None
    return CompressedRows(group, (cells, genes)), Labels(
        names, _cells(group["features/name"]), (None,) * bool(names)
    )


def _names(root: Any, matrix: Any) -> Labels:
    """AnnData names the rows of its matrices, and the columns of X and of its layers."""
    if _encoding(root) != "anndata" or not matrix.name.startswith(("/X", "/layers/", "/obsm/")):
        return Labels()
    labels = Labels(column_names=None if matrix.name.startswith("/obsm/") else _index(root["var"]))
    if labels.column_names and "highly_variable" in root["var"]:
        flags = _cells(root["var"]["highly_variable"])
        labels = replace(labels, highly_variable=tuple(flag == 1 for flag in flags))
    rows = (matrix.shape if hasattr(matrix, "dtype") else matrix.attrs["shape"])[0]
    if "obs" not in root or not _fit(rows):
        return labels
    obs = root["obs"]
    columns = ((str(name), obs[name]) for name in obs.attrs.get("column-order", ()))
    groups = {
        name: _cells(x) for name, x in columns if getattr(x, "dtype", np.dtype(object)).kind != "f"
    }
    coded = [name for name in groups if _encoding(obs[name]) == "categorical"]
    labels = replace(labels, categories={x: _cells(obs[x]["categories"]) for x in coded})
    return replace(labels, row_names=_index(obs), index_names=(None,), label_columns=groups)


def _fit(rows: int) -> bool:
    """Whether the labels of so many rows are a small part of the memory."""
    return _LABEL_BYTES * rows <= memory_limit() / 8


def _index(frame: Any) -> tuple[Any, ...]:
    return _cells(frame[frame.attrs["_index"]])


def _cells(column: Any) -> tuple[Any, ...]:
    """Of an array, or of AnnData's group for categories or for values with a mask."""
    if hasattr(column, "dtype"):
        return tuple(x.decode() if isinstance(x, bytes) else x for x in column[:].tolist())
    if "codes" in column:
        levels = (*_cells(column["categories"]), None)  # the code of a gap is -1
        return tuple(levels[code] for code in column["codes"][:].tolist())
    cells = zip(_cells(column["values"]), column["mask"][:].tolist(), strict=True)
    return tuple(None if hidden else x for x, hidden in cells)
