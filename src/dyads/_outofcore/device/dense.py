"""A dense torch tensor or CuPy array."""

from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.sums import RUN, pairwise
from dyads._matrices.protocol import Adjustment, Traits, answer_dtype, working_dtype
from dyads._matrices.rows import first_flagged, squared_lengths
from dyads._outofcore.device.place import Device, numpy_dtype
from dyads._outofcore.device.storage import OnDevice
from dyads._outofcore.program import Node
from dyads._outofcore.tall import Tall, inner_product


class DenseOnDevice(OnDevice):
    def __init__(self, place: Device, data: Any, shift: Array | None = None) -> None:
        self.place, self._data, self._shift = place, data, shift
        self._stored = numpy_dtype(data)
        self.shape, self.dtype = (data.shape[0], data.shape[1]), answer_dtype(self._stored)
        like = np.zeros((1, self.shape[1]), self._stored)
        self._leaf = Tall(place, self.shape[0], Node(like, held=data, is_data=True))

    @cached_property
    def traits(self) -> Traits:
        (m, n), plain = self.shape, self._shift is None
        single = plain and self._stored == np.float32 and self.place.keeps_float32
        direct = single or (plain and self._stored == working_dtype(self.dtype))
        return self.traits_for(m * n * (self._stored.itemsize + (0 if direct else 16)), single)

    def __getitem__(self, index: tuple[slice, Any]) -> Any:
        return columns_on_device(self, index[1])

    def cells(self) -> Any:
        B = self._leaf.astype(working_dtype(self.dtype))
        return B if self._shift is None else B - self._shift

    def _operands(self, X: Tall, single: bool) -> tuple[Tall, Tall]:
        B = self._leaf if single and self.traits.single else self.cells()
        return B, X.astype(B.dtype)

    def forward(self, X: Tall, single: bool) -> Any:
        B, X = self._operands(X, single)
        block = self.place.value(X.node, X.rows)
        like = np.zeros((1, X.shape[1]), B.dtype)
        return self.place.value(Node(like, _product, (B.node, block)), B.rows)

    def adjoint(self, W: Tall, single: bool) -> Any:
        B, W = self._operands(W, single)
        return self.place.merged(Node(None, inner_product, (B.node, W.node, B.dtype.name)), B.rows)

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        row_scale, column_scale, left = adjustment.moment_terms()
        B = self.rows(Adjustment(row_scale, column_scale))
        if left is None:
            return np.zeros(self.shape[1]), squared_lengths(B, 0)
        first, second = B.reduced(_moments, B.own(left))
        return first, second

    def transposed(self) -> "DenseOnDevice":
        shift = None if self._shift is None else self._shift.T
        return DenseOnDevice(self.place, self._data.T, shift)

    def shifted(self, shift: Array) -> "DenseOnDevice":
        total = shift[None, :] + (0 if self._shift is None else self._shift)
        return DenseOnDevice(self.place, self._data, total)

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        B = self._leaf.astype(working_dtype(self.dtype))
        return first_flagged(~np.isfinite(B), B)


def columns_on_device(storage: OnDevice, places: Any) -> Any:
    """One column as a vector, or a copy of several as a dense storage."""
    columns = storage.cells()[:, places]
    values = storage.place.value(columns.astype(storage.dtype).node, columns.rows)
    if columns.ndim == 2:
        return DenseOnDevice(storage.place, values)
    return Tall.of(storage.place, values, storage.dtype)


def _product(xp: Any, B: Any, X: Any) -> Any:
    return B @ X


def _moments(xp: Any, B: Any, left: Any) -> Any:
    """``left @ B`` and the columns' squared lengths, from short runs added in pairs.

    A library's own product or norm may add all the rows one after another.
    """

    def of_runs(rows: slice, count: int, length: int) -> Any:
        runs = xp.reshape(B[rows], (count, length, B.shape[1]))
        linear = xp.sum(runs * xp.reshape(left[rows], (count, length, 1)), axis=1)
        return xp.stack([linear, xp.sum(runs * runs, axis=1)], axis=1)

    count, extra = divmod(B.shape[0], RUN)
    shapes = (slice(extra, None), count, RUN), (slice(extra), 1, extra)
    sums = xp.concat([of_runs(*shape) for shape in shapes if shape[1] * shape[2]])
    return tuple(pairwise(sums))
