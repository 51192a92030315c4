"""The observed cells of a matrix, and the sums over them that both methods are made of.

Axis 0 is the rows and axis 1 the columns. Throughout this folder, code that serves either axis is
described for rows: on axis 1, exchange "row" and "column".

The cells are compressed along the longer axis (CSR or CSC), so that the blocks which a sweep reads
and writes out of order are the small ones.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._completion.blocks import by_chunks, chunks, widened
from dyads._kernels.buffers import aligned_empty, aligned_zeros, frozen
from dyads._kernels.threads import batched, run_each, threads_for
from dyads._matrices.centring import measure_cells

COMPILED_CELLS = 10_000  # fewer cells use NumPy alone, and never wait for the compiler
_BROAD_SIDE = 200
_CACHED_BYTES, _SLAB = 4 << 20, 32  # larger blocks are swept this many columns at a time

_OF_PATTERN = "counts", "_by_length", "_longest"  # cached, and the same for any values
_NO_BLOCK, _NO_VECTOR = np.empty((0, 0)), np.empty(0)
Pair = tuple[Array, Array]


@dataclass(frozen=True)
class Observed:
    shape: tuple[int, int]
    starts: Array  # the index pointer, along the longer axis
    indices: Array
    values: Array
    meter: Meter

    @staticmethod
    def of(stored: Any, meter: Meter) -> "Observed":
        """From a valid sparse array, whose stored cells are the observed ones."""
        m, n = stored.shape
        compressed = stored.tocsr() if m >= n else stored.tocsc()
        compressed = compressed if compressed.has_sorted_indices else compressed.sorted_indices()
        starts, end = frozen(compressed.indptr, np.int64), compressed.indptr[-1]
        indices, values = (
            frozen(compressed.indices[:end], np.int32),
            frozen(compressed.data[:end], float),
        )
        return Observed((m, n), starts, indices, values, meter)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def long_axis(self) -> int:
        return int(self.shape[0] < self.shape[1])

    @property
    def compiled(self) -> bool:
        return len(self) >= COMPILED_CELLS

    @property
    def broad(self) -> bool:
        """Whether the matrix is so large both ways that its noise has a sharp spectral edge."""
        return self.compiled and min(self.extent) > _BROAD_SIDE

    def coords(self, axis: int) -> Array:
        """The row, or the column, of each cell."""
        if axis != self.long_axis:
            return self.indices
        return np.repeat(np.arange(self.shape[axis], dtype=np.int32), np.diff(self.starts))

    def totals(self, axis: int, values: Array | None = None) -> Array:
        """For each row, the sum of a number that every cell has; by default, its count."""
        if axis != self.long_axis:
            return np.bincount(self.indices, values, self.shape[axis])
        counts = np.diff(self.starts)
        if values is None:
            return counts
        sums = np.zeros(len(counts))
        sums[counts > 0] = np.add.reduceat(values, self.starts[:-1][counts > 0], dtype=float)
        return sums

    def root_means(self, squares: Array) -> Array:
        """From a sum of squares for each column. An empty column gets NaN."""
        return np.sqrt(squares / np.where(self.counts[1] > 0, self.counts[1], np.nan))

    @cached_property
    def column_statistics(self) -> Pair:
        """Each column's mean and its spread, which is zero if it is only rounding."""
        return measure_cells(self.values, self.coords(1), partial(self.totals, 1), self.counts[1])

    @cached_property
    def counts(self) -> Pair:
        return self.totals(0), self.totals(1)

    @property
    def extent(self) -> tuple[int, int]:
        """The shape without its empty rows and columns."""
        return int(np.count_nonzero(self.counts[0])), int(np.count_nonzero(self.counts[1]))

    @property
    def density(self) -> float:
        return len(self) / max(math.prod(self.extent), 1)

    def with_values(self, values: Array) -> "Observed":
        other = replace(self, values=values)
        vars(other).update({name: x for name, x in vars(self).items() if name in _OF_PATTERN})
        return other

    def subset(self, kept: Array) -> "Observed":
        """The cells that a mask keeps."""
        starts = np.append(0, np.cumsum(self.totals(self.long_axis, kept), dtype=np.int64))
        return replace(self, starts=starts, indices=self.indices[kept], values=self.values[kept])

    def only(self, axis: int, kept: Array) -> "Observed":
        """The smaller matrix of the rows that a mask keeps."""
        if kept.all():
            return self
        stored = self.to_sparse(self.values)
        return Observed.of(stored[:, kept] if axis else stored[kept], self.meter)

    def to_sparse(self, values: Array) -> Any:
        kind = sp.csc_array if self.long_axis else sp.csr_array
        return kind((values, self.indices, self.starts), shape=self.shape)

    def sums(
        self,
        axis: int,
        B: Array,
        values: Array | None = None,
        scale: Array | None = None,
        *,
        single: bool = False,
    ) -> Array:
        """For each row, the sum over its cells of ``value * scale[k] * B[k]``, widened.

        k is the cell's index on the other axis. `single` lets a block that is too large for the
        cache be summed in float32.
        """
        B = widened(B)
        if not self.compiled:
            return self._product(axis, B if scale is None else B * scale[:, None], values)
        if not self.caches(B.shape[1]) and B.shape[1] > _SLAB:
            whole = aligned_empty(self.shape[axis], B.shape[1])
            for part in batched(B.shape[1], _SLAB):
                slab = aligned_zeros(B[:, part].shape, np.float32 if single else float)
                _copy(B[:, part], slab)
                _copy(self.sums(axis, slab, values, scale), whole[:, part])
            return whole
        if axis == 0:
            return self._sweep((_NO_BLOCK, B), (True, False), values, (None, scale))[1][0]
        return self._sweep((B, _NO_BLOCK), (False, True), values, (scale, None))[1][1]

    def both_sums(self, values: Array, U: Array, V: Array) -> Pair:
        """R V and R' U, where R has these values in the observed cells. Blocks are widened."""
        if not self.compiled:
            return self._product(0, V, values), self._product(1, U, values)
        return self._sweep((U, V), (True, True), values)[1]

    def dots(self, U: Array, V: Array) -> Array:
        """The observed cells of U V'."""
        if self.compiled:
            blocks = widened(U), widened(V)
            steps = (_NO_BLOCK, blocks[1]) if self.long_axis else (blocks[0], _NO_BLOCK)
            return self._sweep(blocks, (False, False), steps=steps)[0]
        self.meter.passes += 1
        return cell_products(U, V, self.coords(0), self.coords(1))

    def changes(self, factors: Pair, steps: Pair) -> Array:
        """The observed cells of dU V' + U dV'. Blocks are widened."""
        if self.compiled:
            return self._sweep(factors, (False, False), steps=steps)[0]
        return self.dots(np.hstack([steps[0], factors[0]]), np.hstack([factors[1], steps[1]]))

    def normal_product(self, factors: Pair, steps: Pair) -> Pair:
        """J'J (dU, dV), where J is the Jacobian of the observed cells of U V'."""
        if self.compiled:
            return self._sweep(factors, (True, True), steps=steps)[1]
        return self.both_sums(self.changes(factors, steps), *factors)

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        matrix = self.to_sparse(np.ones(len(self)))
        return matrix, matrix.T

    def _product(self, axis: int, B: Array, values: Array | None) -> Array:
        self.meter.passes += 1
        matrix = self._matrices[axis]
        matrix.data = np.ones(len(self)) if values is None else values
        return matrix @ B

    def caches(self, width: int) -> bool:
        """Whether a block of this width, along the short axis, stays near the processor."""
        return 8 * width * min(self.shape) <= _CACHED_BYTES

    def threads(self, width: int) -> int:
        """Each thread scatters into a block of its own, which must stay small beside its work."""
        return min(threads_for(len(self) * width), len(self) // min(self.shape) // 4 + 1)

    def shares(self, threads: int, overhead: float) -> list[Array]:
        """The long axis, shared among threads. A row costs its cells, and `overhead` cells more."""
        order, cells = self._by_length
        work = cells + overhead * np.arange(1, len(order) + 1)
        return np.split(order, np.searchsorted(work, np.arange(1, threads) * work[-1] / threads))

    @cached_property
    def _by_length(self) -> Pair:
        """Nearby short rows go by their length, so that the processor foresees where loops end."""
        counts = np.diff(self.starts)
        order = np.lexsort((np.minimum(counts, 32), np.arange(len(counts)) // 1024))
        return order, np.cumsum(counts[order])

    @cached_property
    def _longest(self) -> int:
        return int(np.diff(self.starts).max())

    def _sweep(
        self,
        blocks: Pair,
        wanted: tuple[bool, bool],
        values: Array | None = None,
        scales: tuple[Array | None, Array | None] = (None, None),
        steps: Pair = (_NO_BLOCK, _NO_BLOCK),
    ) -> tuple[Array, Pair]:
        """See `kernels.sweep`. It gives the sums for the wanted axes, or else the cells."""
        from dyads._completion.kernels import sweep

        self.meter.passes += 1
        order = slice(None, None, -1 if self.long_axis else 1)
        long, short = self.shape[self.long_axis], self.shape[1 - self.long_axis]
        gather, scatter = wanted[self.long_axis], wanted[1 - self.long_axis]
        width = max(block.shape[1] for block in blocks)
        source = frozen(self.starts), frozen(self.indices)
        terms = tuple(map(frozen, (values, scales[self.long_axis], scales[1 - self.long_axis])))
        inputs = tuple(map(frozen, (*blocks[order], *steps[order])))
        cells = _NO_VECTOR if gather or scatter else np.empty(len(self))
        dtype = blocks[order][gather].dtype  # of the block that is summed
        gathered = aligned_zeros((long, width), dtype) if gather else _NO_BLOCK

        def task(span: tuple[int, int]) -> Array:
            scattered = aligned_zeros((short, width), dtype) if scatter else _NO_BLOCK
            outputs = cells, gathered, scattered
            sweep(source, span, terms, inputs, outputs, np.empty(self._longest + 4))
            return scattered

        threads = self.threads(width)
        cuts = np.searchsorted(self.starts, np.arange(threads) * len(self) // threads).tolist()
        scattered, *others = run_each(task, list(pairwise([*cuts, long])))
        for other in others if scatter else ():
            scattered += other
        return cells, (scattered, gathered) if self.long_axis else (gathered, scattered)


def _copy(source: Array, target: Array) -> None:
    by_chunks(lambda part: np.copyto(target[part], source[part]), *source.shape)


def cell_products(U: Array, V: Array, rows: Array, columns: Array) -> Array:
    """``U[rows[p]] . V[columns[p]]`` for each p."""
    products = np.empty(len(rows))
    for part in chunks(len(rows), U.shape[1]):
        products[part] = np.einsum("pk,pk->p", U.take(rows[part], 0), V.take(columns[part], 0))
    return products
