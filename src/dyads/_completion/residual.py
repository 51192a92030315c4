"""The leading dyads of a residual, from which both methods grow their rank.

This is the spectral start of Keshavan, Montanari and Oh (2010), with scaling in place of trimming.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._completion.observed import Observed
from dyads._linalg.factors import descending_eigh
from dyads._matrices.matrix import Matrix
from dyads._matrices.operator import Operator
from dyads._svd.warm import truncated_svd

_ROUNDS = 6
_MARGIN = 1.1


class ResidualDyads(NamedTuple):
    """``U diag(s) V'`` estimates the whole matrix of which the residual is a sample."""

    U: Array
    s: Array
    V: Array
    clear: int  # how many stand well above what sampling alone would give
    likely: int  # and how many stand above its usual level


def leading_dyads(
    data: Observed,
    residual: Array,
    count: int,
    random: np.random.Generator,
    weights: Sequence[Array] | None = None,
    precise: bool = False,
) -> ResidualDyads:
    """By a few steps of an iteration: a start need not be accurate.

    Rows and columns are scaled by their counts, as otherwise the fullest would take every vector.
    A cell's squared error is weighted by the product of its row's and its column's `weights`.
    `precise` takes Lanczos steps, which tell weak dyads from the noise.
    """
    roots = [np.sqrt(t / t.mean()) for t in weights or [np.ones(size) for size in data.shape]]
    evens = [1 / np.sqrt(counts + 0.5 * counts.mean()) for counts in data.counts]
    left, right = roots[0] * evens[0], roots[1] * evens[1]
    count = min(count, *data.shape)
    scales = left[:, None], right[:, None]
    if precise:
        U, s, V = leading_triplets(data, residual, count, random, lambda a, B: B * scales[a])
    else:
        U, s, V = _by_subspace_iteration(data, residual, count, random, (left, right))
    squares = residual**2
    lengths = [
        data.sums(axis, other[:, None] ** 2, squares)[:, 0] * own**2
        for axis, (own, other) in enumerate([(left, right), (right, left)])
    ]
    # Noise has singular values up to about the length of a row plus that of a column.
    edge = sum(np.sqrt(x.max()) for x in lengths)
    usual = sum(np.sqrt(x @ x / (x.sum() or 1)) for x in lengths)
    clear, likely = int(np.sum(s > _MARGIN * edge)), int(np.sum(s > _MARGIN * usual))
    U, V = U * evens[0][:, None], V * evens[1][:, None]
    # Each dyad gets the multiple that fits the residual best.
    s = s / np.maximum(np.sum(U**2 * data.sums(0, V**2)[:, :count], axis=0), 1e-300)
    U, V = (
        X / np.where(root > 0, root, np.inf)[:, None] for X, root in zip((U, V), roots, strict=True)
    )
    return ResidualDyads(U, s, V, clear, likely)


def leading_triplets(
    data: Observed,
    values: Array,
    count: int,
    random: np.random.Generator,
    mapped: Callable[[int, Array], Array] = lambda axis, block: block,
    start: Array | None = None,
    steps: int = _ROUNDS,
) -> tuple[Array, Array, Array]:
    """Roughly, U, s and V of the matrix with these cells, and zeros, by a few Lanczos steps.

    `mapped` multiplies that matrix on each axis by a symmetric one. `start` is for the short axis.
    """

    def times(axis: int, B: Array) -> Array:
        return mapped(axis, data.sums(axis, mapped(1 - axis, B), values)[:, : B.shape[1]])

    long, short = data.long_axis, 1 - data.long_axis
    shape = data.shape[long], data.shape[short]
    operator = Operator(shape, np.dtype(float), partial(times, long), partial(times, short))
    seed = int(random.integers(2**32))
    U, s, V = truncated_svd(
        Matrix(operator, Meter()), count, start, tol=1e-6, steps=steps, seed=seed
    )
    return (V, s, U) if long else (U, s, V)


def _by_subspace_iteration(
    data: Observed,
    residual: Array,
    count: int,
    random: np.random.Generator,
    scales: tuple[Array, Array],
) -> tuple[Array, Array, Array]:
    (left, right), V = scales, random.standard_normal((data.shape[1], count))
    for _ in range(_ROUNDS):
        U = data.sums(0, np.linalg.qr(V)[0], residual, right)[:, :count] * left[:, None]
        values, turn = descending_eigh(U.T @ U)
        U = U @ (turn / np.sqrt(np.maximum(values, 1e-12 * values[0] + 1e-300)))
        V = data.sums(1, U, residual, left)[:, :count] * right[:, None]
    V, s, turn = np.linalg.svd(V, full_matrices=False)
    return U @ turn.T, s, V
