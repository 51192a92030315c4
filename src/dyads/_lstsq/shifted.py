"""A problem as plain arrays, and the certificate of one whose rank is clear. No solver is imported.

With S the columns and r the residual, the excess ``|P r|`` is at most ``|S' r|`` over the least
singular value of S that is kept. Changing S by ``P r y' / |y|^2``, or by ``r r' S / |r|^2``,
makes y exact.
"""

import math
from bisect import bisect
from collections.abc import Callable
from functools import reduce
from operator import iadd, truediv
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from dyads._base.arrays import EPS, Array
from dyads._base.progress import Meter
from dyads._kernels.threads import batched, run_each, split, threads_for
from dyads._lstsq.verdict import Verdict
from dyads._matrices.protocol import scaled

_CACHED_CELLS = 1 << 16
_LEAST_ROWS = 384
_SAMPLE = 32
_MODERATE = 1e100  # for a sum of squares
_LOST = 1e-11  # a smaller share of a sum of squares may be all rounding

Task = Callable[[slice, Array, Array], tuple[Array, ...]]


class Moments(NamedTuple):
    """About the means, if there is an intercept."""

    weight: float  # of all the rows
    rest: Array  # the means of the shifted columns
    drift: Any  # and of the shifted responses
    lengths: Array  # of the columns, and 1 for those that are zero
    zeros: list[int]  # the places of those
    gram: Array  # of the unit columns
    rank: int  # how many of their singular values the Gram matrix tells from zero
    smallest: float  # of those values
    largest: float
    off_centre: float  # the most by which a shifted column is longer
    cross: Array  # the products of the responses with the columns
    totals: Any  # the lengths of the responses
    outer: Any  # and of the shifted ones


