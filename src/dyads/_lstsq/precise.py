"""Residuals and gradients to about 27 digits, from BLAS alone.

Each factor of a product is cut into slices of so few bits that the products of the leading slices,
and their sums, are exact in float64 (Ozaki, Ogita, Oishi and Rump, 2012). The exact parts are added
as pairs of doubles. Nothing is compiled, so a small table does not wait.
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._lstsq.problem import LstsqProblem
from dyads._matrices.blocks import Blocks
from dyads._matrices.matrix import Matrix
from dyads._matrices.powers import powers_above
from dyads._matrices.protocol import scaled

Pair = tuple[Array, Array]

FAR = 1e6  # a mean of this many spreads is subtracted first, which is then exact


def _added(total: Pair, *terms: Array) -> Pair:
    """Knuth's error-free sum, term by term."""
    high, low = total
    for term in terms:
        both = high + term
        virtual = both - high
        high, low = both, low + ((high - (both - virtual)) + (term - virtual))
    return high, low


def _slices(X: Array, bits: int) -> list[Array]:
    """Three arrays that sum to X, whose entries are at most 1. The first two have `bits` bits."""
    parts = []
    for place in (52 - bits, 52 - 2 * bits):
        magic = math.ldexp(1.5, place) * (1 + 1j if np.iscomplexobj(X) else 1)
        parts.append((X + magic) - magic)
        X = X - parts[-1]
    return [*parts, X]


def _side_by_side(A: Array, *blocks: Array) -> Array:
    """A times each block, in one reading of A."""
    products = np.concatenate([X.T for X in blocks]) @ A.T
    return np.asarray(products.reshape(len(blocks), -1, len(A)).swapaxes(1, 2))


def _product(A: list[Array], high: Array, low: Array | float, bits: int) -> list[Array]:
    """Terms that sum to ``A (high + low)``. Only the last, which is tiny, is rounded."""
    size = powers_above(high)
    x1, x2, x3 = _slices(high / size, bits)
    x3 = x3 + low / size
    first, second = _side_by_side(A[0], x1, x2, x3), _side_by_side(A[1], x1, x2 + x3)
    rest = first[2] + second[1] + A[2] @ (high / size)
    return [term * size for term in (first[0], first[1], second[0], rest)]


def precise_sum(start: Array, row: Array, X: Array) -> Pair:
    """``start + row @ X``."""
    used = np.flatnonzero(row)
    if not used.size:
        return start, 0 * start
    size, bits = powers_above(row[None, used]), (52 - math.ceil(math.log2(len(used)))) // 2
    terms = _product(_slices(row[None, used] / size, bits), X[used] * size[:, None], 0, bits)
    high, low = _added((start, 0 * start), *(term[0] for term in terms))
    return _added((high, 0 * high), low)


def precise_residuals(problem: LstsqProblem, X: Array) -> tuple[Array, Array, Pair]:
    """``R = T - Z Y``, ``Z^H R``, and the best intercept for X, all from the data as stored."""
    weights, columns, n = problem.weights, problem.columns, len(problem.lengths)
    mean, shift = problem.mean, np.zeros(n)
    if columns is not None:
        shift = np.where(np.abs(mean) > FAR * columns.spread, mean, 0)
        mean = (columns.shift - shift) + columns.rest
    level = problem.level - mean @ X
    unknowns, R = np.vstack([X, level]), np.empty(problem.T.shape, X.dtype)

    def task(blocks: Blocks) -> Pair:
        gradient = np.zeros_like(unknowns), np.zeros_like(unknowns)
        for first, stored in blocks:
            rows = slice(first, first + len(stored))
            block = np.ones((len(stored), n + 1), stored.dtype, "F")
            np.subtract(stored, shift, out=block[:, :n])
            w = None if weights is None else weights[rows]
            if w is not None:
                block[w == 0] = 0
            size = powers_above(block)
            bits = (52 - math.ceil(math.log2(max(block.shape)))) // 2
            A = _slices(block / size, bits)
            b = problem.B[rows]
            high, low = _added((b, 0 * b), *_product(A, -unknowns * size[:, None], 0, bits))
            high, low = _added((high, 0 * b), low)
            R[rows] = high
            terms = _product([part.conj().T for part in A], scaled(high, w), scaled(low, w), bits)
            gradient = _added(gradient, *(term * size[:, None] for term in terms))
        return gradient

    total, *others = Matrix(problem.stored, problem.Z.meter).over_blocks(task, least_rows=16)
    high, low = _added(total, *(part for pair in others for part in pair))
    G = high + low
    drift = G[n] / problem.rows if columns is not None else 0 * G[n]
    G = (G[:n] - np.outer(mean, G[n])) * (problem.active / problem.lengths)[:, None]
    root_weights = None if weights is None else np.sqrt(weights)
    high, low = precise_sum(level, -shift, X)
    return scaled(R - drift, root_weights), G, _added((high, 0 * high), low, drift)
