"""The matrix that solvers see: a storage, lazily centred and scaled, that counts its passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any, TypeVar

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._kernels.sums import SINGLE_RUN
from dyads._matrices.blocks import (
    Blocks,
    dense_columns,
    dense_copy,
    for_each_row,
    gram_by_blocks,
    over_blocks,
)
from dyads._matrices.dense import Dense, adjoint_product
from dyads._matrices.powers import halves, moderating_exponent, times_power
from dyads._matrices.protocol import (
    NOTHING,
    Adjustment,
    Mode,
    RowTerms,
    Storage,
    Traits,
    constant_column,
    scaled,
    working_dtype,
)
from dyads._matrices.rows import Rows, beside, gathered, in_passing, remembered, squared_lengths

Answer = TypeVar("Answer")

_UNADJUSTED = Adjustment()
_SINGLE_RANGE = 1e9


@dataclass(frozen=True)
class Matrix:
    """The adjusted storage, which is the user's matrix divided by ``2**exponent``."""

    storage: Storage
    meter: Meter
    adjustment: Adjustment = _UNADJUSTED
    exponent: int = 0
    norm: float | None = None  # Frobenius; unknown for an operator until it is scanned
    cancellation: float = 1.0  # by how much implicit centring magnifies rounding
    flipped: bool = False  # tells a square matrix from its transpose; ``A.T.T`` is not A itself

    @property
    def shape(self) -> tuple[int, int]:
        return self.storage.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of answers."""
        return self.storage.dtype

    @property
    def working_dtype(self) -> np.dtype[Any]:
        """The type of blocks."""
        return working_dtype(self.dtype)

    @property
    def traits(self) -> Traits:
        return self.storage.traits

    @property
    def eps(self) -> float:
        """The relative rounding of one operation in a product, cancellation included."""
        arithmetic = self.dtype if self.traits.opaque else np.dtype(np.float64)
        return float(np.finfo(arithmetic).eps) * self.cancellation

    @cached_property
    def T(self) -> "Matrix":
        """The transpose, without conjugation."""
        by = self.adjustment
        by = replace(by, row_scale=gathered(by.row_scale), left=gathered(by.left))
        storage, flipped = self.storage.transposed(), not self.flipped
        transpose = replace(self, storage=storage, adjustment=by.transposed(), flipped=flipped)
        if self.cells is not None:
            transpose.__dict__["cells"] = self.cells.T
        return transpose

    @cached_property
    def cells(self) -> Array | None:
        """The matrix itself, read-only, if it is so small that its products are best plain ones."""
        if not isinstance(self.storage, Dense) or (stored := self.storage.cells) is None:
            return None
        if self.adjustment is _UNADJUSTED:
            return stored
        with np.errstate(all="ignore"):
            cells = self.adjustment.apply(stored, 0)
        cells.flags.writeable = False
        return cells

    def beside(self, block: Array) -> Rows:
        """An array with a row for each row, in the place of the rows."""
        return beside(self.storage, block)

    def by_chunks(self, function: Callable[..., Array], *blocks: Any) -> Array:
        """``function(A, *blocks)``, which gives a number for each row from that row alone.

        Where the rows come in chunks, it is called for each, with a matrix in memory.
        """
        return by_chunks(self.storage, self, function, *blocks)

    def product(self, V: Array) -> Array:
        """A V."""
        return self._sweep(V, Mode.FORWARD)[0]

    def adjoint_product(self, U: Array) -> Array:
        """A^H U."""
        return self._sweep(U, Mode.BACKWARD)[1]

    def gram_product(self, V: Array, *, single: bool = False) -> Array:
        """A^H (A V), in float32 arithmetic if `single` and the storage gains by it."""
        return self._sweep(V, Mode.FUSED, single)[1]

    def both_products(self, V: Array) -> tuple[Array, Array]:
        """A V and A^H (A V)."""
        if isinstance(self.storage, Dense) and (
            found := self.storage.projected(self.adjustment, V)
        ):
            self.meter.passes += 1
            self.__dict__["_row_squares"] = found[2]
            return found[:2]
        return self._sweep(V, Mode.BOTH)

    def residual_products(self, V: Array, B: Array) -> tuple[Array, Array]:
        """``R = B - A V`` and A^H R. B must be zero in the rows of weight zero."""
        by = self.adjustment
        if self.cells is not None:
            self.meter.passes += 1
            R = B - self.cells @ V
            return R, adjoint_product(self.cells, R)
        if V.shape[1] > 1 or self.dtype.kind == "c" or not self.traits.fuses_residual:
            R = remembered(B - self.product(V)) if V.any() else B
            return R, self.adjoint_product(R)
        # One column fits where a sweep subtracts the centre, so one pass does both products.
        v, scale = scaled(V, by.column_scale), by.row_scale
        b = B[:, 0] if scale is None else B[:, 0] / np.where(scale > 0, scale, 1)
        if by.left is not None and by.right is not None:
            b = b + by.left * (by.right @ v)
        self.meter.passes += self.storage.passes(1, Mode.BOTH)
        W, Z, _ = self.storage.sweep(v, Mode.BOTH, RowTerms(scale, b, np.ones(1)), False)
        if by.left is not None and by.right is not None:
            Z -= by.right[:, None] * np.sum(scaled(by.left, scale) * W[:, 0])
        return -W, -scaled(Z, by.column_scale)

    def _sweep(self, block: Array, mode: Mode, single: bool = False) -> tuple[Array, Array]:
        if (cells := self.cells) is not None:
            self.meter.passes += 1
            W = block if mode is Mode.BACKWARD else (block.T @ cells.T).T
            return W, NOTHING if mode is Mode.FORWARD else adjoint_product(cells, W)
        by, offset = self.adjustment, np.zeros(block.shape[1])
        if mode is not Mode.BACKWARD:
            block = scaled(block, by.column_scale)
            if by.right is not None:
                offset = by.right @ block
        self.meter.passes += self.storage.passes(block.shape[1], mode)
        W, Z, totals = self.storage.sweep(
            block, mode, RowTerms(by.row_scale, by.left, offset), single
        )
        if mode is Mode.FORWARD:
            return W, Z
        if by.right is not None:
            Z -= np.outer(totals, by.right).T
        return W, scaled(Z, by.column_scale)

    @cached_property
    def gram(self) -> Array:
        """A^H A, which is kept."""
        self.meter.passes += 1
        if (cells := self.cells) is not None:
            return np.asarray(cells.conj().T @ cells)
        return self.storage.gram(self.adjustment)

    def remember_gram(self, G: Array) -> None:
        """Take a `gram` that came from another pass, and is as accurate."""
        self.__dict__["gram"] = G

    @property
    def single(self) -> bool:
        """Whether products are faster in float32, and every number in them is within its range."""
        if not self.traits.single or self.dtype == np.float32:
            return self.traits.single
        if self.exponent or not 1 / _SINGLE_RANGE < (self.norm or 0) < _SINGLE_RANGE:
            return False
        scales = (
            x for x in (self.adjustment.row_scale, self.adjustment.column_scale) if x is not None
        )
        return all(
            x.min(where=x > 0, initial=1) > 1 / _SINGLE_RANGE and x.max() < _SINGLE_RANGE
            for x in scales
        )

    @property
    def has_rough_gram(self) -> bool:
        packs = isinstance(self.storage, Dense) and self.storage.packs
        return packs and 1 / _SINGLE_RANGE < (self.norm or 0) < _SINGLE_RANGE

    @cached_property
    def rough_gram(self) -> tuple[Array, float]:
        """A^H A from float32 products, and a bound on the spectral norm of its error.

        A term has two rounded factors, and goes through at most a run of roundings in float32. So
        the error is within that many units of ``|A|' |A|``, whose norm is at most the trace.
        """
        assert isinstance(self.storage, Dense)
        self.meter.passes += 1
        G = self.storage.gram(self.adjustment, single=True)
        share = (SINGLE_RUN + 4) * 2.0**-24 + (sum(self.shape) + 8) * self.eps * self.cancellation
        return G, share * float(np.trace(G))

    @property
    def knows_rough_gram(self) -> bool:
        return "rough_gram" in self.__dict__

    @property
    def knows_gram(self) -> bool:
        return "gram" in self.__dict__

    def gram_of(self, prepare: Callable[[Array], Array]) -> Array:
        """The Gram matrix of the rows after `prepare` has changed each block of them."""
        self.meter.passes += 1
        return gram_by_blocks(self.storage, self.adjustment, prepare)

    def over_blocks(self, task: Callable[[Blocks], Answer], **options: Any) -> list[Answer]:
        """See `blocks.over_blocks`. A block is valid only until the next one is taken."""
        self.meter.passes += 1
        return over_blocks(self.storage, self.adjustment, task, **options)

    def for_each_row(self, function: Callable[..., Array], *others: Rows) -> Array:
        """See `blocks.for_each_row`."""
        self.meter.passes += 1
        return for_each_row(self.storage, self.adjustment, function, *others)

    def to_array(self) -> Array:
        self.meter.passes += 1
        if self.cells is not None:
            return self.cells.copy()
        return dense_copy(self.storage, self.adjustment)

    def take_columns(self, columns: Array) -> Array:
        """A dense copy of some columns of a real matrix."""
        return dense_columns(self.storage, self.adjustment, columns, self.meter)

    def column_squares(self) -> Array:
        """The squared length of each column."""
        by = self.adjustment
        self.meter.passes += 1
        if self.cells is not None:
            return squared_lengths(self.cells, 0)
        first, squares = self.storage.moments(by)
        if by.left is None or by.right is None:
            return squares
        p, q = scaled(by.left, by.row_scale), scaled(by.right, by.column_scale)
        return np.asarray(np.maximum(squares - q * (2 * first - (p @ p) * q), 0))

    def row_squares(self) -> Array:
        """The squared length of each row."""
        if (found := self.__dict__.pop("_row_squares", None)) is not None:  # by `both_products`
            return np.asarray(found)
        if self.cells is not None:
            self.meter.passes += 1
            return squared_lengths(self.cells, 1)
        return self.beside(self.by_chunks(_row_squares))

    def row_squares_in_passing(self) -> Array | None:
        """`row_squares` from the next pass that is made anyway, or None if that saves nothing."""
        return in_passing(self.storage, self.row_squares)

    def weighted(self, weights: Array) -> "Matrix":
        """This matrix with its squared rows multiplied by the weights."""
        row_scale = scaled(np.sqrt(weights), self.adjustment.row_scale)
        return replace(self, adjustment=replace(self.adjustment, row_scale=row_scale))

    def with_columns_times(self, factors: Array) -> "Matrix":
        column_scale = scaled(factors, self.adjustment.column_scale)
        adjustment = replace(self.adjustment, column_scale=column_scale)
        return replace(self, adjustment=adjustment, norm=None)

    def in_units_of(self, exponent: int) -> "Matrix":
        """This matrix divided by ``2**exponent``, with its norm forgotten.

        Half of the factor goes to each side, so that no product in between can overflow.
        """
        by, (of_columns, of_rows) = self.adjustment, halves(-exponent)
        adjustment = replace(
            by,
            row_scale=scaled(constant_column(self.storage, of_rows), by.row_scale),
            column_scale=scaled(np.full(self.shape[1], of_columns), by.column_scale),
        )
        return replace(self, adjustment=adjustment, exponent=self.exponent + exponent, norm=None)

    def moderated(self, size: float, exponent: int = 0) -> "Matrix":
        """In units near ``size * 2**exponent``, if fourth powers of that could leave the range."""
        exponent = moderating_exponent(size, exponent, self.dtype)
        return self.in_units_of(exponent) if exponent else self

    def in_user_units(self, values: Any) -> Any:
        """Values that scale with this matrix, as they are for the user's."""
        return times_power(values, self.exponent)


def _row_squares(A: Matrix) -> Array:
    return A.T.column_squares()


@singledispatch
def by_chunks(storage: Storage, A: Matrix, function: Callable[..., Array], *blocks: Any) -> Rows:
    """See `Matrix.by_chunks`. `storage` is that of A, and here it is one chunk."""
    return function(A, *blocks)