class Shifted:
    """``S = [1, A - shift]`` and ``T = B - level``, with their rows times the roots of the weights.

    The shifts are near the means. Without an intercept there are none, and no column of ones.
    S and T exist only in blocks of rows that fit in cache. Responses take the first axis of the
    small arrays. A single one takes none, since arithmetic on scalars is many times faster. So is
    ``dot`` beside ``@``, at these sizes.
    """

    def __init__(
        self, A: Array, B: Array, weights: Array | None, intercept: bool, meter: Meter
    ) -> None:
        self.A, self.B = A, B[:, 0] if B.shape[1] == 1 else B
        self.weights, self.intercept, self.meter = weights, intercept, meter
        self._roots = None if weights is None else np.sqrt(weights)
        self._width = A.shape[1] + B.shape[1]
        self._height = max(_LEAST_ROWS, _CACHED_CELLS // self._width)
        step = 1 + len(A) // _SAMPLE
        shares = np.empty(len(range(0, len(A), step)))
        shares.fill(intercept / len(shares))
        with np.errstate(all="ignore"):
            self.shift, self.level = shares.dot(A[::step]), shares.dot(self.B[::step])
            self._whole = self._block(slice(None)) if len(A) <= self._height else None
            self.moments = self._moments()  # None if some length is extreme or not finite

    def _block(self, rows: slice) -> tuple[Array, Array]:
        A, B = self.A[rows], self.B[rows]
        if self.intercept:
            S = np.empty((len(A), A.shape[1] + 1), order="F" if A.shape[1] < 24 else "C")
            S[:, 0] = 1
            np.subtract(A.T, self.shift[:, None], out=S.T[1:])
            T = np.subtract(B, self.level, dtype=float)
        else:
            order: Any = "F" if A.strides[0] < A.strides[1] else "C"  # `dot` is slow on slices
            S, T = np.asarray(A, float, order), np.asarray(B, float)
        roots = None if self._roots is None else self._roots[rows]
        return scaled(S, roots), scaled(T, roots)

    def _summed(self, task: Task) -> tuple[Array, ...]:
        return self.over_rows(lambda rows: task(rows, *(self._whole or self._block(rows))))

    def over_rows(self, task: Callable[[slice], tuple[Array, ...]]) -> tuple[Array, ...]:
        """The sums of what the task gives for each block, in one pass."""
        self.meter.passes += 1
        if self._whole is not None:
            return task(slice(None))

        def run(share: tuple[int, int]) -> tuple[Array, ...]:
            with np.errstate(all="ignore"):
                return reduce(_added, map(task, batched(share[1], self._height, share[0])))

        m = len(self.A)
        return reduce(_added, run_each(run, split(m, threads_for(m * self._width / 2))))

    def _moments(self) -> Moments | None:
        gram, cross, outer = self._summed(lambda _, S, T: (S.T.dot(S), T.T.dot(S), _squares(T)))
        wide, weight, totals = gram.diagonal().tolist(), 1.0, outer
        rest, drift = self.shift, self.level
        if self.intercept:
            weight, sums = wide.pop(0), cross.T[0]
            rest, drift = gram[0, 1:] / weight, sums / weight
            gram, totals = gram[1:, 1:] - gram[1:, :1] * rest, outer - drift * sums
            cross = cross[..., 1:] - cross[..., :1] * rest
        squares = gram.diagonal().tolist()
        zeros = [j for j, square in enumerate(squares) if square <= _LOST * wide[j]]
        for j in zeros:
            if not self._make_zero(j):
                return None
            gram[j] = gram[:, j] = cross[..., j] = rest[j] = 0
            squares[j] = wide[j] = 1
        sizes = squares + totals.ravel().tolist()
        moderate = min(sizes) > 1 / _MODERATE and sum(sizes) + sum(wide) < _MODERATE
        if not moderate or len(zeros) == len(squares):
            return None
        lengths, off = np.sqrt(squares), max(map(truediv, wide, squares))
        gram = gram / lengths / lengths[:, None]
        values = lapack.dsyev(gram, compute_v=0)[0].tolist()
        kept = values[bisect(values, _LOST * values[-1]) :]
        spectrum = len(kept), math.sqrt(kept[0]), math.sqrt(kept[-1]), math.sqrt(off)
        responses = cross, totals**0.5, outer**0.5
        return Moments(weight, rest, drift, lengths, zeros, gram, *spectrum, *responses)

    def _make_zero(self, j: int) -> bool:
        """Shift this column to exactly zero, if it is constant."""
        self.shift[j] = self.A[0, j] * self.intercept
        if self._whole is not None and self.intercept:
            self._whole[0][:, j + 1] = 0
        return abs(self.shift[j]) < _MODERATE and not np.count_nonzero(self.A[:, j] - self.shift[j])

    def gram_of(self, M: Array) -> Array:
        """That of the centred columns times M, whose rounding does not square M's size."""
        assert self.moments is not None
        M = np.concatenate([-self.moments.rest.dot(M)[None], M]) if self.intercept else M
        return self._summed(lambda _, S, T: ((Q := S.dot(M)).T.dot(Q),))[0]

    def residuals(self, x: Array, constant: Any) -> tuple[Array, Any, Array, Any]:
        """``R = T - S [constant, x]``, and its products with 1, the centred columns and itself."""
        R, Z = np.empty(self.B.shape), x.T
        if self.intercept:
            Z = np.empty((len(Z) + 1, *Z.shape[1:]))
            Z[0], Z[1:] = constant, x.T

        def task(rows: slice, S: Array, T: Array) -> tuple[Array, Array]:
            part = np.subtract(T, S.dot(Z), out=R[rows])
            return part.T.dot(S), _squares(part)

        G, squares = self._summed(task)
        if not self.intercept or self.moments is None:
            return R, 0.0, G, squares
        return R, G.T[0], G[..., 1:] - G[..., :1] * self.moments.rest, squares


def _added(total: tuple[Array, ...], more: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(map(iadd, total, more))


def _squares(X: Array) -> Any:
    return X.dot(X) if X.ndim == 1 else np.einsum("ij,ij->j", X, X)


def judge(system: Shifted, x: Array, intercept: Any, tol: float, cutoff: float = 0) -> Verdict:
    """For any coefficients and intercepts, of a system that has its moments.

    Dependent columns need the `cutoff` that their dropped singular values were found to be below.
    """
    (m, n), known = system.A.shape, system.moments
    assert known is not None
    x, lengths, root = np.asarray(x, float), known.lengths, math.sqrt(known.weight)
    constant = (intercept - system.level) + x.dot(system.shift)
    R, total, G, squares = system.residuals(x, constant)
    misfit, sizes = squares**0.5, np.abs(x)
    terms = sizes.dot(known.off_centre * lengths + root * np.abs(system.shift))
    slack = 8 * EPS * (terms + known.outer + root * (abs(constant) + abs(system.level)))
    least = known.smallest**2 - EPS * (math.sqrt(m) + n) * n * known.off_centre**2
    slope = _squares((G / lengths).T) ** 0.5 + 16 * EPS * math.sqrt(n) * known.off_centre * misfit
    dependent, size = known.rank + len(known.zeros) < n, _squares((x * lengths).T)
    least, cutoff = least * (cutoff > 0 or not dependent), cutoff * dependent
    excess = slope / math.sqrt(max(least, 1e-300)) + abs(total) / root + slack
    reach = ((size + squares / (n + 1)) / 2) ** 0.5  # below the larger of them
    turn = (slope + abs(total) / root + math.sqrt(n + 1) * slack, misfit - slack)
    by_excess = excess / reach + cutoff
    if dependent:  # what x has along the dropped directions moves the residual outside the others
        excess = (excess**2 + 2 * cutoff * size**0.5 * (misfit + slack)) ** 0.5
    rows = misfit, misfit**0, known.totals, slack, excess, math.sqrt(tol) * known.totals
    table = np.array([*rows, by_excess, (misfit + slack) / reach, *turn]).reshape(10, -1)
    misfit, units, totals, slack, excess, divisor = table[:6]
    errors = (min(a, b, c / d if d > 0 else a) for a, b, c, d in table[6:].T.tolist())
    return Verdict(
        R=R.reshape(m, -1),
        misfit=misfit,
        units=units,
        totals=totals,
        residual=misfit,
        slack=slack,
        excess=excess,
        least_divisor=divisor,
        unavoidable=slack,
        error=max(errors),
        cutoff=cutoff,
    )
