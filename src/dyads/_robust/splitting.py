"""Principal component pursuit (Candès, Li, Ma and Wright, 2011) by alternating directions.

In the form of Douglas and Rachford the whole state is one matrix Z and a step t:

    L = Z with its singular values lowered by t,     Y = clip(A - 2 L + Z, ±penalty t) / t,
    Z <- L + t Y.

Y meets the bounds on cells, and ``(Z - L) / t`` that on the spectral norm. At a fixed point they
are equal, and prove L optimal. A corrupted cell enters only through the clip, so its size does not
matter.

The step sets the speed. At first it moves so as to keep the two parts of the duality gap alike,
which is enough for a table that is exactly of this kind. Then it follows the ratio of the distances
that L and Y travel (Applegate and others, 2021), and Anderson's method mixes the iterates.
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.bayes.anderson import Anderson
from dyads._kernels.threads import batched
from dyads._linalg.factors import dense_svd, descending_eigh
from dyads._matrices.powers import power_below
from dyads._svd.warm import Truncated, truncated_svd

_CACHED_CELLS = 1 << 15
_GRAM_RANGE = 1e3  # squaring keeps ten digits of a value that is this far below the largest
_FIRST_CLIP = 4.0  # typical cells. Much less would let the corrupted ones raise the rank.
_EARLY_STEPS, _LEAST_EPOCH = 25, 20
_FACTOR = 1.5
_ROW_STEPS, _ROW_SHRINK = 400, 0.96
_BALANCED = 0.01, 0.1  # the cells' part of the gap over the move of Y, for a step that stays


class Splitting:
    def __init__(self, A: Array, seen: Array | None, penalty: float, seed: int) -> None:
        """A is zero where it was not `seen`, and its typical cell is about 1."""
        self._A, self._seen, self._penalty, self._seed = A, seen, penalty, seed
        self._blocks = batched(len(A), max(_CACHED_CELLS // A.shape[1], 16))
        self._t, self._Z = _FIRST_CLIP / penalty, np.clip(A, -_FIRST_CLIP, _FIRST_CLIP)
        self._image = np.empty_like(A)
        self._V: Array | None = None
        self._accuracy, self._cells, self._moved = 1e-2, 0.0, 0.0
        self._mixer: Anderson | None = None
        self._unmixed: tuple[Array, float] | None = None  # to go back to, with its move
        self._epoch: tuple[int, Array, Array] | None = None  # its first step, L and Y
        self.steps, self.left, self.right = 0, np.zeros((len(A), 0)), np.zeros((0, A.shape[1]))

    def dual(self) -> Array:
        Y = self.left @ self.right
        np.subtract(self._image, Y, out=Y)
        Y /= self._t
        return Y

    def step(self) -> float:
        """Returns about the duality gap, as a share of the nuclear norm."""
        if self.steps:
            self._advance()
        self.steps += 1
        U, s, V = self._leading()
        rank, t = int(np.count_nonzero(s > self._t)), self._t
        self.left, self.right = U[:, :rank] * (s[:rank] - t), np.ascontiguousarray(V[:, :rank].T)
        slack, moved, turned, bound = 0.0, 0.0, np.zeros((len(s), len(s))), self._penalty * t
        for rows in self._blocks:
            L = self.left[rows] @ self.right
            R, D = self._A[rows] - L, self._Z[rows] - L
            W = np.clip(W := R + D, -bound, bound, out=W)
            if self._seen is not None:
                W *= self._seen[rows]
                R *= self._seen[rows]
            np.add(L, W, out=self._image[rows])
            np.subtract(W, D, out=D)
            moved += np.vdot(D, D)
            turned += U[rows].T @ (D @ V)
            slack += np.vdot(np.subtract(np.copysign(bound, R, out=L), W, out=L), R)
        # The gap is penalty |A - L|_1 - <Y, A - L>, and what the norm of Y is above 1.
        self._cells = slack / t / max(float(np.sum(s[:rank] - t)), 1)
        self._moved = math.sqrt(moved)
        self._accuracy = min(self._accuracy, max(0.03 * self._moved / (s[0] or 1), 1e-13))
        return max(self._cells, float(np.linalg.norm(turned, 2)) / t)

    def _advance(self) -> None:
        unmixed, self._unmixed = self._unmixed, None
        if unmixed is not None and self._moved > unmixed[1]:
            self._Z, self._mixer = unmixed[0], None
        elif (factor := self._step_factor()) != 1:
            for rows in self._blocks:
                L = self.left[rows] @ self.right
                self._Z[rows] = L + factor * (self._image[rows] - L)
            self._t, self._mixer = self._t * factor, None
        elif (mixed := self._mixed()) is None:
            self._Z, self._image = self._image, self._Z
        else:
            self._unmixed = self._image, self._moved
            self._Z, self._image = mixed.reshape(self._Z.shape), self._Z

    def _mixed(self) -> Array | None:
        if self.steps <= _EARLY_STEPS:
            return None
        self._mixer = self._mixer or Anderson(self._Z.size)
        return self._mixer.proposal(self._Z.ravel(), self._image.ravel())

    def _step_factor(self) -> float:
        if self.steps <= _EARLY_STEPS:
            low, high = np.multiply(
                _BALANCED, self._moved / self._t / math.sqrt(min(self._A.shape))
            )
            return 1 / _FACTOR if self._cells > high else _FACTOR if self._cells < low else 1
        if self._epoch and self.steps - self._epoch[0] < max(_LEAST_EPOCH, self.steps // 10):
            return 1
        L, Y = self.left @ self.right, self.dual()
        last, self._epoch = self._epoch, (self.steps, L, Y)
        if last is None:
            return 1
        primal, dual = (float(np.linalg.norm(x)) for x in (L - last[1], self._t * (Y - last[2])))
        return min(max(math.sqrt(primal / dual), 0.25), 4) if dual else 1

    def _leading(self) -> Truncated:
        """The triplets above the step, and the next."""
        Z, t, guess, seed = self._Z, self._t, len(self.right) + 2, self._seed + self.steps
        if 12 * (guess + 10) >= min(Z.shape):
            found = _whole(Z, t)
        else:
            found = truncated_svd(
                Z, guess, self._V, above=t, tol=self._accuracy, steps=4, seed=seed
            )
        self._V = found.V
        return found


def _whole(Z: Array, t: float) -> Truncated:
    if len(Z) < Z.shape[1]:
        V, s, U = _whole(Z.T, t)
        return Truncated(U, s, V)
    squares, V = descending_eigh(Z.T @ Z)
    count = int(np.count_nonzero(squares > t * t))
    if squares[0] > (_GRAM_RANGE * t) ** 2:
        U, s, V = dense_svd(Z)
        count = int(np.count_nonzero(s > t)) + 1
        return Truncated(U[:, :count], s[:count], V[:, :count])
    s, V = np.sqrt(squares[: count + 1]), np.ascontiguousarray(V[:, : count + 1])
    return Truncated(Z @ V / np.maximum(s, t), s, V)


def typical_cell(A: Array) -> float:
    """A power of two near the median size of the cells that are not zero or missing."""
    sizes = np.abs(A[:: max(A.size // 100_000, 1)])
    sizes = sizes[sizes > 0]
    largest = float(np.fmax.reduce(np.abs([np.fmin.reduce(A, None), np.fmax.reduce(A, None), 0])))
    return float(power_below(max(np.median(sizes) if sizes.size else largest, 1e-100 * largest)))


def coordinates(A: Array, right: Array, s: Array, penalty: float) -> Array:
    """For each row a, with NaN for gaps, the c of least ``c' diag(1 / s) c / 2 + penalty |a - c
    right|_1``. For a row of the fit that is its row of `left`.

    The same splitting is used, with a step that shrinks from the size of each row.
    """
    found = np.empty((len(A), len(s)))
    for rows in batched(len(A), max(_CACHED_CELLS // A.shape[1], 16)):
        seen, a = ~np.isnan(A[rows]), np.nan_to_num(A[rows])
        fitted = math.sqrt(float(np.sum((s / s[0]) ** 2)) / A.shape[1]) * s[0] if len(s) else 0
        bound = np.minimum(np.abs(a).max(axis=1, keepdims=True), fitted)
        Z = np.clip(a, -bound, bound)
        for _ in range(_ROW_STEPS):
            c = Z @ right.T * (s / (s + bound / penalty))
            L = c @ right
            Z = L + _ROW_SHRINK * seen * np.clip(a - 2 * L + Z, -bound, bound)
            bound *= _ROW_SHRINK
        found[rows] = np.where(seen.any(axis=1, keepdims=True), c, np.nan)
    return found
