"""Finding the matrix in a file or in an open HDF5 or Zarr store."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from dyads._base.errors import InputError, imported
from dyads._base.labels import Labels, listing
from dyads._outofcore.disk.sources import CompressedRows, Mapped, Sliced, Source, reading
from dyads._outofcore.tabular import open_parquet

HDF5, ZARR, PARQUET = (".h5", ".hdf5", ".h5ad"), (".zarr",), (".parquet", ".pq")
STREAMED = (".npy", *PARQUET, *HDF5, *ZARR)


def store_file(path: Path) -> Path | None:
    """The HDF5 file or Zarr folder that a path names, or goes on inside: ``data.h5/group/X``."""
    stores = (part for part in (path, *path.parents) if part.suffix.lower() in HDF5 + ZARR)
    return next((part for part in stores if part == path or _is_store(part)), None)


def _is_store(path: Path) -> bool:
    return path.is_file() or (path.suffix.lower() in ZARR and path.is_dir())


def open_path(path: Path, files: ExitStack, dummies: bool = False) -> tuple[Source, Labels]:
    """`files` closes what is opened."""
    file = store_file(path) or path
    suffix = file.suffix.lower()
    if suffix not in STREAMED:
        raise InputError(
            f"The data must be numbers, or the path of a file ending in {', '.join(STREAMED)}, "
            f"not {str(path)!r}. Read other files into a frame, or use the command line."
        )
    if not file.exists():
        raise InputError(f"Cannot read {str(file)!r}: No such file or directory.")
    with reading(file):
        if suffix == ".npy":
            return Mapped(np.lib.format.open_memmap(file, mode="r")), Labels()
        if suffix in PARQUET:
            return open_parquet(file, dummies)
        if suffix in HDF5:
            store = files.enter_context(imported("h5py", "stores").File(file, "r"))
        else:
            store = imported("zarr", "stores").open(str(file), mode="r")
        if file == path:
            return open_store(store)
        if (inside := path.relative_to(file).as_posix()) not in store:
            raise InputError(f"There is no {inside!r} in {str(file)!r}. {_contents(store)}")
        return open_store(store[inside])[0], _column_names(store, store[inside])


def open_store(store: Any) -> tuple[Source, Labels]:
    """An array, a CSR group, or a group whose matrix is X or is its only one."""
    if hasattr(store, "dtype"):
        return Sliced(store), Labels()
    if (kind := _encoding(store)) == "csr":
        return CompressedRows(store), Labels()
    if kind == "csc":
        raise InputError(
            f"The sparse matrix {store.name!r} is stored by columns (CSC), and only rows can be "
            "streamed. Write it again after X.tocsr(), or load it into memory."
        )
    names = ["X"] if "X" in store else _matrices(store)
    if len(names) != 1:
        raise InputError(
            f"The store must hold one matrix, or else its name must follow the file's, as in "
            f"data.h5/name. {_contents(store)}"
        )
    return open_store(store[names[0]])[0], _column_names(store, store[names[0]])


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


def _column_names(root: Any, matrix: Any) -> Labels:
    """AnnData names the columns of X and of its layers."""
    if _encoding(root) != "anndata" or not matrix.name.startswith(("/X", "/layers/")):
        return Labels()
    index = root["var"][root["var"].attrs["_index"]]
    cells = (index if hasattr(index, "dtype") else index["values"])[:]
    return Labels(column_names=tuple(x.decode() if isinstance(x, bytes) else str(x) for x in cells))
