"""A sparse torch tensor or CuPy matrix.

The array API has no sparse types. So the cells are held as three plain arrays, and the library is
asked only to wrap them as CSR and multiply. The transpose gets sorted cells of its own, since
products that scatter are several times slower on a GPU.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._kernels.sums import by_extraction
from dyads._matrices.protocol import Adjustment, Traits, answer_dtype, working_dtype
from dyads._matrices.rows import first_flagged
from dyads._outofcore.arrays import library_of, on_host
from dyads._outofcore.device.dense import columns_on_device
from dyads._outofcore.device.place import WIDTH, Device, numpy_dtype
from dyads._outofcore.device.storage import OnDevice
from dyads._outofcore.program import SPAN, Node
from dyads._outofcore.tall import Tall, cast


def csr_on_device(starts: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
    """The library's CSR matrix on these arrays, which have been checked."""
    if library_of(values) == "cupy":
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((values, columns, starts), shape=shape)
    import torch

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")  # that torch's support for it is in beta
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)


def sparse_on_device(A: Any) -> "SparseOnDevice":
    if library_of(A) == "cupy":
        A = A.tocsr()
        starts, columns, values = A.indptr, A.indices, A.data
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")
            A = A.to_sparse_csr()
        starts, columns, values = A.crow_indices(), A.col_indices(), A.values()
    place, (m, n), dtype = Device(values), A.shape, answer_dtype(numpy_dtype(values))
    xp, count = place.xp, values.shape[0]
    sound = values.ndim == 1 and starts.shape == (m + 1,) and columns.shape == (count,)
    if not (
        sound
        and (int(starts[0]), int(starts[-1])) == (0, count)
        and xp.all(starts[1:] >= starts[:-1])
        and xp.all((columns >= 0) & (columns < n))
    ):
        raise InputError(
            "The sparse matrix's indices do not fit its shape. Rebuild the matrix from its cells."
        )
    entries = xp.arange(count, dtype=starts.dtype, device=place.device)
    rows = xp.searchsorted(starts, entries, side="right") - 1
    values = cast(xp, values, working_dtype(dtype).name)
    return _sorted(place, (m, n), dtype, rows, columns, values)


def _sorted(
    place: Device, shape: tuple[int, int], dtype: Any, rows: Any, columns: Any, values: Any
) -> "SparseOnDevice":
    xp = place.xp
    keys = cast(xp, rows, "int64") * shape[1] + columns
    if not xp.all(keys[1:] > keys[:-1]):
        order = xp.argsort(keys)
        keys, rows, columns, values = (x[order] for x in (keys, rows, columns, values))
        if xp.any(keys[1:] == keys[:-1]):
            raise InputError(
                "The sparse matrix stores a cell twice. Add those up first, with sum_duplicates() "
                "or coalesce()."
            )
    index = "int32" if max(*shape, values.shape[0]) < 2**31 - 1 else "int64"
    return SparseOnDevice(
        place, shape, dtype, cast(xp, rows, index), cast(xp, columns, index), values
    )


@dataclass(frozen=True, eq=False)
class SparseOnDevice(OnDevice):
    """Cells in the order of the rows, with values in the working type."""

    place: Device
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    row_of: Any
    column_of: Any
    values: Any

    @cached_property
    def traits(self) -> Traits:
        return self.traits_for(self.values.shape[0] * (12 + 4 * WIDTH))

    @cached_property
    def _starts(self) -> Any:
        xp, index = self.place.xp, self.row_of.dtype
        rows = xp.arange(self.shape[0] + 1, dtype=index, device=self.place.device)
        return xp.astype(xp.searchsorted(self.row_of, rows), index)

    def _with_values(self, values: Any) -> Any:
        return csr_on_device(self._starts, self.column_of, values, self.shape)

    @cached_property
    def _matrix(self) -> Any:
        return self._with_values(self.values)

    @cached_property
    def _other(self) -> "SparseOnDevice":
        shape = self.shape[::-1]
        return _sorted(self.place, shape, self.dtype, self.column_of, self.row_of, self.values)

    def transposed(self) -> "SparseOnDevice":
        other = replace(self._other)
        other.__dict__["_other"] = self
        return other

    def forward(self, X: Tall, single: bool) -> Any:
        X = X.astype(working_dtype(self.dtype))
        return self._matrix @ self.place.value(X.node, X.rows)

    def adjoint(self, W: Tall, single: bool) -> Any:
        product = self._other.forward(W.conj(), single)
        return self.place.xp.conj(product) if self.dtype.kind == "c" else product

    def __getitem__(self, index: tuple[slice, Any]) -> Any:
        return columns_on_device(self, index[1])

    def cells(self) -> Any:
        like = np.zeros((1, self.shape[1]), working_dtype(self.dtype))
        return Tall(self.place, self.shape[0], Node(like, self._dense, (SPAN,), is_data=True))

    def _dense(self, xp: Any, span: range) -> Any:
        shape, entries = (len(span), self.shape[1]), slice(*map(int, self._ends(span)))
        block = xp.zeros(shape, dtype=self.values.dtype, device=self.place.device)
        block[self.row_of[entries] - span.start, self.column_of[entries]] = self.values[entries]
        return block

    def _ends(self, span: range) -> tuple[Any, Any]:
        return self._starts[span.start], self._starts[span.stop]

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        (m, n), other, xp = self.shape, self._other, self.place.xp
        row_scale, column_scale, left = map(self._vector, adjustment.moment_terms())
        values = other.values
        for scale, places in ((column_scale, other.row_of), (row_scale, other.column_of)):
            values = values if scale is None else values * scale[places]
        ones = self.place.hold(np.broadcast_to(1.0, m))

        def add_up(terms: Any) -> Any:
            return other._with_values(terms) @ ones

        if left is None:
            return np.zeros(n), on_host(add_up(xp.abs(values) ** 2))
        first = by_extraction(values * left[other.column_of], add_up, other.row_of)
        return on_host(first), on_host(by_extraction(values**2, add_up, other.row_of))

    def _vector(self, values: Any) -> Any:
        if isinstance(values, Tall):
            return self.place.value(values.node, values.rows)
        return None if values is None else self.place.hold(values)

    def shifted(self, shift: Array) -> "SparseOnDevice":
        """A copy, in which the columns with a non-zero shift are full."""
        (m, n), xp, hold = self.shape, self.place.xp, self.place.hold
        full = np.flatnonzero(shift)
        units = np.zeros((n, len(full)))
        units[full, np.arange(len(full))] = 1
        block = self._matrix @ hold(units) - hold(shift[full])
        kept, cells = (
            hold(shift == 0)[self.column_of],
            xp.arange(m * len(full), device=self.place.device),
        )
        added = cells // len(full), hold(full)[cells % len(full)], xp.reshape(block, (-1,))
        own = self.row_of, self.column_of, self.values
        parts = (
            xp.concat([xp.astype(a[kept], b.dtype), b]) for a, b in zip(own, added, strict=True)
        )
        return _sorted(self.place, self.shape, self.dtype, *parts)

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        values = Tall.of(self.place, self.values, working_dtype(self.dtype))
        if (found := first_flagged(~np.isfinite(values), values)) is None:
            return None
        return int(self.row_of[found[0]]), int(self.column_of[found[0]]), found[2]
