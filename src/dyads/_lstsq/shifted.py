"""A problem as plain arrays, and the certificate of a well-conditioned one. No solver is imported.

With S the columns and r the residual, the excess ``|P r|`` is at most ``|S' r|`` over the least
singular value of S. Changing S by ``P r y' / |y|^2``, or by ``r r' S / |r|^2``, makes y exact.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from dyads._base.arrays import EPS, Array
from dyads._base.progress import Meter
from dyads._kernels.threads import added, batched, run_each, split, threads_for
from dyads._lstsq.verdict import Verdict, least_divisor

_CACHED_CELLS = 1 << 16
_LEAST_ROWS = 256
_SAMPLE = 32

Task = Callable[[slice, Array, Array], tuple[Array, ...]]


class Shifted:
    """``S = [1, A - shift]`` and ``T = B - level``, with their rows times the roots of the weights.

    The shifts are near the means. Without an intercept there are none, and no column of ones.
    S and T exist only in blocks of rows that fit in cache.
    """

    def __init__(
        self, A: Array, B: Array, weights: Array | None, intercept: bool, meter: Meter
    ) -> None:
        self.A, self.B, self.weights, self.intercept, self.meter = A, B, weights, intercept, meter
        self._roots = None if weights is None else np.sqrt(weights)[:, None]
        self._height = max(_LEAST_ROWS, _CACHED_CELLS // (A.shape[1] + B.shape[1]))

    @cached_property
    def shifts(self) -> tuple[Array, Array]:
        """Of A and of B."""
        step = 1 + len(self.A) // _SAMPLE
        A, B = self.A[::step], self.B[::step]
        shares = np.full(len(A), self.intercept / len(A))
        return shares @ A, shares @ B

    def _block(self, rows: slice) -> tuple[Array, Array]:
        A, B = self.A[rows], self.B[rows]
        if self.intercept:
            S = np.empty((len(A), A.shape[1] + 1), order="F" if A.shape[1] < 32 else "C")
            S[:, 0] = 1
            np.subtract(A.T, self.shifts[0][:, None], out=S.T[1:])
            T = B - self.shifts[1]
        else:
            S, T = np.asarray(A, float), np.asarray(B, float)
        return (S, T) if self._roots is None else (S * self._roots[rows], T * self._roots[rows])

    @cached_property
    def _whole(self) -> tuple[Array, Array]:
        return self._block(slice(None))

    def _summed(self, task: Task) -> tuple[Array, ...]:
        """One pass."""
        (m, n), height = self.A.shape, self._height
        self.meter.passes += 1
        if m <= height:
            return task(slice(None), *self._whole)

        def run(share: tuple[int, int]) -> tuple[Array, ...]:
            with np.errstate(all="ignore"):
                first, *others = batched(share[1], height, share[0])
                total = task(first, *self._block(first))
                for rows in others:
                    added([total, task(rows, *self._block(rows))])
            return total

        return added(run_each(run, split(m, threads_for(m * (n + self.B.shape[1]) / 2))))

    @cached_property
    def products(self) -> tuple[Array, ...]:
        """``S' S``, ``S' T``, and the squared lengths of T's columns."""
        return self._summed(lambda _, S, T: (S.T @ S, S.T @ T, _squares(T)))

    def residuals(self, Z: Array) -> tuple[Array, ...]:
        """``R = T - S Z``, ``S' R``, and the squared lengths of R's columns."""
        R = np.empty(self.B.shape)

        def task(rows: slice, S: Array, T: Array) -> tuple[Array, Array]:
            part = np.subtract(T, S @ Z, out=R[rows])
            return S.T @ part, _squares(part)

        return R, *self._summed(task)


def _squares(X: Array) -> Array:
    return np.asarray(np.vecdot(X, X, axis=0) if X.shape[1] == 1 else np.einsum("ij,ij->j", X, X))


def judge(system: Shifted, x: Array, intercept: Array, tol: float) -> Verdict:
    """For any coefficients and intercepts. The sizes of the data must be moderate."""
    (m, n), (gram, cross, squares) = system.A.shape, system.products
    sizes, Z, outer = np.sqrt(gram.diagonal()), x, np.sqrt(squares)
    totals, offsets = outer, np.zeros(1)
    if system.intercept:
        shift, level = system.shifts
        Z = np.concatenate([((intercept - level) + shift @ x)[None], x])
        totals = np.sqrt(squares - cross[0] ** 2 / gram[0, 0])
        offsets = sizes[0] * (np.abs(level) + np.abs(shift) @ np.abs(x))
    R, G, misfit = system.residuals(Z)
    misfit, slope = np.sqrt(misfit), np.sqrt(sizes**-2 @ (G * G))
    least = lapack.dsyev(gram / sizes / sizes[:, None], compute_v=0)[0][0]
    least = math.sqrt(max(least - EPS * (math.sqrt(m) + n) * (n + 1), 1e-300))
    slack = 8 * EPS * (sizes @ np.abs(Z) + outer + offsets)
    excess = (slope + 8 * EPS * math.sqrt(n + 1) * misfit) / least + slack
    spread = gram.diagonal()[1:] - gram[0, 1:] ** 2 / gram[0, 0] if system.intercept else sizes**2
    reach = np.maximum(np.sqrt(spread @ np.square(x, dtype=float)), misfit / math.sqrt(n + 1))
    return Verdict(
        R=R,
        misfit=misfit,
        units=np.ones(len(misfit)),
        totals=totals,
        residual=misfit,
        slack=slack,
        excess=excess,
        least_divisor=least_divisor(totals, totals, tol),
        unavoidable=slack,
        error=float((excess / reach).max()),
    )
