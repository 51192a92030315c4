"""Products with a dense matrix in either memory order.

The matrix is a set of contiguous *fibres*: its rows in C order, its columns in Fortran order
(the word is that of Kolda and Bader, 2009).
Vectors run along the fibres, and a panel of fibres meets four vectors of the block at a time, in a
tile of registers. Numbers are converted and shifted as they are loaded.

Both kernels compute, for a range of rows, either half or both halves of

    W = diag(scale) (A X - left offset'),    Z = A' diag(scale) W,    totals = left' diag(scale) W

and in the fused form they use each piece of A twice while it is in cache.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, frozen, round_up
from dyads._kernels.jit import kernel, step
from dyads._kernels.threads import added, run_each, tapering, threads_for

GROUP = (0, 1, 2, 3)
_DOUBLE_LANES = (0,) * (simd.REGISTER_BYTES // 8)

# Bytes of each column in one tile of rows, for Fortran order. Shorter runs starve the processor's
# own prefetcher; longer ones push the tile out of cache before its second use.
_RUN_BYTES = 4096
_SHORT_PANELS = 32  # that a float32 sum may run over
_SHORT_RUN = 1024  # positions of a fibre that are added one after another
_CALL_CELLS = 1 << 26  # in one call, so that Ctrl-C is seen


@step
def drain(short: Array, sums: Array) -> None:
    """Empty float32 sums into float64 ones, if there are any. Their rounding then stays small."""
    zero = simd.zeros(sums, GROUP, (0,))
    for cell in range(0, sums.size, len(GROUP)):
        total = simd.add(simd.load(sums, cell, zero, None), simd.load(short, cell, zero, None))
        simd.store(sums, cell, total)
        simd.store(short, cell, zero)


@step
def read_panel(data: Array, at: Any, j: int, shifts: Any, like: Any, valid: Any) -> Any:
    """Elements j, j + 1, ... of a panel's fibres, less their shift."""
    by_position, position, by_fibre, fibres = shifts
    panel = simd.load(data, simd.moved(at, j), like, valid)
    return _shifted(panel, by_position, position + j, by_fibre, fibres, valid)


@step
def _shifted(panel: Any, by_position: Any, j: int, by_fibre: Any, fibres: Any, valid: Any) -> Any:
    if by_position is not None:
        return simd.subtract(panel, simd.load(by_position, j, panel, valid))
    if by_fibre is not None:
        return simd.subtract(panel, simd.splat(by_fibre, fibres, panel))
    return panel


@step
def _prefetch(data: Array, at: Any, ahead: Any, like: Any) -> Any:
    """Fetch the next panel evenly over all the loops through this one: a vector every few steps."""
    offset, loops, wait = ahead
    if wait:
        return offset, loops, wait - 1
    simd.prefetch(data, simd.moved(at, offset))
    return offset + simd.width(like), loops, loops - 1


@step
def gather(
    data: Array, at: Any, size: int, shifts: Any, ahead: Any, B: Array, c: int, tile: Any
) -> Any:
    """Fill a zero tile, so that its lanes sum to the panel's dot products with B[c:c + 4]."""
    rows = simd.spaced(GROUP, c, c + len(GROUP), B.shape[1], 0)
    whole = size - size % simd.width(tile)
    zero = tile
    for start in range(0, whole, _SHORT_RUN):
        run = zero
        for j in range(start, min(start + _SHORT_RUN, whole), simd.width(tile)):
            ahead = _prefetch(data, at, ahead, tile)
            panel = read_panel(data, at, j, shifts, tile, None)
            run = simd.outer_add(run, panel, simd.load(B, simd.moved(rows, j), tile, None))
        tile = simd.add(tile, run)
    if whole < size:
        panel = read_panel(data, at, whole, shifts, tile, size - whole)
        block = simd.load(B, simd.moved(rows, whole), tile, size - whole)
        tile = simd.outer_add(tile, panel, block)
    return tile


@step
def scatter(
    data: Array, at: Any, size: int, shifts: Any, ahead: Any, B: Array, c: int, tile: Any
) -> None:
    """Add the panel's fibres, weighted by the tile, to rows c to c + 3 of B, which is padded."""
    rows = simd.spaced(GROUP, c, c + len(GROUP), B.shape[1], 0)
    whole = size - size % simd.width(tile)
    for j in range(0, whole, simd.width(tile)):
        ahead = _prefetch(data, at, ahead, tile)
        simd.mix_into(B, simd.moved(rows, j), tile, read_panel(data, at, j, shifts, tile, None))
    if whole < size:
        panel = read_panel(data, at, whole, shifts, tile, size - whole)
        simd.mix_into(B, simd.moved(rows, whole), tile, panel)


@step
def _turn(w: float, i: int, c: int, forward: bool, terms: Any, W: Array, totals: Array) -> Any:
    """Finish W[c, i] from the plain product w, and return what it multiplies row i by."""
    scale, left, offset = terms
    factor = scale[i] if len(scale) else 1.0
    share = left[i] if len(left) else 0.0
    if forward:
        w = factor * (w - share * offset[c])
        if W.size:
            W[c, i] = w
    else:
        w = W[c, i]
    totals[c] += share * (factor * w)
    return factor * w


