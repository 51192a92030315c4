"""A small symmetric matrix for each row or column, packed as its lower triangle."""

import functools
import math
from collections.abc import Callable
from contextvars import copy_context
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels.buffers import aligned_zeros, frozen, round_up
from dyads._kernels.threads import run_each, split, threads_for

_CHUNK = 1 << 17  # numbers in a temporary array


def widened(block: Array) -> Array:
    """The block as the kernels take it: by rows, with zeros up to a multiple of eight columns."""
    width = round_up(max(block.shape[1], 1), 8)
    if width == block.shape[1] and block.flags.c_contiguous:
        return block
    wide = aligned_zeros((len(block), width))
    wide[:, : block.shape[1]] = block
    return wide


def chunks(count: int, width: int) -> list[slice]:
    """Runs of rows that keep temporary arrays of this width in cache."""
    return [slice(*part) for part in split(count, math.ceil(count * width / _CHUNK))]


def by_chunks(task: Callable[[slice], None], count: int, width: int) -> None:
    """Run a task on each of the `chunks`, shared among threads."""
    context, threads = copy_context(), threads_for(4 * count * width)  # it holds np.errstate
    run_each(lambda part: context.copy().run(task, part), chunks(count, width), threads)


@functools.cache
def _lower_indices(d: int) -> tuple[Array, Array]:
    a, b = np.tril_indices(d)
    return a, b


@functools.cache
def _places(d: int) -> Array:
    a, b = _lower_indices(d)
    places = np.empty((d, d), np.intp)
    places[a, b] = places[b, a] = np.arange(len(a))
    return places


def pack(matrices: Array) -> Array:
    (a, b), d = _lower_indices(matrices.shape[-1]), matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], d * d).take(a * d + b, axis=-1)


def unpack(packed: Array, d: int) -> Array:
    return packed.take(_places(d), axis=-1)


def outer(X: Array) -> Array:
    """Each row's packed outer product with itself, widened."""
    (a, b), d = _lower_indices(X.shape[1]), X.shape[1]
    products = aligned_zeros((len(X), round_up(max(len(a), 1), 8)))

    def fill(part: slice) -> None:
        np.multiply(X[part].take(a, 1), X[part].take(b, 1), out=products[part, : len(a)])

    by_chunks(fill, len(X), d * d)
    return products


def forms(X: Array) -> Array:
    """Like `outer`, so that its product with a packed S is ``x' S x``."""
    return doubled(outer(X), X.shape[1])


def doubled(packed: Array, d: int) -> Array:
    """Double what is off the diagonal, in place: then a dot product of packed ones is a trace."""
    a, b = _lower_indices(d)
    packed[:, : len(a)] *= np.where(a == b, 1.0, 2.0)
    return packed


class Gaussians(NamedTuple):
    """For each row, the Gaussian that `solve_rows` finds."""

    means: Array
    moments: Array  # E[x x'], packed and widened
    misfits: Array  # E[x' G x - 2 h' x]
    log_dets: Array  # of the precision; NaN where that is not positive definite


class FusedCells(NamedTuple):
    """What the kernel needs to form the rows' sums itself, and then the other side's."""

    source: tuple[Array, Array, Array, float]  # starts, indices, values, and a floor under squares
    other: tuple[Array, Array, Array]  # the other side's moments, means and weights
    weighting: tuple[Array, float, float]  # a solved row weighs ``a[i] / (b + c * its error)``
    sums: tuple[Array, Array, Array]  # the other side's G, h and q, to be added to


def _no_cells() -> FusedCells:
    block, vector = np.empty((0, 0)), np.empty(0)
    source = frozen(None, np.int64), frozen(None, np.int32), frozen(None), 0.0
    other = frozen(block), frozen(block), frozen(None)
    return FusedCells(source, other, (frozen(None), 0.0, 0.0), (block, block, vector))


