"""The products of `sparse` for CSR rows of a few entries, and at most four vectors, in float64.

Such rows reach all over X and Z, and the time goes in waiting for the cache. So each thread keeps
row j of X beside row j of its Z, and one cache line serves both products of an entry.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_empty, frozen
from dyads._kernels.compressed import add_up, row_shares, sweeping_threads
from dyads._kernels.jit import kernel
from dyads._kernels.sparse import STREAM_AHEAD, at, turn
from dyads._kernels.threads import run_each, split

_FEW_ENTRIES = 16  # in a row
_CACHED_COLUMNS = 1 << 14
_AHEAD = 96  # entries between the prefetch of a pair of rows and its use


def has_short_rows(A: Any) -> bool:
    m, n = A.shape
    return bool(A.format == "csr" and A.nnz < _FEW_ENTRIES * m and n > _CACHED_COLUMNS)


@kernel
def _sweep(source: Any, rows: Any, terms: Any, blocks: Any, lanes: Any, bare: Any) -> None:
    """X and Z are each the pairs or empty. `bare` is None unless there are no terms and no W."""
    (starts, indices, values), (X, _, Z, totals) = source, blocks
    zero, width = simd.zeros(totals, lanes, (0,)), len(lanes)
    for i in range(*rows):
        p, end, w = at(starts, i), at(starts, i + 1), zero
        simd.prefetch(values, (p + STREAM_AHEAD, p + STREAM_AHEAD + 8))
        simd.prefetch(indices, p + STREAM_AHEAD)
        ahead = _AHEAD if end + _AHEAD <= len(indices) else 0
        for q in range(p, end if bare is not None or X.size else p):
            if bare is None and not Z.size:
                simd.prefetch(X, at(indices, q + ahead) * 2 * width)
            row = simd.load(X, at(indices, q) * 2 * width, zero, None)
            w = simd.multiply_add(simd.splat(values, q, zero), row, w)
        if bare is None:
            w = turn(w, i, terms, blocks, 0)
        for q in range(p, end if bare is not None or Z.size else p):
            simd.prefetch(Z, at(indices, q + ahead) * 2 * width)
            place = (at(indices, q) * 2 + 1) * width
            row = simd.load(Z, place, zero, None)
            simd.store(Z, place, simd.multiply_add(simd.splat(values, q, zero), w, row))


@kernel
def _lay_out(vectors: Array, pairs: Array, lanes: Any) -> None:
    """The vectors, one in each row, as the first columns of `pairs`, and zeros in the others."""
    for j in range(np.uintp(len(pairs))):
        for c in range(2 * len(lanes)):
            pairs[j, c] = vectors[c, j] if c < len(lanes) and c < len(vectors) else 0.0


class ShortRows:
    """As `Compressed`, for blocks of at most `width` vectors."""

    def __init__(self, A: Any, width: int) -> None:
        self._arrays = frozen(A.indptr), frozen(A.indices), frozen(A.data)
        self._lanes, self._shares = (0,) * width, row_shares(A.indptr, sweeping_threads(A))
        self._pairs = aligned_empty(len(self._shares), A.shape[1], 2 * width)

    def sweep(
        self, X: Array | None, W: Array | None, terms: tuple[Any, Any, Array], *, backward: bool
    ) -> tuple[Array, Array]:
        (threads, n, _), lanes, width = self._pairs.shape, self._lanes, len(terms[2])
        offsets = np.pad(terms[2].astype(float), (0, len(lanes) - width))
        row_terms = frozen(terms[0], np.float64), frozen(terms[1], np.float64), offsets
        vectors = frozen(np.empty((0, n)) if X is None else X.T, np.float64)
        image = np.empty((0, 0)) if W is None else W
        bare = True if terms[0] is None and terms[1] is None and W is None else None

        def task(share: int) -> Array:
            pairs, totals = self._pairs[share], np.zeros(len(lanes))
            _lay_out(vectors, pairs, lanes)
            blocks = pairs[: n * (X is not None)], image, pairs[: n * backward], totals
            _sweep(self._arrays, self._shares[share], row_terms, blocks, lanes, bare)
            return totals

        totals = np.sum(run_each(task, range(threads)), axis=0)[:width]
        Z = np.empty((n * backward, width), order="F")
        if backward:
            run_each(lambda rows: add_up(self._pairs, Z.T, *rows, lanes), split(n, threads))
        return Z, totals
