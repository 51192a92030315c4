"""The distance from a huge sparse matrix to a low-rank one, without visiting its zeros.

``|A - L R|^2 = sum over stored cells of a (a - 2 p) + trace(L'L R R')``, with p the cell of L R.
The terms cancel when the distance is tiny, so they are carried as pairs of doubles, which hold
about 32 digits (Dekker, 1971).
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import simd
from dyads._kernels.buffers import frozen
from dyads._kernels.jit import kernel, step

Pair = tuple[float, float]


@step
def _add_product(total: Pair, a: float, b: float) -> Pair:
    """total + a b, by the error-free product and Knuth's error-free sum."""
    product = a * b
    high = total[0] + product
    virtual = high - total[0]
    low = (total[0] - (high - virtual)) + (product - virtual)
    low += total[1] + simd.exact_multiply_add(a, b, -product)
    rounded = high + low
    return rounded, low - (rounded - high)


@kernel
def _stored_part(starts: Array, indices: Array, values: Array, L: Array, Rt: Array) -> Pair:
    total = (0.0, 0.0)
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            term = (values[p], 0.0)
            for c in range(L.shape[1]):
                term = _add_product(term, -2 * L[i, c], Rt[indices[p], c])
            total = _add_product(_add_product(total, values[p], term[0]), values[p], term[1])
    return total


@kernel
def _add_gram(F: Array, G: Array) -> None:
    """G[a, b] is a pair, and only b <= a is filled."""
    for i in range(F.shape[0]):
        for a in range(F.shape[1]):
            if F[i, a] != 0:
                for b in range(a + 1):
                    G[a, b, 0], G[a, b, 1] = _add_product(
                        (G[a, b, 0], G[a, b, 1]), F[i, a], F[i, b]
                    )


@kernel
def _trace(G: Array, H: Array) -> Pair:
    total = (0.0, 0.0)
    for a in range(len(G)):
        for b in range(a + 1):
            for g in range(2):
                for h in range(2):
                    total = _add_product(total, (1 + (b < a)) * G[a, b, g], H[a, b, h])
    return total


def sparse_distance(pieces: Iterable[tuple[int, Any]], left: Array, right: Array) -> float:
    """The Frobenius norm of ``A - left right``, where A comes as (first row, CSR array)."""
    L, Rt = left, right.T
    factors = {"real": Rt}
    if np.iscomplexobj(L):
        L = np.hstack([L.real, L.imag])
        factors = {"real": np.hstack([Rt.real, -Rt.imag]), "imag": np.hstack([Rt.imag, Rt.real])}
    L, factors = frozen(L), {part: frozen(factor) for part, factor in factors.items()}
    gram = _gram(L)
    terms = [x for factor in factors.values() for x in _trace(gram, _gram(factor))]
    for top, piece in pieces:
        for part, factor in factors.items():
            arrays = map(frozen, (piece.indptr, piece.indices, getattr(piece.data, part)))
            terms += _stored_part(*arrays, L[top:], factor)
    return math.sqrt(max(math.fsum(terms), 0))


def _gram(F: Array) -> Array:
    G = np.zeros((F.shape[1], F.shape[1], 2))
    _add_gram(frozen(F), G)
    return G
