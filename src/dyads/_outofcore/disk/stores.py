"""Finding the matrix in an open HDF5 or Zarr store."""

from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._outofcore.disk.sources import CompressedRows, Sliced, Source


def open_member(store: Any, name: str, file: str) -> tuple[Source, Labels]:
    if name not in store:
        raise InputError(f"There is no {name!r} in {file!r}. {_contents(store)}")
    return open_store(store[name])[0], _column_names(store, store[name])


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
