"""The leading dyads of a residual, from which both methods grow their rank.

This is the spectral start of Keshavan, Montanari and Oh (2010), with scaling in place of trimming.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.observed import Observed
from dyads._linalg.factors import descending_eigh

_ROUNDS = 6


class ResidualDyads(NamedTuple):
    """``U diag(s) V'`` estimates the whole matrix of which the residual is a sample."""

    U: Array
    s: Array
    V: Array
    clear: int  # how many stand well above what sampling alone would give


def leading_dyads(
    data: Observed,
    residual: Array,
    count: int,
    random: np.random.Generator,
    weights: Sequence[Array] | None = None,
) -> ResidualDyads:
    """By subspace iteration: a start need not be accurate.

    Rows and columns are scaled by their counts, as otherwise the fullest would take every vector.
    A cell's squared error is weighted by the product of its row's and its column's `weights`.
    """
    roots = [np.sqrt(t / t.mean()) for t in weights or [np.ones(size) for size in data.shape]]
    evens = [1 / np.sqrt(counts + 0.5 * counts.mean()) for counts in data.counts]
    left, right = roots[0] * evens[0], roots[1] * evens[1]
    count = min(count, *data.shape)
    V = random.standard_normal((data.shape[1], count))
    for _ in range(_ROUNDS):
        U = data.sums(0, np.linalg.qr(V)[0], residual, right)[:, :count] * left[:, None]
        values, turn = descending_eigh(U.T @ U)
        U = U @ (turn / np.sqrt(np.maximum(values, 1e-12 * values[0] + 1e-300)))
        V = data.sums(1, U, residual, left)[:, :count] * right[:, None]
    V, s, turn = np.linalg.svd(V, full_matrices=False)
    squares = residual**2
    edge = sum(
        np.sqrt(np.max(data.sums(axis, other[:, None] ** 2, squares)[:, 0] * own**2))
        for axis, (own, other) in enumerate([(left, right), (right, left)])
    )
    U, V, clear = (U @ turn.T) * evens[0][:, None], V * evens[1][:, None], np.sum(s > 1.1 * edge)
    # Each dyad gets the multiple that fits the residual best.
    s = s / np.maximum(np.sum(U**2 * data.sums(0, V**2)[:, :count], axis=0), 1e-300)
    U, V = (
        X / np.where(root > 0, root, np.inf)[:, None] for X, root in zip((U, V), roots, strict=True)
    )
    return ResidualDyads(U, s, V, int(clear))
