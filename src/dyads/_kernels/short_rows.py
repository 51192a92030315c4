"""The products of `sparse` for CSR rows of a few entries, where unrolling only costs time."""

from typing import Any

from dyads._kernels import simd
from dyads._kernels.jit import kernel
from dyads._kernels.sparse import _turn, at


@kernel
def sweep_short_rows(
    source: Any, rows: Any, terms: Any, blocks: Any, column: int, lanes: Any, bare: Any
) -> None:
    """In float64, one entry at a time. `bare` is None unless there are no terms and no W."""
    (starts, indices, values), (X, _, Z, totals) = source, blocks
    zero, width = simd.zeros(totals, lanes, (0,)), len(lanes)
    for i in range(*rows):
        p, end, w = at(starts, i), at(starts, i + 1), zero
        for q in range(p, end if bare is not None or X.size else p):
            row = simd.load(X, at(indices, q) * width, zero, None)
            w = simd.multiply_add(simd.splat(values, q, zero), row, w)
        if bare is None:
            w = _turn(w, i, terms, blocks, column)
        for q in range(p, end if bare is not None or Z.size else p):
            place = at(indices, q) * width
            row = simd.load(Z, place, zero, None)
            simd.store(Z, place, simd.multiply_add(simd.splat(values, q, zero), w, row))
