"""Scalar passes over the entries of a CSR matrix."""

from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.buffers import frozen
from dyads._kernels.jit import kernel
from dyads._kernels.sparse import at


@kernel
def _repeats(starts: Array, indices: Array, seen_in: Array) -> bool:
    for i in range(len(starts) - 1):
        for p in range(at(starts, i), at(starts, i + 1)):
            j = np.uintp(at(indices, p))
            if seen_in[j] == i:
                return True
            seen_in[j] = i
    return False


def has_duplicates(A: Any) -> bool:
    """Whether a CSR matrix, whose indices need not be sorted, stores any cell twice."""
    return bool(_repeats(frozen(A.indptr), frozen(A.indices), np.full(A.shape[1], -1)))


@kernel
def _add_outer_products(starts: Array, indices: Array, values: Array, G: Array) -> None:
    for i in range(len(starts) - 1):
        end = np.uintp(at(starts, i + 1))
        for p in range(np.uintp(at(starts, i)), end):
            row, value = np.uintp(at(indices, p)), values[p]
            for q in range(p, end):
                G[row, np.uintp(at(indices, q))] += value * values[q]


def add_half_gram(A: Any, G: Array) -> None:
    """Add to G a matrix H with A'A = H + H' - diag(H), for a float64 CSR matrix A."""
    _add_outer_products(frozen(A.indptr), frozen(A.indices), frozen(A.data), G)
