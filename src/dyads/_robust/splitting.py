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
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.bayes.anderson import Anderson
from dyads._kernels.threads import batched, run_each, split, threads_for
from dyads._linalg.factors import dense_svd, descending_eigh
from dyads._matrices.powers import power_below
from dyads._svd.warm import Truncated, truncated_svd

_CACHED_CELLS = 1 << 15
_GRAM_RANGE = 1e3  # squaring keeps ten digits of a value that is this far below the largest
_FIRST_CLIP = 4.0  # typical cells. Much less would let the corrupted ones raise the rank.
_EARLY_STEPS, _LEAST_EPOCH = 45, 20
_FACTOR = 1.5
_NEARLY, _HASTE = 1e-4, 10  # a gap so small so early is from tiny errors, which short steps find
_FAR_APART, _LOOKING_AHEAD = 30, 5  # every so many steps, Lanczos looks for a further value
_DUAL_SWEEPS, _CORRECTABLE = 4, 300
_ROW_STEPS, _ROW_SHRINK = 400, 0.96
_BALANCED = 0.01, 0.1  # the cells' part of the gap over the move of Y, for a step that stays


class Splitting:
    def __init__(self, A: Array, seen: Array | None, penalty: float, seed: int) -> None:
        """A is zero where it was not `seen`, and its typical cell is about 1."""
        self._A, self._seen, self._penalty, self._seed = A, seen, penalty, seed
        blocks = batched(len(A), max(_CACHED_CELLS // A.shape[1], 16))
        self._shares = [blocks[a:b] for a, b in split(len(blocks), threads_for(A.size))]
        self._t, self._Z = _FIRST_CLIP / penalty, np.clip(A, -_FIRST_CLIP, _FIRST_CLIP)
        self._image = np.empty_like(A)
        self._triplets = Truncated(np.zeros((len(A), 0)), np.zeros(0), np.zeros((A.shape[1], 0)))
        self._accuracy, self._cells, self._moved = 1e-2, 0.0, 0.0
        self._mixer: Anderson | None = None
        self._unmixed: tuple[Array, float] | None = None  # to go back to, with its move
        self._epoch: tuple[int, Array, Array] | None = None  # its first step, L and Y
        self.steps, self.left, self.right = 0, np.zeros((len(A), 0)), np.zeros((0, A.shape[1]))

    def dual(self, goal: float) -> tuple[Array, float]:
        """Y, and about how far its spectral norm is above 1.

        It is ``(Z - L) / t``, but for the cells that the clip holds at their bound. To first order
        only U'YV matters for the norm, so the other cells make up for those there.
        """
        Y, bound, (U, s, V) = np.empty_like(self._A), self._penalty * self._t, self._triplets
        shift = np.zeros((len(s), len(s)))

        def task(rows: slice) -> Array:
            L = self.left[rows] @ self.right
            D = self._Z[rows] - L
            W = self._A[rows] - L + D
            W = np.clip(np.where(np.abs(W) >= bound, W, D - U[rows] @ shift @ V.T), -bound, bound)
            W *= 1 if self._seen is None else self._seen[rows]
            Y[rows] = W / self._t
            return U[rows].T @ ((W - D) @ V)

        for _ in range(_DUAL_SWEEPS):
            excess = float(np.linalg.norm(error := self._summed(task), 2)) / self._t
            if not goal < excess < _CORRECTABLE * goal:
                break
            shift += error
        return Y, excess

    def step(self) -> float:
        """Returns the cells' part of the duality gap, as a share of the nuclear norm."""
        if self.steps:
            self._advance()
        self.steps += 1
        U, s, V = self._triplets = self._leading()
        rank, t = int(np.count_nonzero(s > self._t)), self._t
        self.left, self.right = U[:, :rank] * (s[:rank] - t), np.ascontiguousarray(V[:, :rank].T)
        slack, moved = self._summed(self._clipped)
        self._cells = slack / t / max(float(np.sum(s[:rank] - t)), 1)
        self._moved = math.sqrt(moved)
        self._accuracy = min(self._accuracy, max(0.03 * self._moved / (s[0] or 1), 1e-13))
        return self._cells

    def _clipped(self, rows: slice) -> Array:
        """Their part of the next Z, of ``t (penalty |A - L|_1 - <Y, A - L>)``, and of Z's move."""
        L, bound = self.left[rows] @ self.right, self._penalty * self._t
        R, D = self._A[rows] - L, self._Z[rows] - L
        W = np.clip(W := R + D, -bound, bound, out=W)
        if self._seen is not None:
            W *= self._seen[rows]
            R *= self._seen[rows]
        np.add(L, W, out=self._image[rows])
        D -= W
        slack = np.vdot(np.subtract(np.copysign(bound, R, out=L), W, out=L), R)
        return np.array([slack, np.vdot(D, D)])

    def _summed(self, task: Callable[[slice], Array]) -> Array:
        sums = run_each(lambda own: reduce(np.add, map(task, own)), self._shares)
        return reduce(np.add, sums)

    def _rescaled(self, factor: float, rows: slice) -> Array:
        L = self.left[rows] @ self.right
        self._Z[rows] = L + factor * (self._image[rows] - L)
        return np.zeros(0)

    def _advance(self) -> None:
        unmixed, self._unmixed = self._unmixed, None
        if unmixed is not None and self._moved > unmixed[1]:
            self._Z, self._mixer = unmixed[0], None
        elif (factor := self._step_factor()) != 1:
            self._summed(partial(self._rescaled, factor))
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
            move = self._moved / self._t / math.sqrt(min(self._A.shape))
            low, high = np.multiply(_BALANCED, move / (_HASTE if self._cells < _NEARLY else 1))
            return 1 / _FACTOR if self._cells > high else _FACTOR if self._cells < low else 1
        if self._epoch and self.steps - self._epoch[0] < max(_LEAST_EPOCH, self.steps // 10):
            return 1
        L = self.left @ self.right
        Y = (self._image - L) / self._t
        last, self._epoch = self._epoch, (self.steps, L, Y)
        if last is None:
            return 1
        primal, dual = (float(np.linalg.norm(x)) for x in (L - last[1], self._t * (Y - last[2])))
        return min(max(math.sqrt(primal / dual), 0.25), 4) if dual else 1

    def _leading(self) -> Truncated:
        """The triplets above the step, and the next."""
        Z, t, guess, seed = self._Z, self._t, len(self.right) + 2, self._seed + self.steps
        if 12 * (guess + 10) >= min(Z.shape):
            return _whole(Z, t)
        _, s, start = self._triplets
        if self.steps % _LOOKING_AHEAD and len(s) > 1 and s[-2] > _FAR_APART * t:
            U = np.linalg.qr(Z @ start)[0]  # one power step is then enough
            V, s, turn = dense_svd((U.T @ Z).T)
            if s[-1] <= t:
                return Truncated(U @ turn, s, V)
        return truncated_svd(Z, guess, start, above=t, tol=self._accuracy, steps=4, seed=seed)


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
