"""Rows in a torch tensor or a CuPy array, worked on through the array API where they lie."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.arrays import Array, library_of, on_host
from dyads._base.errors import InputError, imported
from dyads._kernels.sums import RUN, pairwise
from dyads._matrices.protocol import (
    Adjustment,
    Mode,
    RowTerms,
    Sweep,
    Traits,
    answer_dtype,
    scaled,
    sweep_by_products,
    working_dtype,
)
from dyads._outofcore.program import Function, Job, Node, added
from dyads._outofcore.tall import Tall, cast, first_flagged, gathered, inner_product

_CELLS = 1 << 25  # the most that is made from the data at once
_PLAIN_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefdFD"}  # other packages add bfloat16
WIDTH = 16  # so many vectors cost a GPU no more than one does


def numpy_dtype(array: Any) -> np.dtype[Any]:
    """The type's name in NumPy. The short floats that it lacks count as float16."""
    name = str(array.dtype).removeprefix("torch.")
    if name not in _PLAIN_TYPES and "float" not in name:
        raise InputError(f"The data must be numbers of a plain type, not {array.dtype}.")
    return np.dtype(name if name in _PLAIN_TYPES else np.float16)


class Device:
    """Formulas are worked out at once, unless that would copy the data or spread a block out."""

    def __init__(self, array: Any) -> None:
        self.xp = imported("array_api_compat", "gpu").array_namespace(array)
        self.library, self.device = library_of(array), array.device
        kind = getattr(self.device, "type", "cuda")
        if kind in ("mps", "meta"):
            raise InputError(f"Sums are kept in float64, which {kind} lacks. Call .cpu() first.")
        self.slowness = 100 if kind == "cpu" else 1

    def hold(self, values: Any) -> Any:
        if library_of(values):
            return self.xp.asarray(values, device=self.device)
        if values.ndim == 1 and values.strides == (0,):
            return self.xp.tile(self.hold(np.array(values[:1])), values.shape)
        return self.xp.asarray(np.array(values, order="C"), device=self.device)

    native = hold

    def empty(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> Tall:
        array = self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.device)
        return Tall.of(self, array, dtype)

    def settle(self, node: Node, rows: int) -> Node:
        node.operands = self._uploaded(node.operands)
        widths = [x.like.size for x in node.operands if isinstance(x, Node) and x.like is not None]
        if node.reads_data or 0 < max(widths, default=0) < node.like.size:
            return node
        return Node(node.like, held=self.value(node, rows))

    def _uploaded(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            self.hold(x) if isinstance(x, np.ndarray | np.generic) else x for x in operands
        )

    def _run(self, job: Job, rows: int) -> tuple[list[Any], Any]:
        cells = _CELLS if job.reads_data else sys.maxsize
        return job.program(self.xp, cells, range(rows), [leaf.held for leaf in job.leaves])

    def value(self, node: Node, rows: int) -> Any:
        if node.function is None:
            return node.held
        (values,) = self._run(Job([node]), rows)[0]
        return self.hold(values) if isinstance(values, np.ndarray) else values

    def merged(self, node: Node, rows: int, merge: Function = added) -> Any:
        """The total, left on the device."""
        node.operands = self._uploaded(node.operands)
        return self._run(Job([], node, merge), rows)[1]

    def total(self, node: Node, merge: Function, rows: int) -> Any:
        total = self.merged(node, rows, merge)
        if isinstance(total, list):
            return [on_host(x) if library_of(x) else x for x in total]
        return tuple(map(on_host, total)) if isinstance(total, tuple) else on_host(total)

    def deliver(self, nodes: Sequence[Node], rows: int) -> list[Any]:
        return [self.value(node, rows) for node in nodes]

    @cached_property
    def keeps_float32(self) -> bool:
        """Whether float32 products keep their digits. TF32 and autocast would drop half."""
        block = self.hold(np.full((256, 256), 1 + 2.0**-20, np.float32))
        return float((block @ self.hold(np.eye(256, WIDTH, dtype=np.float32)))[0, 0]) > 1


class OnDevice:
    """What dense and sparse matrices on a device share. Their blocks of vectors stay there too."""

    place: Device
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def cells(self) -> Any:
        """The matrix as dense rows in the working type, which are made a piece at a time."""
        raise NotImplementedError

    def forward(self, X: Tall, single: bool) -> Any:
        raise NotImplementedError

    def adjoint(self, W: Tall, single: bool) -> Any:
        raise NotImplementedError

    def traits_for(self, size: float, single: bool = False) -> Traits:
        """`size` is the bytes that one product moves."""
        (m, n), slowness = self.shape, self.place.slowness
        return Traits(
            width=WIDTH,
            sweep_seconds=1e-3 + slowness * size / 1e12,
            gram_seconds=1e-3 + slowness * (1e-11 + 6e-14 * n) * m * n,
            single=single,
            place=self.place,
            holds_basis=True,
        )

    def __getitem__(self, index: tuple[slice, Any]) -> Any:
        """One column as a vector, or a copy of several as a dense storage."""
        columns = self.cells()[:, index[1]]
        values = self.place.value(columns.astype(self.dtype).node, columns.rows)
        if columns.ndim == 2:
            return DenseOnDevice(self.place, values)
        return Tall.of(self.place, values, self.dtype)

    def passes(self, width: int, mode: Mode) -> int:
        return 1 if mode in (Mode.FORWARD, Mode.BACKWARD) else 2

    def sweep(self, block: Any, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        dtype, stays = working_dtype(self.dtype), mode is Mode.FUSED and isinstance(block, Tall)

        def product(function: Any, X: Any) -> Any:
            X = X if isinstance(X, Tall) else Tall.of(self.place, X)
            return Tall.of(self.place, cast(self.place.xp, function(X, single), dtype.name), dtype)

        W, Z, totals = sweep_by_products(
            lambda X: product(self.forward, X),
            lambda W: product(self.adjoint, W),
            block,
            mode,
            terms,
        )
        return Sweep(W, Z if stays else gathered(Z), totals)

    def rows(self, adjustment: Adjustment) -> Any:
        B, by = self.cells(), adjustment
        if by.left is not None and by.right is not None:
            B = B - B.own(by.left)[:, None] @ by.right[None, :]
        return scaled(B if by.column_scale is None else B * by.column_scale, by.row_scale)

    def gram(self, adjustment: Adjustment) -> Array:
        B = self.rows(adjustment)
        return B.inner(B)

    def near_centre(self, weights: Array | None) -> None:
        return None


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
            return np.zeros(self.shape[1]), B.squared_lengths(0)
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
