"""A SciPy CSR or CSC array with valid indices and no cell stored twice."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._kernels.sums import by_extraction, compensated, dot
from dyads._kernels.threads import run_each, split, threads_for
from dyads._matrices import costs
from dyads._matrices.blocks import dense_columns, gram_by_blocks
from dyads._matrices.protocol import (
    NOTHING,
    Adjustment,
    Mode,
    RowTerms,
    Sweep,
    Traits,
    answer_dtype,
    centre_gram,
    has_kernels,
    scaled,
    sweep_by_kernel,
    sweep_by_products,
    turned,
    working_dtype,
)

COMPILED_ENTRIES = 1 << 17  # smaller matrices use SciPy alone, and never wait for the compiler
PIECE_ENTRIES = 1 << 17  # stored numbers in a piece that is copied in order to be worked on
_PRECISE_CELLS = 1 << 25  # residuals in extended precision visit the zeros too
_MOST_PANEL_COLUMNS, _SAMPLE_RUN = 8000, 1024
_NARROW, _WIDE = 4, 8  # the vectors in one sweep of a kernel


def is_compiled(A: Any) -> bool:
    return bool(A.nnz + sum(A.shape) >= COMPILED_ENTRIES and has_kernels(A.dtype))


class Sparse:
    def __init__(self, data: Any, is_sorted: bool, dtype: np.dtype[Any] | None = None) -> None:
        """`dtype` is the type of answers, where `data` is a wider copy of the user's matrix."""
        self.data, self._sorted = data, is_sorted
        self.shape: tuple[int, int] = data.shape
        self.dtype = answer_dtype(data.dtype) if dtype is None else dtype
        self._by_rows = data.format == "csr"
        self._fused = is_compiled(data) and (self._by_rows or is_sorted)
        self._kernels: dict[tuple[int, str], Any] = {}

    @cached_property
    def traits(self) -> Traits:
        (m, n), entries = self.shape, self.data.nnz
        compiled = is_compiled(self.data)
        # The side that is reached through the indices leaves the cache as it grows.
        scattered = n if self._by_rows else m
        misses = costs.SPARSE_CACHE_MISS * scattered / (scattered + costs.SPARSE_CACHED_SIDE)
        each = costs.SPARSE_SWEEP + misses if compiled else costs.SPARSE_SWEEP_UNCOMPILED
        return Traits(
            # With few entries for each column, the vectors cost more than the matrix.
            width=_NARROW if entries < 64 * n else _WIDE,
            sweep_seconds=each * entries + costs.SPARSE_VECTORS * (m + n),
            gram_seconds=min(self._gram_seconds.values()),
            blocks_seconds=costs.BLOCK_COPY * m * n,
            # A block of the panels has 256 to 2,048 rows, and each piece may end in a shorter one.
            gram_depth=2048 + m / 256 + 16 if self._gram_way == "panels" else math.inf,
            precise_residuals=m * n <= _PRECISE_CELLS,
            compiled=compiled,
            single=self._fused,
        )

    @cached_property
    def _gram_seconds(self) -> dict[str, float]:
        """For outer products of sparse rows, for dense row blocks, and for dense panels."""
        (m, n), entries, compiled = self.shape, self.data.nnz, is_compiled(self.data)
        # Where rows cannot be counted cheaply, allow for their being uneven.
        pairs = 2.0 * entries**2 / m
        if self._by_rows:
            pairs = float(np.sum(np.diff(self.data.indptr).astype(float) ** 2))
        each = costs.SPARSE_PAIR_CACHED if n < 1500 else costs.SPARSE_PAIR
        each = each if compiled else costs.SPARSE_PAIR_UNCOMPILED
        converting = (costs.CSR_PIECES if self._by_rows else costs.CSC_PIECES) * entries
        seconds = {
            "pairs": each * pairs + costs.SPARSE_GRAM_CELL * n**2,
            "blocks": (costs.GRAM_PRODUCT * n + costs.DENSIFYING) * m * n,
            "panels": math.inf,
        }
        if compiled and n <= _MOST_PANEL_COLUMNS:
            counts = np.sort(self._column_counts)[::-1]
            cells = dot(counts, np.arange(n) + 16.0) + m * n * (1 + n / 500)  # with their sums
            seconds["panels"] = costs.PANEL_CELL * cells + costs.PANEL_GRAM_CELL * n**2
        return {name: converting + time for name, time in seconds.items()}

    @property
    def _gram_way(self) -> str:
        return min(self._gram_seconds, key=self._gram_seconds.__getitem__)

    @cached_property
    def _column_counts(self) -> Array:
        """Roughly, from a sample of the entries."""
        if not self._by_rows:
            return np.diff(self.data.indptr).astype(float)
        n, entries = self.shape[1], self.data.nnz
        runs = self.data.indices[: entries - entries % _SAMPLE_RUN].reshape(-1, _SAMPLE_RUN)
        step = max(entries // (50 * n), 1)
        return step * np.bincount(runs[::step].ravel(), minlength=n).astype(float)

    def transposed(self) -> "Sparse":
        return Sparse(self.data.T, self._sorted, self.dtype)

    def passes(self, width: int, mode: Mode) -> int:
        groups = -(-width // _WIDE) if is_compiled(self.data) else 1
        return groups * (1 if self._fused or mode in (Mode.FORWARD, Mode.BACKWARD) else 2)

    def _kernel(self, block: Array, single: bool = False) -> Any:
        from dyads._kernels.compressed import Compressed
        from dyads._kernels.short_rows import ShortRows, has_short_rows

        key = (_NARROW if block.shape[1] <= _NARROW else _WIDE, "f4" if single else "f8")
        if key == (_NARROW, "f8") and has_short_rows(self.data):
            key = (1 if block.shape[1] == 1 else _NARROW), "short"
            if key not in self._kernels:
                self._kernels[key] = ShortRows(self.data, key[0])
        elif key not in self._kernels:
            self._kernels[key] = Compressed(self.data if self._fused else self.data.T, *key)
        return self._kernels[key]

    def sweep(self, block: Array, mode: Mode, terms: RowTerms, single: bool) -> Sweep:
        if self._fused:
            run = partial(self._kernel(block, single and self.traits.single).sweep, terms=terms)
            return sweep_by_kernel(run, self.shape[0], "C", block, mode)
        if not is_compiled(self.data):
            dtype = working_dtype(self.dtype)
            return sweep_by_products(
                lambda X: np.asarray(self.data @ X, dtype),
                lambda W: np.asarray(self.data.T @ W.conj(), dtype).conj(),
                block,
                mode,
                terms,
            )

        if mode is Mode.FUSED and block.shape[1] in (_NARROW, _WIDE):
            totals = np.zeros(block.shape[1])

            def between(W: Array) -> Array:
                weighted, totals[:] = turned(W, terms)[1:]
                return weighted

            return Sweep(NOTHING, self._kernel(block).round_trip(block, between), totals)

        def of_transpose(X: Array, mode: Mode) -> Sweep:
            """Unsorted columns cannot be cut into tiles, but they are the transpose's rows."""
            run = partial(self._kernel(X).sweep, terms=(None, None, np.zeros(X.shape[1])))
            return sweep_by_kernel(run, self.shape[1], "C", X, mode)

        return sweep_by_products(
            lambda X: of_transpose(X, Mode.BACKWARD).Z,
            lambda W: of_transpose(W, Mode.FORWARD).W,
            block,
            mode,
            terms,
        )

    def _pieces(self, first: int, last: int) -> Iterator[tuple[int, Any]]:
        """Rows first to last as (first row, CSR array), where each array is a small share."""
        if not self._by_rows:  # every slice reads all the indices, so there are few of them
            for top, end in split(last - first, min(8, self.data.nnz // PIECE_ENTRIES)):
                yield first + top, self.data[first + top : first + end].tocsr()
            return
        starts = self.data.indptr
        marks = np.arange(starts[first], starts[last], max(PIECE_ENTRIES, self.shape[1]))
        tops = np.searchsorted(starts, marks.astype(starts.dtype)).clip(first, last)
        for top, end in pairwise(np.unique([first, *tops, last]).tolist()):
            yield top, _rows_of(self.data, top, end)

    def row_blocks(self, first: int, last: int, height: int) -> Iterator[tuple[int, Array]]:
        dtype = working_dtype(self.dtype)
        pieces = [(0, self.data)] if self._by_rows else self._pieces(first, last)
        for offset, piece in pieces:
            end = min(last - offset, piece.shape[0])
            for top in range(max(first - offset, 0), end, height):
                block = _rows_of(piece, top, min(top + height, end))
                yield offset + top, block.astype(dtype, copy=False).toarray()

    def scaled_pieces(self, rows: tuple[int, int], by: Adjustment) -> Iterator[tuple[int, Any]]:
        """The pieces in working precision, with both scales applied, but not the centring."""
        for top, piece in self._pieces(*rows):
            values = piece.data.astype(working_dtype(self.dtype), copy=False)
            if by.column_scale is not None:
                values = values * by.column_scale[piece.indices]
            if by.row_scale is not None:
                scale = by.row_scale[top : top + piece.shape[0]]
                values = values * np.repeat(scale, np.diff(piece.indptr))
            piece.data = values
            yield top, piece

    def moments(self, adjustment: Adjustment) -> tuple[Array, Array]:
        terms = adjustment.moment_terms()
        if is_compiled(self.data):
            from dyads._kernels import moments

            return moments.of_sparse(self.data, terms)
        (m, n), left = self.shape, terms[2]

        def of_piece(top: int, piece: Any) -> Array:
            columns, squares = piece.indices.astype(np.intp), np.abs(piece.data) ** 2
            add_up = partial(np.bincount, columns, minlength=n)
            if left is None:
                return np.array([np.zeros(n), add_up(squares)])
            linear = piece.data * np.repeat(left[top : top + piece.shape[0]], np.diff(piece.indptr))
            return np.array([by_extraction(x, add_up, columns) for x in (linear, squares)])

        with np.errstate(all="ignore"):
            pieces = self.scaled_pieces((0, m), adjustment)
            first, second = compensated((of_piece(*piece) for piece in pieces), (2, n))
        return first, second

    def gram(self, adjustment: Adjustment) -> Array:
        if (way := self._gram_way) == "blocks":
            return gram_by_blocks(self, adjustment)
        return (self._gram_by_pairs if way == "pairs" else self._gram_by_panels)(adjustment)

    def _gram_by_panels(self, by: Adjustment) -> Array:
        from dyads._kernels.sparse_gram import PanelGram

        G = PanelGram(self._column_counts, terms := by.moment_terms())
        for top, piece in [(0, self.data)] if self._by_rows else self._pieces(0, self.shape[0]):
            G.add(top, piece)
        if (p := terms[2]) is None or by.right is None:
            return G.less(*np.zeros((2, self.shape[1])))
        q = scaled(by.right, by.column_scale)
        return G.less(G.cross - dot(p, p) / 2 * q, q)

    def _gram_by_pairs(self, adjustment: Adjustment) -> Array:
        (m, n), compiled = self.shape, is_compiled(self.data)
        if compiled:
            from dyads._kernels.sparse_scans import add_half_gram

        def task(rows: tuple[int, int]) -> Array:
            G = np.zeros((n, n), working_dtype(self.dtype))
            for _, piece in self.scaled_pieces(rows, adjustment):
                if compiled:
                    add_half_gram(piece, G)
                else:
                    G += (piece.conj().T @ piece).toarray()
            return G

        threads = min(threads_for(self.data.nnz), max(2, self.data.nnz // n**2))
        G, *others = run_each(task, split(m, threads))
        for part in others:
            G += part
        if compiled:
            G += G.T - np.diag(np.diag(G))
        if adjustment.left is not None and adjustment.right is not None:
            p = scaled(adjustment.left, adjustment.row_scale)
            q = scaled(adjustment.right, adjustment.column_scale)
            centre_gram(G, self.moments(adjustment)[0], float(p @ p), q)
        return G

    def near_centre(self, weights: Array | None) -> None:
        return None

    def shifted(self, shift: Array) -> "Sparse":
        """A copy, in which the columns with a non-zero shift are full."""
        m, full = self.shape[0], int(np.count_nonzero(shift))
        job = f"Centring {full:,} sparse columns whose means dwarf their spread"
        require_memory(36 * (m * full + self.data.nnz), job, "Subtract their offsets first.")
        ones = sp.csr_array(np.ones((self.shape[0], 1)))
        data = self.data.astype(np.float64, copy=False) - ones @ sp.csr_array(shift[None, :])
        data.sum_duplicates()
        return Sparse(data, is_sorted=True, dtype=self.dtype)

    def find_non_finite(self) -> tuple[int, int, complex] | None:
        if (finite := np.isfinite(self.data.data)).all():
            return None
        p = np.argmin(finite)
        major = int(np.searchsorted(self.data.indptr, p, "right")) - 1
        minor = int(self.data.indices[p])
        return (*((major, minor) if self._by_rows else (minor, major)), self.data.data[p])


@dense_columns.register
def _dense_columns(storage: Sparse, adjustment: Adjustment, columns: Array, meter: Meter) -> Array:
    block = storage.data[:, columns].astype(np.float64).toarray()
    return adjustment.on_columns(columns).apply(block, 0)


def _rows_of(A: Any, top: int, end: int) -> Any:
    """Rows of a CSR array, sharing its memory. SciPy's slicing and constructor would copy it."""
    piece = sp.csr_array((end - top, A.shape[1]), dtype=A.dtype)
    entries = slice(A.indptr[top], A.indptr[end])
    piece.indptr = A.indptr[top : end + 1] - A.indptr[top]
    piece.indices, piece.data = A.indices[entries], A.data[entries]
    return piece
