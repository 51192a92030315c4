"""A NumPy array in memory, of any order and numeric type."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import budget
from dyads._kernels.threads import added
from dyads._matrices import costs
from dyads._matrices.blocks import (
    Blocks,
    gram_by_blocks,
    gram_depth,
    moments_by_blocks,
    moments_of_block,
    over_blocks,
    row_moments_by_blocks,
)
from dyads._matrices.protocol import (
    NOTHING,
    Adjustment,
    Mode,
    RowTerms,
    Sweep,
    Traits,
    answer_dtype,
    has_kernels,
    sweep_by_kernel,
    sweep_by_products,
    working_dtype,
)

if TYPE_CHECKING:
    from dyads._kernels.scores import Scores

COMPILED_CELLS = 1 << 20  # smaller arrays use BLAS alone, and never wait for the compiler
COPIED_CELLS = 1 << 15  # up to here, a centred copy costs less than the steps that replace it
_WIDEST_KERNEL_BLOCK = 32  # BLAS is faster on wider ones
_LEAST_SQUARE = 1000  # columns, from which BLAS forms a nearly square Gram matrix faster
_LONGEST_PACKED_ROW, _PACKED_BLOCK_CELLS = 1200, 1 << 17


class Dense:
    """The array `data` less `shift`, which is None, one row or one column."""

    def __init__(
        self, data: Array, shift: Array | None = None, *, eager: bool = False, part: bool = False
    ) -> None:
        """`eager` uses the kernels on small arrays too, for callers that have loaded them.

        A `part` of a larger matrix is never copied whole.
        """
        self._data, self._shift, self._part = data, shift, part
        self.shape: tuple[int, int] = (data.shape[0], data.shape[1])
        self.dtype = answer_dtype(data.dtype)
        self._by_rows = abs(data.strides[1]) <= abs(data.strides[0])
        self._compiled = (
            data.size >= (COMPILED_CELLS >> 4 if eager else COMPILED_CELLS)
            and has_kernels(data.dtype)
            and data.flags.aligned
            and min(data.strides) == data.itemsize
        )

    @property
    def is_small(self) -> bool:
        size = self._data.size
        return not (self._compiled or self._part or size >= COMPILED_CELLS or 256 * size > budget())

    @cached_property
    def cells(self) -> Array | None:
        """A small array whole, read-only and in working precision. It then needs no blocks."""
        if not self.is_small:
            return None
        with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN
            cells = next(self.row_blocks(0, self.shape[0], self.shape[0]))[1]
        cells.flags.writeable = False
        return cells

    @cached_property
    def traits(self) -> Traits:
        m, n = self.shape
        arithmetic = costs.COMPLEX_SLOWNESS if self.dtype.kind == "c" else 1
        if not self._compiled:
            slowness = costs.UNCOMPILED_SLOWNESS * arithmetic
        elif self._by_rows:  # long rows push the block out of cache
            slowness = 1.0 if n < 8000 else 1.25 if n < 50_000 else 2.5
        else:  # many columns push the tile of rows out of cache
            slowness = 1.4 if n < 2500 else 2.1
        return Traits(
            width=4 if self._compiled and self.dtype != np.float32 else 8,
            sweep_seconds=costs.DENSE_SWEEP * m * n * slowness,
            gram_seconds=(costs.GRAM_PRODUCT * n * arithmetic + costs.GRAM_PACKING) * m * n,
            blocks_seconds=costs.BLOCK_COPY * m * n,
            factoring_sweeps=math.inf,
            # The kernels add blocks of 256 rows.
            gram_depth=gram_depth(self) + m / 256 + 128 if self._compiled else math.inf,
            wide_blocks=True,
            precise_residuals=True,
            compiled=self._compiled,
            # Numbers are rounded before they are shifted, which is harmless only to float32 ones.
            single=self._compiled and (self._shift is None or self.dtype == np.float32),
            waits_for_memory=slowness == 1 and self.dtype != np.float32,
        )

    def transposed(self) -> "Dense":
        return Dense(self._data.T, None if self._shift is None else self._shift.T, part=self._part)

    def passes(self, width: int, mode: Mode) -> int:
        return 1

    def sweep(self, block: Array, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        if not self._compiled or block.shape[1] > _WIDEST_KERNEL_BLOCK:
            return self._sweep_blocks(block, mode, terms)
        from dyads._kernels import dense

        precision = np.dtype(np.float32 if single and self.traits.single else np.float64)
        run = partial(dense.sweep, self._data, self._shift, terms=terms, precision=precision)
        return sweep_by_kernel(run, self.shape[0], "F", block, mode)

    def gram_product_and_norm(self, X: Array) -> tuple[Array, float]:
        """S'S X and the squared norm in one pass, for a storage that `waits_for_memory`."""
        from dyads._kernels import dense

        squares, terms = np.empty(self.shape[0]), (None, None, np.zeros(X.shape[1]))
        options: Any = {"backward": True, "precision": squares.dtype, "squares": squares}
        with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN
            Z = dense.sweep(self._data, self._shift, X, None, terms, **options)[0]
            return Z, float(squares.sum())

    def _sweep_blocks(self, block: Array, mode: Mode, terms: RowTerms) -> Sweep:
        (m, n), width, dtype = self.shape, block.shape[1], working_dtype(self.dtype)
        keep, backward = mode in (Mode.FORWARD, Mode.BOTH), mode is not Mode.FORWARD
        W = np.empty((m, width), dtype) if keep else NOTHING

        def task(blocks: Blocks) -> tuple[Array, Array]:
            Z, totals = np.zeros((n if backward else 0, width), dtype), np.zeros(width, dtype)
            for first, B in blocks:
                rows = slice(first, first + len(B))
                scale, left = (None if term is None else term[rows] for term in terms[:2])
                part = sweep_by_products(
                    B.__matmul__,
                    partial(adjoint_product, B),
                    block[rows] if mode is Mode.BACKWARD else block,
                    mode,
                    RowTerms(scale, left, terms.offset),
                )
                if keep:
                    W[rows] = part.W
                if backward:
                    Z += part.Z
                    totals += part.totals
            return Z, totals

        # A block of rows must outweigh the n x width product that it is added to.
        parts = over_blocks(
            self, Adjustment(), task, least_rows=max(128, 4 * width), square=2 * width > n >= 512
        )
        Z, totals = added(parts)
        return Sweep(W, Z, totals)

    def row_blocks(self, first: int, last: int, height: int) -> Iterator[tuple[int, Array]]:
        dtype, buffer = working_dtype(self.dtype), None
        as_stored = self._data.dtype == dtype and min(self._data.strides) == dtype.itemsize
        for top in range(first, last, height):
            rows = slice(top, min(top + height, last))
            block = self._data[rows]
            if as_stored and self._shift is None:
                block.flags.writeable = False
                yield top, block
                continue
            if buffer is None:
                buffer = np.empty(block.shape, dtype, "C" if self._by_rows else "F")
            if self._shift is None:
                np.copyto(buffer[: len(block)], block)
            else:
                shift = self._shift if len(self._shift) == 1 else self._shift[rows]
                np.subtract(block, shift, out=buffer[: len(block)], dtype=dtype, casting="unsafe")
            yield top, buffer[: len(block)]

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        if self._compiled:
            from dyads._kernels import moments

            return moments.of_dense(self._data, self._shift, adjustment.moment_terms())
        if self.cells is not None:
            return moments_of_block(self.cells, adjustment)
        if self._by_rows:
            return moments_by_blocks(self, adjustment)
        return row_moments_by_blocks(self.transposed(), adjustment)

    @cached_property
    def packs(self) -> bool:
        """Whether the kernels that pack blocks of rows serve it."""
        if not self._compiled:
            return False
        from dyads._kernels import packing

        return packing.AVAILABLE

    def gram(self, adjustment: Adjustment, single: bool = False) -> Array:
        """`single` allows float32 products."""
        m, n = self.shape
        if not self.packs or (not single and n >= _LEAST_SQUARE and m < 2 * n):
            return gram_by_blocks(self, adjustment)
        from dyads._kernels import gram

        return gram.gram(self._data, self._shift, _packing_terms(adjustment), single)

    def gram_and_moments(self) -> tuple[Array, Array, Array]:
        """S'S, and the `moments` of S with a column of ones, in one pass."""
        from dyads._kernels import gram

        return gram.with_moments(self._data, self._shift)

    @property
    def is_scored(self) -> bool:
        """Whether `scores` and `gram_and_moments` serve it."""
        m, n = self.shape
        return 2 * n <= m and n <= _LONGEST_PACKED_ROW and self.packs

    def scores(
        self, by: Adjustment, V: Array, weights: Array, share: float, dtype: Any, *, inner: bool
    ) -> "Scores":
        """`inner` asks for the scores' products with each other too."""
        from dyads._kernels.scores import scores

        return scores(self._data, self._shift, _packing_terms(by), V, weights, share, dtype, inner)

    def projected(self, adjustment: Adjustment, V: Array) -> tuple[Array, Array, Array] | None:
        """B V, B^H B V and the squared rows of the adjusted B, if that beats a sweep."""
        (m, n), k = self.shape, V.shape[1]
        if not self.packs or m < 4 * n or n > _LONGEST_PACKED_ROW or n * k > _PACKED_BLOCK_CELLS:
            return None
        from dyads._kernels import projection

        return projection.project(self._data, self._shift, _packing_terms(adjustment), V)

    def near_centre(self, weights: Array | None) -> Array:
        """The medians of a few rows. Being values of the data, they make constant columns zero."""
        rows = None if weights is None else np.flatnonzero(weights)
        count = self.shape[0] if rows is None else len(rows)
        few = min(count, 7 if 16 * count < min(self.shape[1], 4096) else 31)  # a small share
        picks = np.arange(few) * (count - 1) // max(few - 1, 1)
        sample = self._data[picks if rows is None else rows[picks]]
        return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)

    def shifted(self, shift: Array) -> "Dense":
        total = shift[None, :].copy() if self._shift is None else shift[None, :] + self._shift
        return Dense(self._data, total, part=self._part)

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        height = max(1, COMPILED_CELLS // self.shape[1])
        for top in range(0, self.shape[0], height):
            if not (finite := np.isfinite(self._data[top : top + height])).all():
                i, j = np.unravel_index(np.argmin(finite), finite.shape)
                return top + int(i), int(j), self._data[top + i, j]
        return None


def _packing_terms(by: Adjustment) -> tuple[Array | None, ...]:
    return by.row_scale, by.left, by.column_scale, by.right


def adjoint_product(B: Array, W: Array) -> Array:
    return np.asarray((W.conj().T @ B).conj().T)
