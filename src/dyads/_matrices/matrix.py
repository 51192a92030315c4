"""The matrix that solvers see: a storage, lazily centred and scaled, that counts its passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._matrices.blocks import Blocks, gram_by_blocks, over_blocks
from dyads._matrices.protocol import (
    Adjustment,
    Mode,
    RowTerms,
    Storage,
    Traits,
    constant_column,
    scaled,
    working_dtype,
)
from dyads._outofcore.chunked import Chunked
from dyads._outofcore.disk.place import Disk
from dyads._outofcore.tall import Tall, gathered, remembered

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Matrix:
    """The adjusted storage, which is the user's matrix divided by ``2**exponent``."""

    storage: Storage
    meter: Meter
    adjustment: Adjustment = field(default_factory=Adjustment)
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
        return replace(self, storage=storage, adjustment=by.transposed(), flipped=flipped)

    def rows(self) -> Any:
        """The cells of a matrix outside memory, as a `Tall`. Each use of it is a pass."""
        self.meter.passes += 1
        return self.storage.rows(self.adjustment)  # type: ignore[attr-defined]

    def beside(self, block: Array) -> Any:
        """An array with a row for each row, in the place of the rows."""
        place = self.traits.place
        return block if place is None or isinstance(block, Tall) else Tall.of(place, block)

    def by_chunks(self, function: Callable[..., Array], *blocks: Any) -> Array:
        """``function(A, *blocks)``, which gives a number for each row from that row alone.

        Where the rows come in chunks, it is called for each, with a matrix in memory.
        """
        if not isinstance(self.storage, Chunked):
            return function(self, *blocks)
        given = self.adjustment, function, self.exponent, self.cancellation, *blocks
        return self.storage.by_chunks(_on_chunk, np.zeros(1), *given)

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
        return self._sweep(V, Mode.BOTH)

    def residual_products(self, V: Array, B: Array) -> tuple[Array, Array]:
        """``R = B - A V`` and A^H R. B must be zero in the rows of weight zero."""
        by = self.adjustment
        if V.shape[1] > 1 or self.dtype.kind == "c" or self.traits.place:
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
        return self.storage.gram(self.adjustment)

    @property
    def knows_gram(self) -> bool:
        return "gram" in self.__dict__

    def gram_of(self, prepare: Callable[[Array], Array]) -> Array:
        """The Gram matrix of the rows after `prepare` has changed each block of them."""
        if self.traits.place:
            B: Any = prepare(self.rows())
            return B.inner(B)
        self.meter.passes += 1
        return gram_by_blocks(self.storage, self.adjustment, prepare)

    def over_blocks(self, task: Callable[[Blocks], Answer], **options: Any) -> list[Answer]:
        """See `blocks.over_blocks`. A block is valid only until the next one is taken."""
        self.meter.passes += 1
        return over_blocks(self.storage, self.adjustment, task, **options)

    def to_array(self) -> Array:
        if self.traits.place:
            return gathered(self.rows())
        whole = np.empty(self.shape, self.working_dtype)

        def task(blocks: Blocks) -> None:
            for first, block in blocks:
                whole[first : first + len(block)] = block

        self.over_blocks(task, least_rows=64)
        return whole

    def column_squares(self) -> Array:
        """The squared length of each column."""
        by = self.adjustment
        self.meter.passes += 1
        first, squares = self.storage.moments(by)
        if by.left is None or by.right is None:
            return squares
        p, q = scaled(by.left, by.row_scale), scaled(by.right, by.column_scale)
        return np.asarray(np.maximum(squares - q * (2 * first - (p @ p) * q), 0))

    def row_squares(self) -> Array:
        """The squared length of each row."""
        return self.beside(self.by_chunks(_row_squares))

    def row_squares_in_passing(self) -> Array | None:
        """For a file, `row_squares` from the next pass that is made anyway. Otherwise None."""
        if not isinstance(place := self.traits.place, Disk):
            return None
        squares = remembered(self.row_squares())
        place.riders.append(squares.node)
        return squares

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
        n, by, half = self.shape[1], self.adjustment, exponent // 2
        adjustment = replace(
            by,
            row_scale=scaled(constant_column(self.storage, math.ldexp(1, -half)), by.row_scale),
            column_scale=scaled(np.full(n, math.ldexp(1, half - exponent)), by.column_scale),
        )
        return replace(self, adjustment=adjustment, exponent=self.exponent + exponent, norm=None)

    def in_user_units(self, values: Any) -> Any:
        """Values that scale with this matrix, as they are for the user's."""
        if isinstance(values, Tall):
            factors = (math.ldexp(1, (self.exponent + i) // 2) for i in (0, 1))
            return math.prod(factors, start=values) if self.exponent else values
        values = np.asarray(values)
        if not self.exponent:
            return values
        if np.iscomplexobj(values):
            return self.in_user_units(values.real) + 1j * self.in_user_units(values.imag)
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(values, self.exponent)


def _row_squares(A: Matrix) -> Array:
    return A.T.column_squares()


def _on_chunk(
    xp: Any,
    storage: Storage,
    by: Adjustment,
    function: Any,
    exponent: int,
    lost: float,
    *blocks: Any,
) -> Array:
    return function(Matrix(storage, Meter(), by, exponent, cancellation=lost), *blocks)
