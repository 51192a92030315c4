"""The leading triplets of a matrix that changes a little between calls, for other solvers' loops.

The last answer and a few random vectors are the first block of a block Lanczos recurrence. Nothing
here is certified: `bound.norm_bound` is what a proof may use.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.progress import Meter
from dyads._kernels.buffers import round_up
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import extend, gaussian
from dyads._matrices.intake import storage_of
from dyads._matrices.matrix import Matrix
from dyads._svd.krylov import Krylov

GUARDS = 4  # vectors beyond those wanted, which find what the start lacks
_BLOCKS = 5  # in the basis before a restart
_SMALL_SIDE = 48


class Truncated(NamedTuple):
    """``A V = U diag(s)``, with orthonormal U and V, and s descending."""

    U: Array
    s: Array
    V: Array


def matrix_of(values: Any) -> Matrix:
    """An array, a sparse matrix or an operator, of finite numbers of moderate size, unread."""
    return values if isinstance(values, Matrix) else Matrix(storage_of(values), Meter())


def truncated_svd(
    values: Any,
    k: int,
    start: Array | None = None,
    *,
    above: float | None = None,
    tol: float = 1e-8,
    steps: int = 200,
    seed: int = 0,
) -> Truncated:
    """The k leading triplets of `matrix_of(values)`, from right vectors near theirs in `start`.

    With `above`, k is only a guess: the triplets go on to the first value that is not above that,
    or to the last. It stops when every residual is within `tol` of the largest value, or after
    `steps` products with the block. Values under about 1e-7 of the largest drown in rounding.
    """
    A, random = matrix_of(values), np.random.default_rng(seed)
    most = min(A.shape)
    k = max(1, min(k, most))
    while most > max(3 * (k + GUARDS), _SMALL_SIDE):
        s, start, _ = iterated(A, k, start, above, tol, steps, random)
        if above is None or s[k - 1] <= above:
            V = start[:, : _count(s, k, above)]
            U, s, Y = dense_svd(A.product(V))
            return Truncated(U, s, V @ Y)
        k = min(max(2 * k, k + GUARDS), most)
    U, s, V = dense_svd(A.to_array())
    k = _count(s, k, above)
    return Truncated(U[:, :k], s[:k], V[:, :k])


def _count(s: Array, k: int, above: float | None) -> int:
    return k if above is None else int(np.count_nonzero(s > above)) + 1


def iterated(
    A: Matrix,
    k: int,
    start: Array | None,
    above: float | None,
    tol: float,
    steps: int,
    random: np.random.Generator,
    hopeless: float = math.inf,
) -> tuple[Array, Array, bool]:
    """Values and right vectors, with the guards, and whether the first k met `tol`.

    It ends early if k proves too few, or if the residuals after two steps are above `hopeless`.
    """
    n, width = A.shape[1], round_up(k + GUARDS, A.traits.width if A.traits.compiled else 1)
    block, nothing = gaussian(random, n, width, A.working_dtype), np.empty((n, 0), A.working_dtype)
    if start is not None:
        block[:, : min(start.shape[1], k + 1)] = start[:, : k + 1]
    stage = Krylov(A, nothing, random, False, extend(nothing, block, random)[1])
    stage.reserve(_BLOCKS * width)
    while True:
        stage.step()
        ritz = stage.ritz()
        s = np.sqrt(ritz.squares[:width])
        count = min(_count(s, k, above), k)
        goals = np.maximum(tol * s[:count], 8 * A.eps * s[0]) * s[0]
        if above is not None:  # of a value below the threshold, only that matters
            goals = np.maximum(goals, (above**2 - s[:count] ** 2) / 2)
        met = stage.steps > 1 and (ritz.residuals[:count] <= goals).all()
        too_few = above is not None and s[k - 1] > above
        lost = stage.steps == 2 and ritz.residuals[:count].max() / hopeless > s[0] * s[count - 1]
        if met or too_few or lost or stage.exhausted or stage.steps >= steps:
            return s, stage.vectors(ritz, width), bool(met)
        if stage.full:
            stage.restart(ritz, width)