def solve_by_kernel(
    rows: Array,
    found: Gaussians,
    weights: Array,
    prior: tuple[Array, Array],
    fixed: tuple[int, float],
    cells: FusedCells | None = None,
) -> None:
    """These rows of `found`, which holds their h and G, widened, unless there are `cells`."""
    from dyads._completion.kernels import solve

    h, G, misfits, log_dets = found
    d, cells = len(prior[1]), cells or _no_cells()
    heights = np.cumsum([0, G.shape[1], h.shape[1], (d + 1) * (d + 2) // 2, d + 1, 4]).tolist()
    room, longest = aligned_zeros((heights[-1], 8)), len(cells.other[2])
    lanes = tuple(room[first:last] for first, last in pairwise(heights))
    work = lanes, np.empty(8, np.int64), (np.empty(longest), np.empty(longest))
    packed = np.concatenate([pack(prior[0]), prior[1]]), int(fixed[0]), float(fixed[1])
    sums = G, h, frozen(weights)
    solve(frozen(rows, np.int64), sums, packed, (misfits, log_dets), tuple(cells), work)


def solve_rows(
    sums: tuple[Array, Array],
    weights: Array,
    prior: tuple[Array, Array],
    compiled: bool,
    fixed: tuple[int, float] = (-1, 0.0),
) -> Gaussians:
    """The Gaussians with precision ``P + weight G`` and precision times mean ``p + weight h``.

    `sums` is (G, h), which are overwritten, and `prior` is (P, p). `fixed` names a coordinate
    that is known, and its value.
    """
    G, h, d, count = widened(sums[0]), widened(sums[1]), len(prior[1]), len(weights)
    misfits, log_dets = np.empty(count), np.empty(count)
    if compiled:
        found = Gaussians(h, G, misfits, log_dets)
        run_each(
            lambda share: solve_by_kernel(np.arange(*share), found, weights, prior, fixed),
            split(count, threads_for(count * d**3 / 4)),
        )
        return found._replace(means=h[:, :d])
    free = np.flatnonzero(np.arange(d) != fixed[0])
    block = slice(None), free[:, None], free
    for part in chunks(count, d * d):
        gram, right = unpack(G[part], d), h[part, :d]
        precision = prior[0] + weights[part, None, None] * gram
        target = prior[1] + weights[part, None] * right
        if fixed[0] >= 0:
            target -= fixed[1] * precision[:, fixed[0]]
        means, moments = np.full(right.shape, fixed[1]), np.zeros(gram.shape)
        try:
            roots = np.linalg.cholesky(precision[block])
        except np.linalg.LinAlgError:
            roots = np.full_like(precision[block], np.nan)
        inverse = np.linalg.inv(roots)
        means[:, free] = (inverse.mT @ (inverse @ target[:, free, None]))[..., 0]
        moments[block] = inverse.mT @ inverse
        moments += means[:, :, None] * means[:, None, :]
        misfits[part] = np.einsum("iab,iab->i", moments, gram) - 2 * np.vecdot(means, right)
        log_dets[part] = 2 * np.log(np.einsum("iaa->ia", roots)).sum(axis=1)
        h[part, :d], G[part, : d * (d + 1) // 2] = means, pack(moments)
    return Gaussians(h[:, :d], G, misfits, log_dets)


def inverses(G: Array, ridge: Array, compiled: bool) -> Array:
    """The inverses of ``G[i] + diag(ridge)``, packed. G is overwritten."""
    count, d = len(G), len(ridge)
    sums, prior = (G, np.zeros((count, d))), (np.diag(ridge), np.zeros(d))
    return solve_rows(sums, np.ones(count), prior, compiled).moments


def times(matrices: Array, X: Array, compiled: bool) -> Array:
    """Each row of X, which is widened, times its own matrix, whose rows are widened too."""
    if not compiled:
        return (X[:, None, : matrices.shape[1]] @ matrices)[:, 0]
    from dyads._completion.kernels import multiply

    out = np.empty(X.shape)
    multiply(matrices, X, out)
    return out
