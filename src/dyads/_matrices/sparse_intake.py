"""Checking a SciPy sparse matrix before compiled code, ours or SciPy's, trusts its indices."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._kernels.threads import run_each, split, threads_for
from dyads._matrices.protocol import answer_dtype
from dyads._matrices.sparse import Sparse, is_compiled

_REBUILD = "Rebuild the matrix from its cells."


def sparse_storage(A: Any) -> Sparse:
    """CSR and CSC share the caller's memory, unless they store a cell twice."""
    m, n = A.shape
    require_memory(80 * (m + n), f"A {m:,} x {n:,} matrix", "Drop its empty rows and columns.")
    if A.dtype.kind not in "fiubc":
        raise InputError(f"The sparse matrix must hold numbers, not {A.dtype}.")
    if A.format == "coo":
        _check_coordinates(A)
    elif A.format == "bsr":
        _check_compressed(A, m // A.blocksize[0], n // A.blocksize[1], "block row", "block column")
    if A.format not in ("csr", "csc"):
        A = A.tocsr() if m >= n else A.tocsc()
    if A.format == "csr":
        _check_compressed(A, m, n, "row", "column")
    else:
        _check_compressed(A, n, m, "column", "row")
    # A new object: SciPy's cached flags may be stale, and it must not write to the caller's.
    kind = sp.csr_array if A.format == "csr" else sp.csc_array
    values = (
        A.data if A.dtype.isnative and A.dtype.char != "e" else A.data.astype(answer_dtype(A.dtype))
    )
    data = kind((values, A.indices, A.indptr), shape=A.shape)
    if data.has_canonical_format:
        return Sparse(data, is_sorted=True)
    if is_compiled(data):
        from dyads._kernels.sparse_scans import has_duplicates

        if not has_duplicates(data if data.format == "csr" else data.T):
            return Sparse(data, is_sorted=False)
    data = data.copy()
    data.sum_duplicates()
    return Sparse(data, is_sorted=True)


def _first_outside(indices: Array, size: int) -> int | None:
    if indices.dtype.kind not in "iu":
        raise InputError(
            f"The sparse matrix's indices are {indices.dtype}, not integers. {_REBUILD}"
        )

    def inside(share: tuple[int, int]) -> bool:
        part = indices[slice(*share)]
        return not part.size or bool(part.min() >= 0 and part.max() < size)

    if all(run_each(inside, split(len(indices), threads_for(len(indices) / 8)))):
        return None
    return int(np.argmax((indices < 0) | (indices >= size)))


def _check_coordinates(A: Any) -> None:
    for name, indices, size in zip(("row", "column"), A.coords, A.shape, strict=True):
        if len(indices) != len(A.data):
            raise InputError(
                f"The sparse matrix has {len(A.data):,} values but {len(indices):,} {name} "
                f"indices. {_REBUILD}"
            )
        if (p := _first_outside(indices, size)) is not None:
            raise InputError(
                f"Entry {p} of the sparse matrix has {name} index {indices[p]}, outside 0 to "
                f"{size - 1}. {_REBUILD}"
            )


def _check_compressed(A: Any, count: int, size: int, major: str, minor: str) -> None:
    starts, stored = A.indptr, len(A.indices)
    if starts.shape != (count + 1,) or starts.dtype.kind not in "iu" or len(A.data) != stored:
        raise InputError(
            f"The sparse matrix needs {count + 1:,} integers in indptr and as many indices as "
            f"values, but has {len(starts):,}, {stored:,} and {len(A.data):,}. {_REBUILD}"
        )
    broken = (starts[1:] < starts[:-1]) | (starts[1:] > stored)
    if starts[0] != 0 or broken.any():
        i = 0 if starts[0] != 0 else int(np.argmax(broken))
        raise InputError(
            f"The sparse matrix's indptr is broken at {major} {i}, which runs from entry "
            f"{starts[i]} to {starts[i + 1]} of {stored}. {_REBUILD}"
        )
    if (p := _first_outside(A.indices[: starts[-1]], size)) is not None:
        i = int(np.searchsorted(starts, p, "right")) - 1
        raise InputError(
            f"In {major} {i}, the sparse matrix has {minor} index {A.indices[p]}, outside 0 to "
            f"{size - 1}. {_REBUILD}"
        )
