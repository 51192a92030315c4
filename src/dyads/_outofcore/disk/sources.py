"""Arrays that are read a block of rows at a time: memory maps, HDF5 and Zarr, and Parquet."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._matrices.sparse_intake import sparse_storage
from dyads._outofcore.arrays import HUGE_PAGE, advise, map_of

_ROW_EXTRA = 128  # bytes for the vectors that have an entry for each row of a block
_SPARSE_ROW_EXTRA = 512  # and for a block of vectors, which can be wider than a sparse row


class Source:
    """Dense rows. `granule` rows are stored together, so blocks are best cut at its multiples."""

    entries: int | None = None

    def __init__(self, shape: Any, dtype: Any, granule: int = 1) -> None:
        self.shape, self.dtype, self._granule = tuple(map(int, shape)), np.dtype(dtype), granule
        self._row_bytes = int(np.prod(shape[1:])) * max(self.dtype.itemsize, 8) + _ROW_EXTRA

    @property
    def bytes(self) -> int:
        """About what the whole takes in memory."""
        return self.shape[0] * (self._row_bytes - _ROW_EXTRA)

    @property
    def least_bytes(self) -> int:
        """What the smallest possible read takes."""
        return self._row_bytes

    @property
    def streams(self) -> bool:
        return True

    def cuts(self, block_bytes: int) -> list[int]:
        """The rows at which blocks start, and the number of rows."""
        m, height = self.shape[0], max(block_bytes // self._row_bytes, 1)
        if height > self._granule:
            height -= height % self._granule
        return [*range(0, m, height), m]

    def read(self, span: range) -> Any:
        raise NotImplementedError

    def whole(self) -> Any:
        return self.read(range(self.shape[0]))

    def release(self, span: range) -> None:
        """Say that the block is no longer used."""

    def transposed(self) -> "Source | None":
        """None if columns cannot be read without reading all."""
        return None


@contextmanager
def reading(name: object, span: range | None = None) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into one error."""
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        rows = "" if span is None else f"rows {span.start:,} to {span.stop - 1:,} of "
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read {rows}{str(name)!r}: {reason}. Check that it is whole."
        ) from None


def array_source(values: Any) -> Source:
    return Mapped(values) if map_of(values) is not None else Sliced(values)