@step
def _square_rows(
    source: Any, at: Any, shifts: Any, like: Any, squares: Array, cells: Array
) -> None:
    """The squared lengths of as many rows of a panel as `squares` has room for."""
    data, n, total = source[0], source[2], like
    whole = n - n % simd.width(like)
    for j in range(0, whole, simd.width(like)):
        panel = read_panel(data, at, j, shifts, like, None)
        total = simd.multiply_add(panel, panel, total)
    panel = read_panel(data, at, whole, shifts, like, n - whole)
    simd.store_sums(cells, 0, simd.multiply_add(panel, panel, total))
    for r in range(len(squares)):
        squares[r] = cells[0, r // len(GROUP), r % len(GROUP)]


@kernel
def _sweep_rows(
    source: Any, first: int, last: int, terms: Any, blocks: Any, scratch: Any, sizes: Any
) -> None:
    """The fibres are rows: each panel is multiplied by X, then scattered into Z."""
    data, stride, n, by_position, by_fibre = source
    (X, W, Z, totals), (cells, sums, squares) = blocks, scratch
    width, forward, backward = len(totals), X.size > 0, Z.size > 0
    lanes, panel, tile_cells = sizes
    zero = simd.zeros(X, lanes, tile_cells)
    loops = -(-width // len(GROUP)) * (forward + backward)
    for i in range(first, last, len(panel)):
        at = simd.spaced(panel, i, last - 1, stride, 0)
        shifts = (by_position, 0, by_fibre, simd.spaced(panel, i, last - 1, 1, 0))
        upcoming = len(panel) * stride
        for c in range(0, width, len(GROUP)):
            if forward:
                tile = gather(data, at, n, shifts, (upcoming, loops, 0), X, c, zero)
                simd.store_sums(cells, c * len(panel), tile)
                upcoming += n // loops
            group = cells[c // len(GROUP)]
            for r in range(len(panel)):
                for g in range(len(GROUP)):
                    if i + r < last and c + g < width:
                        group[r, g] = _turn(group[r, g], i + r, c + g, forward, terms, W, totals)
                    else:
                        group[r, g] = 0
        for c in range(0, width if backward else 0, len(GROUP)):
            tile = simd.splat(cells, simd.moved(tile_cells, c * len(panel)), zero)
            scatter(data, at, n, shifts, (upcoming, loops, 0), Z, c, tile)
            upcoming += n // loops
        if len(squares):
            own = squares[i : min(i + len(panel), last)]
            _square_rows(source, at, shifts, simd.zeros(X, lanes, panel), own, cells)
        if (i - first) // len(panel) % _SHORT_PANELS == _SHORT_PANELS - 1:
            drain(Z, sums)
    drain(Z, sums)


@kernel
def _sweep_columns(
    source: Any, first: int, last: int, terms: Any, blocks: Any, scratch: Any, sizes: Any
) -> None:
    """The fibres are columns: a tile of rows is scattered into T, then gathered from it."""
    data, stride, n, by_position, by_fibre = source
    X, W, Z, totals = blocks
    cells, T = scratch
    width, forward, backward = len(totals), X.size > 0, Z.size > 0
    lanes, panel, tile_cells = sizes
    zero = simd.zeros(X, lanes, tile_cells)
    groups = len(T) // len(GROUP)
    for top in range(first, last, T.shape[1]):
        height = min(T.shape[1], last - top)
        for cell in range(0, T.size, len(lanes)):
            simd.store(T, cell, simd.fold(zero))
        for half in range(0 if forward else 1, 2 if backward else 1):
            if half == 1 and not forward:
                _turn_tile(T, top, height, False, terms, W, totals)
            for j in range(0, n, len(panel)):
                at = simd.spaced(panel, j, n - 1, stride, top)
                shifts = (by_position, top, by_fibre, simd.spaced(panel, j, n - 1, 1, 0))
                upcoming = len(panel) * stride
                for c in range(0, width, len(GROUP)):
                    if half == 0:
                        for r in range(len(panel)):
                            for g in range(len(GROUP)):
                                cells[r, g] = X[c + g, j + r]
                        tile = simd.splat(cells, tile_cells, zero)
                        scatter(data, at, height, shifts, (upcoming, groups, 0), T, c, tile)
                    else:
                        tile = gather(data, at, height, shifts, (upcoming, groups, 0), T, c, zero)
                        simd.store_sums(cells, 0, tile)
                        for r in range(len(panel)):
                            for g in range(len(GROUP)):
                                Z[c + g, j + r] += cells[r, g]
                    upcoming += height // groups
            if half == 0:
                _turn_tile(T, top, height, True, terms, W, totals)


@step
def _turn_tile(
    T: Array, top: int, height: int, forward: bool, terms: Any, W: Array, totals: Array
) -> None:
    """`_turn` on a tile of rows, a vector at a time and in float64."""
    scale, left, offset = terms
    zero = simd.zeros(totals, _DOUBLE_LANES, (0,))
    for c in range(len(totals)):
        total = simd.zeros(totals, _DOUBLE_LANES, (0,))
        for i in range(0, height, len(_DOUBLE_LANES)):
            valid, own, cell = height - i, c * T.shape[1] + i, c * W.shape[1] + top + i
            factor = simd.load(scale, top + i, zero, valid) if len(scale) else zero
            share = simd.load(left, top + i, zero, valid) if len(left) else zero
            if forward:
                w = simd.load(T, own, zero, valid)
                w = simd.subtract(w, simd.multiply(share, simd.splat(offset, c, zero)))
                w = simd.multiply(w, factor) if len(scale) else w
                if W.size:
                    simd.store_some(W, cell, w, valid)
            else:
                w = simd.load(W, cell, zero, valid)
            w = simd.multiply(w, factor) if len(scale) else w
            total = simd.multiply_add(share, w, total)
            simd.store(T, own, w)
        so_far = totals[c]
        simd.store_sums(totals, c, total)
        totals[c] += so_far


def sweep(
    A: Array,
    shift: Array | None,
    X: Array | None,
    W: Array | None,
    terms: tuple[Array | None, Array | None, Array | None],
    *,
    backward: bool,
    precision: np.dtype[Any],
    squares: Array | None = None,
) -> tuple[Array, Array]:
    """Run the formula of this module on ``A - shift`` with all threads, and return Z and totals.

    One of A's strides must be its item size, and the other positive.
    With X, W is written (unless it is None); without X, W is read. W is float64 in Fortran order.
    `shift` is one row or one column, and `terms` is (scale, left, offset), of which
    the first two may be None. In C order, `squares` gets the squared rows of ``A - shift``.
    """
    m, n = A.shape
    by_rows, source = source_of(A, shift)
    # The tile must leave registers for a panel's numbers, and one more for a shift.
    panel = tuple(range((6 if simd.REGISTERS == 32 else 3) - (shift is not None)))
    lanes = (0,) * (simd.REGISTER_BYTES // precision.itemsize)
    sizes = lanes, panel, tuple(range(len(panel) * len(GROUP)))
    row_terms = tuple(frozen(term, np.float64) for term in terms)
    width = len(row_terms[2])
    # One vector of padding lets the loops overrun, and keeps rows out of each other's cache sets.
    padded = (round_up(width, len(GROUP)), round_up(n + len(panel), 32) + 16)
    block = aligned_zeros((0, 0) if X is None else padded, precision)
    if X is not None:
        block[:width, :n] = X.T
    image = np.empty((0, 0)) if W is None else W.T

    def task(rows: tuple[int, int]) -> tuple[Array, Array]:
        Z, totals = aligned_zeros(padded if backward else (0, 0)), np.zeros(width)
        cells = np.zeros((padded[0] // len(GROUP), len(panel), len(GROUP)), precision)
        if not by_rows:
            T = aligned_zeros((padded[0], _RUN_BYTES // precision.itemsize + 16), precision)
            _sweep_columns(
                source, *rows, row_terms, (block, image, Z, totals), (cells[0], T), sizes
            )
            return Z, totals
        short, sums = (Z, Z[:0]) if precision == Z.dtype else (aligned_zeros(Z.shape, precision), Z)
        scratch = cells, sums, np.empty(0) if squares is None else squares
        chunk = round_up(_CALL_CELLS // n + 1, len(panel))
        for first in range(*rows, chunk):
            last, blocks = min(first + chunk, rows[1]), (block, image, short, totals)
            _sweep_rows(source, first, last, row_terms, blocks, scratch, sizes)
        return Z, totals

    threads = threads_for(m * n * width / 8)
    # Each part has its own Z to clear and to add.
    rounds = min(m // (threads * 1600 * max(width // 4 - 1, 1)), m * n // 4_000_000, 4)
    Z, totals = added(run_each(task, tapering(m, threads, rounds), threads))
    return Z[:width, :n].T, totals


def source_of(A: Array, shift: Array | None) -> tuple[bool, tuple[Any, ...]]:
    """Whether the fibres are rows, and how kernels read them.

    That is: their memory as one vector, their stride, the number of columns, and the shift for
    each position and for each fibre.
    """
    by_rows = A.strides[1] == A.itemsize
    fibres = A if by_rows else A.T
    stride = fibres.strides[0] // fibres.itemsize
    extent = (len(fibres) - 1) * stride + fibres.shape[1]
    data = frozen(as_strided(fibres, (extent,), (fibres.itemsize,)))
    shifts: tuple[Array | None, Array | None] = (None, None)
    if shift is not None:
        by_position = shift.shape == ((1, A.shape[1]) if by_rows else (A.shape[0], 1))
        shifts = (frozen(shift.ravel()), None) if by_position else (None, frozen(shift.ravel()))
    return by_rows, (data, stride, A.shape[1], *shifts)
