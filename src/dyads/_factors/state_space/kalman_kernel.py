"""The compiled loops of the filter and the smoother.

Blocks are k x k, stored by rows, and padded with zeros to a multiple of four each way. The blocks
of date t are ``slots[starts[t]:starts[t + 1]]``: its own first, then one for each later date that
it is tied to, in the order of ``dates``. A block of multipliers counts as a date whose sign is -1.
"""

import math
from typing import Any

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.jit import kernel, step

LANES = 4
_FOUR = (0, 1, 2, 3)


@step
def _add_product(
    C: Array, c: int, A: Array, a: int, turned: bool, B: Array, b: int, k: int
) -> None:
    """``C[c] += A[a] @ B[b]``, with A[a] transposed if `turned`."""
    w = C.shape[1]
    down, across = (1, w) if turned else (w, 1)
    for i in range(0, w, LANES):
        rows = simd.spaced(_FOUR, i, w, down, a * w * w)
        for j in range(0, w, LANES):
            place = simd.spaced(_FOUR, i, w, w, c * w * w + j)
            tile = simd.load(C, place, simd.zeros(C, _FOUR, _FOUR), None)
            for q in range(k):
                factors = simd.splat(A, simd.moved(rows, q * across), tile)
                tile = simd.multiply_add(
                    factors, simd.load(B, (b * w + q) * w + j, tile, None), tile
                )
            simd.store(C, place, tile)


@step
def _invert_root(H: Array, s: int, U: Array, t: int, k: int) -> float:
    """``U[t] = L^-1`` for ``H[s] = L L'``, which is spoiled. Returns log det L, or else NaN."""
    product, logarithm = 1.0, 0.0
    for j in range(k):
        U[t, j, j] = 1.0
    for j in range(k):
        root = math.sqrt(H[s, j, j])
        inverse = 1 / root
        product *= root
        if j % 8 == 7:
            product, logarithm = 1.0, logarithm + math.log(product)
        for c in range(j + 1):
            U[t, j, c] *= inverse
        for i in range(j + 1, k):
            factor = H[s, j, i] * inverse
            for c in range(j + 1):
                U[t, i, c] -= factor * U[t, j, c]
            for c in range(i, k):
                H[s, i, c] -= factor * inverse * H[s, j, c]
    return logarithm + math.log(product)


@kernel
def run_filter(ties: Any, H: Array, y: Array, U: Array, W: Array, minus: Array) -> float:
    """Eliminate the dates in order from the precision H and the information vector y.

    With the pivot ``H[t, t] = sign L L'``: ``U = L^-1``, ``W[u] = U H[t, u]`` and
    ``y[t] = U y[t]``. Each later pair loses ``sign W[u]' W[v]``. Returns half of log |det H|.
    """
    (starts, dates, slots, signs), k, total = ties, y.shape[1], 0.0
    for t in range(len(y)):
        first, last, sign = starts[t], starts[t + 1], signs[t]
        if sign < 0:
            for i in range(k):
                for j in range(k):
                    H[slots[first], i, j] *= sign
        total += _invert_root(H, slots[first], U, t, k)
        for i in range(k - 1, -1, -1):
            value = 0.0
            for j in range(i + 1):
                value += U[t, i, j] * y[t, j]
            y[t, i] = value
        for a in range(first + 1, last):
            _add_product(W, slots[a], U, t, False, H, slots[a], k)
        for a in range(first + 1, last):
            u, s = dates[a], slots[a]
            for i in range(k):
                for j in range(k):
                    minus[0, i, j] = -sign * W[s, i, j]
                    y[u, j] += minus[0, i, j] * y[t, i]
            place = starts[u]
            for b in range(a, last):
                while dates[place] != dates[b]:
                    place += 1
                _add_product(H, slots[place], minus, 0, True, W, slots[b], k)
    return total


@kernel
def run_smoother(ties: Any, U: Array, W: Array, f: Array, V: Array, Vt: Array, G: Array) -> None:
    """Go back through the dates. f enters as the filter's y, and V and its transposes Vt as zeros.

    With the gains ``G[u] = -sign U' W[u]``: ``f[t] = sign U' y[t] + sum G[u] f[u]``,
    ``V[t, v] = sum G[u] V[u, v]`` and ``V[t, t] = sign U' U + sum G[u] V[u, t]``.
    """
    (starts, dates, slots, signs), k = ties, f.shape[1]
    for t in range(len(f) - 1, -1, -1):
        first, last, sign = starts[t], starts[t + 1], signs[t]
        for a in range(first + 1, last):
            for i in range(k):
                value = 0.0
                for j in range(k):
                    value += W[slots[a], i, j] * f[dates[a], j]
                    G[0, i, j] = -sign * U[t, i, j]
                    G[a - first, i, j] = 0.0
                f[t, i] -= value
            _add_product(G, a - first, G, 0, True, W, slots[a], k)
        for i in range(k):
            value = 0.0
            for j in range(i, k):
                value += U[t, j, i] * f[t, j]
            f[t, i] = sign * value
        for a in range(first + 1, last):
            place = starts[dates[a]]
            for b in range(a, last):
                while dates[place] != dates[b]:
                    place += 1
                _add_product(V, slots[b], G, a - first, False, V, slots[place], k)
                if b > a:
                    _add_product(V, slots[a], G, b - first, False, Vt, slots[place], k)
        own = slots[first]
        _add_product(V, own, U, t, True, U, t, k)
        if sign < 0:
            for i in range(k):
                for j in range(k):
                    V[own, i, j] *= sign
        for a in range(first + 1, last):
            for i in range(k):
                for j in range(k):
                    Vt[slots[a], j, i] = V[slots[a], i, j]
            _add_product(V, own, G, a - first, False, Vt, slots[a], k)
        for i in range(k):  # rounding must not build up an antisymmetric part
            for j in range(i):
                V[own, i, j] = V[own, j, i] = (V[own, i, j] + V[own, j, i]) / 2