class Sliced(Source):
    """Anything that gives a NumPy array for a slice, such as an HDF5 or a Zarr array."""

    def __init__(self, array: Any, turned: bool = False) -> None:
        self._array, self._turned = array, turned
        self._chunk = getattr(array, "chunks", None) or (1,) * len(array.shape)
        super().__init__(array.shape[:: -1 if turned else 1], array.dtype, self._chunk[turned])

    @property
    def least_bytes(self) -> int:
        # A stored chunk is decompressed whole. Half of the budget may go to that.
        return max(self._row_bytes, int(np.prod(self._chunk)) * self.dtype.itemsize // 4)

    def read(self, span: range) -> Array:
        rows = slice(span.start, span.stop)
        with reading(getattr(self._array, "name", "the array"), None if self._turned else span):
            return self._array[:, rows].T if self._turned else self._array[rows]

    def transposed(self) -> "Sliced":
        return Sliced(self._array, not self._turned)


class Mapped(Source):
    """A view of a memory map, whose pages are given back after each block.

    Blocks of contiguous rows are not copied: the kernels read the system's cache of the file.
    """

    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, array.dtype)
        self._array, self._map = np.asarray(array), map_of(array)
        strides = np.abs(array.strides)
        # The bytes from one column to the next, if columns are what is stored together.
        self._apart = strides[1] if array.ndim == 2 and strides[1] > strides[0] else 0
        self._in_place = not self._apart and strides[0] <= self._row_bytes + mmap.PAGESIZE // 8

    def read(self, span: range) -> Array:
        assert self._map is not None
        if self._map.size() < len(self._map):  # touching the missing pages would end the process
            raise InputError("The file has been cut short since it was opened.")
        block = self._array[span.start : span.stop]
        if self._in_place:
            advise(block, "MADV_WILLNEED")[:: mmap.PAGESIZE].max()  # this waits for the disk
            return block
        copy = np.empty_like(block)
        source, into = (block.T, copy.T) if self._apart else (block, copy)
        count = max(2, 2 * HUGE_PAGE // min(abs(source.strides[0]), HUGE_PAGE))
        for first in range(0, len(source), count):
            into[first : first + count] = source[first : first + count]
            advise(source[first : first + count], "MADV_DONTNEED", HUGE_PAGE, HUGE_PAGE)
        return copy

    def whole(self) -> Array:
        return self._array

    def release(self, span: range) -> None:
        if self._in_place:
            advise(self._array[span.start : span.stop], "MADV_DONTNEED", HUGE_PAGE)

    def transposed(self) -> "Mapped":
        return Mapped(self._array.T)


class CompressedRows(Source):
    """A group with the arrays data, indices and indptr, as AnnData stores a CSR matrix."""

    def __init__(self, group: Any, shape: tuple[int, int] | None = None) -> None:
        self._name = group.name
        self._data, self._indices, self._starts = (group[x] for x in ("data", "indices", "indptr"))
        super().__init__(shape or tuple(group.attrs["shape"]), self._data.dtype)
        self.entries = int(self._data.shape[0])
        self._entry_bytes = max(self.dtype.itemsize, 8) + self._indices.dtype.itemsize
        if self._starts.shape != (self.shape[0] + 1,) or self._indices.shape != self._data.shape:
            raise InputError(
                f"The arrays of the sparse matrix {self._name!r} do not fit its shape "
                f"{self.shape}. Write it again."
            )

    @property
    def bytes(self) -> int:
        return (self.entries or 0) * self._entry_bytes + 8 * self.shape[0]

    def cuts(self, block_bytes: int) -> list[int]:
        """Blocks of about equal size. indptr may itself be too long to hold."""
        m, cuts, most = self.shape[0], [0], max(block_bytes // _SPARSE_ROW_EXTRA, 1)
        while (top := cuts[-1]) < m:
            starts = self._starts_of(range(top, min(top + most, m)))
            sizes = (starts - starts[0]) * self._entry_bytes
            sizes += np.arange(len(starts)) * _SPARSE_ROW_EXTRA
            cuts.append(top + max(int(np.searchsorted(sizes, block_bytes, "right")) - 1, 1))
        return cuts

    def _starts_of(self, span: range) -> Array:
        with reading(self._name, span):
            starts = np.asarray(self._starts[span.start : span.stop + 1], np.int64)
        broken = (np.diff(starts) < 0) | (starts[1:] > self._data.shape[0]) | (starts[:-1] < 0)
        if broken.any():
            raise InputError(
                f"The indptr of the sparse matrix {self._name!r} is broken at row "
                f"{span[int(np.argmax(broken))]}. Write it again."
            )
        return starts

    def read(self, span: range) -> Any:
        starts = self._starts_of(span)
        entries = slice(int(starts[0]), int(starts[-1]))
        block = sp.csr_array((len(span), self.shape[1]))
        with reading(self._name, span):
            block.data, block.indices = self._data[entries], self._indices[entries]
        block.indptr = starts - starts[0]
        if entries.stop - entries.start < 2**31 and block.indices.dtype == np.int32:
            block.indptr = block.indptr.astype(np.int32)
        try:
            return sparse_storage(block).data
        except InputError as error:
            raise InputError(f"Counting from row {span.start}: {error}") from None


class CompressedColumns(Source):
    """The same for a CSC matrix, which has no blocks of rows, so is read whole or not at all."""

    def __init__(self, group: Any) -> None:
        m, n = map(int, group.attrs["shape"])
        self._name, self._turned = group.name, CompressedRows(group, (n, m))
        super().__init__((m, n), self._turned.dtype)

    @property
    def bytes(self) -> int:
        return self._turned.bytes

    @property
    def streams(self) -> bool:
        return False

    def whole(self) -> Any:
        job = f"The sparse matrix {self._name!r}, which is stored by columns (CSC),"
        require_memory(
            2 * self.bytes, job, "Or write it again after X.tocsr(), to read it in blocks."
        )
        return self._turned.whole().T
