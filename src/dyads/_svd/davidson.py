"""The smallest triplets of a tall matrix, by a block Davidson method (Morgan and Scott, 1986).

A basis S is kept with ``A S = Q R``, and the triplets come from the SVD of R: nothing is squared.
Each step adds their residuals, multiplied by the inverse of the Gram matrix if there is one. A
restart keeps the last two sets of vectors (Knyazev, 2001).
"""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.factors import dense_svd
from dyads._linalg.orthogonal import extend, gaussian
from dyads._linalg.tall import inner, lengths, times
from dyads._matrices.matrix import Matrix
from dyads._svd.shifted_gram import Solve

GUARDS, BLOCKS = 4, 4  # vectors beyond those wanted; blocks in the basis
_CANCELLED = 1e-5  # what is left of a unit vector
_POLISHING = 2  # more steps where they are cheap, which take a null vector down to rounding


class Lowest(NamedTuple):
    """Unchecked triplets, in descending order."""

    U: Array
    s: Array
    V: Array
    following: float  # at least the next value
    finished: bool


class Davidson(NamedTuple):
    A: Matrix
    largest: float
    tol: float
    inverse: Solve | None
    random: np.random.Generator
    deadline: float

    def lowest(self, k: int, start: Array) -> Lowest:
        A, width, polishing = self.A, k + GUARDS, _POLISHING * (self.inverse is not None)
        S, Q = (np.empty((size, 0), A.working_dtype) for size in A.shape[::-1])
        R = previous = np.zeros((0, 0), A.working_dtype)
        block = np.hstack([start, gaussian(self.random, len(S), GUARDS + k, A.working_dtype)])
        block = block[:, : max(width, start.shape[1] + GUARDS)]
        while True:
            N = extend(S, block, self.random)[1]
            H, added, corner = extend(Q, A.product(N), self.random)
            R = np.block([[R, H], [np.zeros((len(corner), len(R))), corner]])
            S, Q = np.hstack([S, N]), np.hstack([Q, added])
            P, s, Y = (np.ascontiguousarray(X[..., : -width - 1 : -1]) for X in dense_svd(R))
            U, V = times(Q, P), times(S, Y)
            residuals = A.adjoint_product(U) - V * s
            goals = s * np.minimum(self.tol * self.largest / 2, math.sqrt(self.tol) * s)
            met = s * lengths(residuals) <= np.maximum(goals, 8 * A.eps * self.largest**2)
            polishing -= bool(finished := met[:k].all())
            if (finished and polishing < 0) or A.meter.passes >= self.deadline:
                U, values, V = (X[..., k - 1 :: -1].copy() for X in (U, s, V))
                U = self._cleaned(U, values, V) if finished else U
                return Lowest(U, values, V, s[k], bool(finished))
            A.meter.report(f"Davidson: {np.count_nonzero(met[:k])} of {k} triplets")
            block = residuals if finished else residuals[:, ~met]
            block = block if self.inverse is None else self.inverse(block)
            block = block / np.where((sizes := lengths(block)) > 0, sizes, 1)
            if len(R) + block.shape[1] > BLOCKS * width:
                earlier = np.pad(previous, ((0, len(Y) - len(previous)), (0, 0)))
                C = np.linalg.qr(np.hstack([Y, earlier]))[0]
                turn, R = np.linalg.qr(R @ C)
                S, Q, Y = times(S, C), times(Q, turn), inner(C, Y)
            previous = Y

    def _cleaned(self, U: Array, s: Array, V: Array) -> Array:
        """For a tiny s, ``A v / s`` is mostly rounding. Least squares takes that part out.

        Where rows repeat, the rounding can lie wholly in A's range. A random vector then stands in.
        """
        A = self.A
        for _ in range(5):
            residuals = A.adjoint_product(U) - V * s
            if not (spoiled := lengths(residuals) > self.tol * self.largest / 2).any():
                break
            residuals = residuals[:, spoiled] - V @ inner(V, residuals[:, spoiled])
            U[:, spoiled] -= A.product((self.inverse or self._by_products)(residuals))
            if (lost := (lengths(U) < _CANCELLED) & (s < self.tol * self.largest / 4)).any():
                U[:, lost] = gaussian(self.random, len(U), int(lost.sum()), U.dtype)
            U = extend(U[:, :0], U, self.random)[1]
        return U

    def _by_products(self, B: Array) -> Array:
        """``(A^H A)^+ B`` by conjugate gradients (Hestenes and Stiefel, 1952)."""
        X, direction, squares = np.zeros_like(B), B, lengths(B) ** 2
        goals = np.maximum((self.tol * self.largest / 100) ** 2, self.A.eps * squares)
        while (going := squares > goals).any() and self.A.meter.passes < self.deadline:
            Z = self.A.gram_product(direction)
            curvature = np.einsum("ij,ij->j", direction.conj(), Z).real
            step = going * squares / np.where(curvature > 0, curvature, np.inf)
            X, B, before = X + direction * step, B - Z * step, np.where(going, squares, np.inf)
            squares = lengths(B) ** 2
            direction = B + direction * (squares / before)
        return X
