"""Updating the last columns W of a Fortran-ordered basis B, and measuring them, in one reading:

    W <- B C,    then    P = B' W.

Every part of a Gram-Schmidt step has this form.
"""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import aligned_zeros, round_up
from dyads._kernels.dense import GROUP, gather, scatter
from dyads._kernels.jit import kernel
from dyads._kernels.threads import run_each, split, threads_for

_LANES = (0,) * (simd.REGISTER_BYTES // 8)
_PANEL = tuple(range(6 if simd.REGISTERS == 32 else 3))
_TILE = tuple(range(len(_PANEL) * len(GROUP)))
_HEIGHT = 512


@kernel
def _update(B: Array, rows: Any, C: Array, panels: Array, measured: int, scratch: Any) -> None:
    """B is transposed. `panels` are the first columns of those that C does not leave out."""
    (count, n), (first, last, width), (P, T, cells) = B.shape, rows, scratch
    zero, groups, unshifted = simd.zeros(B, _LANES, _TILE), len(T) // len(GROUP), (None, 0, None, 0)
    for top in range(first, last, _HEIGHT):
        height = min(_HEIGHT, last - top)
        for cell in range(0, T.size, len(_LANES)):
            simd.store(T, cell, simd.fold(zero))
        for p in range(len(panels)):
            j = panels[p]
            at = simd.spaced(_PANEL, j, count - 1, n, top)
            ahead = (panels[p + 1] - j) * n if p + 1 < len(panels) else 0
            for g in range(groups):
                c = g * len(GROUP)
                weights = simd.grid(simd.spaced(_PANEL, j, len(C), len(T), c), GROUP)
                fetch = ahead + g * height // groups, groups, 0
                scatter(B, at, height, unshifted, fetch, T, c, simd.splat(C, weights, zero))
        for c in range(width):
            for i in range(0, height, len(_LANES)):
                w = simd.load(T, c * T.shape[1] + i, zero, None)
                simd.store_some(B, (count - width + c) * n + top + i, w, height - i)
        for j in range(measured, count, len(_PANEL)):
            at = simd.spaced(_PANEL, j, count - 1, n, top)
            for g in range(groups):
                c, fetch = g * len(GROUP), (len(_PANEL) * n + g * height // groups, groups, 0)
                simd.store_sums(cells, 0, gather(B, at, height, unshifted, fetch, T, c, zero))
                for r in range(len(_PANEL)):
                    for lane in range(len(GROUP)):
                        P[j + r, c + lane] += cells[r, lane]


def update(B: Array, C: Array, measured: int, fresh: Array | None = None) -> Array:
    """Run the formula of this module, and return the rows of P from `measured` on.

    C multiplies the last columns of B, and its zero rows cost nothing. `fresh` first replaces W.
    """
    (n, count), width = B.shape, C.shape[1]
    weights = np.zeros((round_up(count, len(_PANEL)) + len(_PANEL), round_up(width, len(GROUP))))
    weights[count - len(C) : count, :width] = C
    used = weights.reshape(-1, len(_PANEL) * weights.shape[1]).any(axis=1)
    panels = np.flatnonzero(used) * len(_PANEL)

    def task(rows: tuple[int, int]) -> Array:
        if fresh is not None:
            B[slice(*rows), -width:] = fresh[slice(*rows)]
        P, T = np.zeros(weights.shape), aligned_zeros((weights.shape[1], _HEIGHT + 8))
        scratch = P, T, np.empty((len(_PANEL), len(GROUP)))
        _update(B.T, (*rows, width), weights, panels, measured, scratch)
        return P[measured:count, :width]

    columns = len(panels) * len(_PANEL) + count - measured
    first, *others = run_each(task, split(n, threads_for(n * columns * width / 8)))
    return np.asarray(sum(others, first))
