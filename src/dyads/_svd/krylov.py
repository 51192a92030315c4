"""The block Lanczos recurrence on A^H A, with thick restarts and full reorthogonalisation.

With F the fixed vectors, P = I - F F^H and Q the basis, it maintains

    P A^H A Q = Q T + N R E^H,

where N is the next block and E picks the last block of Q. An eigenpair (t, y) of T then gives the
vector Q y, with residual ``|R E^H y|``, at no cost in products.

The block method is that of Golub and Underwood (1977), and the restart that of Wu and Simon (2000).
"""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import budget
from dyads._linalg.factors import descending_eigh
from dyads._linalg.orthogonal import extend, extend_in_place, gaussian, remove_span
from dyads._linalg.tall import copy_rows, times
from dyads._matrices import costs
from dyads._matrices.matrix import Matrix
from dyads._matrices.rows import empty_basis, gathered
from dyads._svd.relaxation import Relaxation

_DOUBT = 1.3  # by which a foreseen residual is seldom too low, unless the values cluster


class Ritz(NamedTuple):
    squares: Array  # descending
    residuals: Array
    coordinates: Array
    weights: Array  # the length of each vector's part in the last block


def block_width(A: Matrix, k: int) -> int:
    """Sparse kernels take a second narrow block almost free, which pays if many are wanted."""
    traits = A.traits
    return (
        max(traits.width, 8)
        if k >= 48 and not (traits.wide_blocks or traits.opaque)
        else traits.width
    )


def basis_size(A: Matrix, k: int) -> int:
    """Room for k wanted vectors.

    Long vectors get less, since keeping them orthogonal is dear. Where the products cost far more
    than that, there is more, since each restart loses a little of them. There is also more where
    the left vectors will need that memory anyway.
    """
    n, traits = A.shape[1], A.traits
    size = 2 * k + (10 if n < 1 << 17 else 6) * block_width(A, k)
    keeping = traits.width * size * (costs.ORTHOGONALISING * n + costs.LANCZOS_PROJECTION * size)
    if traits.compiled and 2 * A.shape[0] >= 3 * n and budget() == math.inf:
        size += size if traits.sweep_seconds > 20 * keeping and A.shape[0] > 2 * n else k
    return min(size, n)


class Krylov:
    def __init__(
        self,
        A: Matrix,
        fixed: Array,
        random: np.random.Generator,
        single: bool,
        start: Array | int,
        negligible: float = 0.0,
    ) -> None:
        """`start` is an orthonormal first block, or the width of a random one.

        The basis is kept orthogonal to rounding, or to `negligible` if that is more.
        """
        self._negligible = negligible
        self._A, self._random, self.single = A, random, single
        self._fixed = fixed.shape[1]
        self._room = A.shape[1] - self._fixed
        if isinstance(start, int):
            start = self._random_block(fixed, start)
        self.block_width = start.shape[1]
        self._vectors = np.vstack([fixed.T, start.T]).T  # F, Q and N side by side
        self._T = np.zeros((0, 0), A.working_dtype)
        self._R = self._coupling = self._T  # the next block's row of T, from `_coupled` on
        self._coupled = 0  # the next product lies mostly along the basis from this column on
        self.size, self.width, self.steps = 0, start.shape[1], 0

    @property
    def exhausted(self) -> bool:
        """Whether the basis spans all that is left of the space, so that T is exact."""
        return self.width == 0

    @property
    def nearly_exhausted(self) -> bool:
        """Whether one more step would make it so."""
        return self.size + self.width >= self._room

    @property
    def full(self) -> bool:
        return self.size + self.width > len(self._T)

    def reserve(self, capacity: int) -> None:
        """Make room for a basis of this size."""
        width = self.block_width
        if capacity + width >= self._room:
            capacity = self._room
        if capacity > len(self._T):
            used = self._fixed + self.size + self.width
            grown = empty_basis(self._A.storage, self._fixed + capacity + width)
            grown[:, :used] = self._vectors[:, :used]
            self._vectors, self._T = grown, np.pad(self._T, (0, capacity - len(self._T)))

    def step(self, relaxation: Relaxation | None = None) -> None:
        """Multiply the next block, and take it into the basis."""
        first, size = self._fixed, self.size + self.width
        basis = self._vectors[:, : first + size]
        block = basis[:, first + self.size :]
        Z = self._product(block) if relaxation is None else relaxation.product(block, basis)
        H, self._R = self._take(Z, first + size, first + self._coupled)
        if relaxation is not None and relaxation.noise:  # earlier products knew these better
            H[: first + self._coupled] = 0
            H[first + self._coupled : first + self.size] = self._coupling.conj().T
        self._T[:size, self.size : size] = H[first:]
        self._coupling = self._R
        self._coupled, self.size, self.width = self.size, size, len(self._R)
        self.steps += 1

    def _take(self, Z: Array, used: int, near: int) -> tuple[Array, Array]:
        """Store the next block N after the used columns Q, and return H and R of Z = Q H + N R.

        Removing the large, known part first leaves so little for the pass over the whole basis
        that a second one is seldom needed.
        """
        basis, end = self._vectors[:, :used], used + Z.shape[1]
        if self._A.traits.compiled and end <= len(Z) and self._vectors.flags.f_contiguous:
            return extend_in_place(self._vectors[:, :end], Z, near, self._negligible, self._random)
        along = remove_span(basis[:, near:], Z)
        H, N, R = extend(basis, Z, self._random)
        H[near:] += along
        copy_rows(self._vectors[:, used : used + N.shape[1]], N)
        return H, R

    def _product(self, block: Array) -> Array:
        if self.single:
            with np.errstate(all="ignore"):
                Z = self._A.gram_product(block, single=True)
            if np.isfinite(Z).all():
                return Z
            self.single = False
        return self._A.gram_product(block)

    def ritz(self) -> Ritz:
        squares, Y = descending_eigh(self._T[: self.size, : self.size])
        last_block = Y[self.size - self._R.shape[1] :]
        residuals, weights = (np.linalg.norm(X, axis=0) for X in (self._R @ last_block, last_block))
        return Ritz(squares, residuals, Y, weights)

    def foreseen(self) -> Ritz:
        """What one more step should give, without its product.

        All of that step's T is known but for the last diagonal block, which is guessed to be a
        multiple of the identity. The residuals suppose that the guess misses, and the next block is
        coupled, by no more than in the last step, with a margin.
        """
        size, (width, last) = self.size, self._R.shape
        own = np.linalg.eigvalsh(self._T[size - last : size, size - last : size], UPLO="U")
        T = np.pad(self._T[:size, :size], (0, width))
        T[size - last : size, size:], T[size:, size:] = self._R.conj().T, own.mean() * np.eye(width)
        squares, Y = descending_eigh(T)
        stretch = _DOUBT * math.hypot(np.linalg.norm(self._R, 2), np.abs(own - own.mean()).max())
        weights = np.linalg.norm(Y[size:], axis=0)
        return Ritz(squares, stretch * weights, Y, weights)

    def vectors(self, ritz: Ritz, count: int) -> Array:
        """The first Ritz vectors; past the size of the basis, any that are orthogonal to them."""
        used = self._vectors[:, : self._fixed + len(ritz.coordinates)]
        V = gathered(
            times(used[:, self._fixed :], np.ascontiguousarray(ritz.coordinates[:, :count]))
        )
        if count <= V.shape[1]:
            return V
        return np.hstack([V, self._random_block(gathered(used), count - V.shape[1])])

    def restart(self, ritz: Ritz, k: int) -> None:
        """Shrink the basis to the k wanted Ritz vectors and a share of those after them."""
        keep = min(k + (self.size - k) // 3, self.size - self.width)
        own = self._vectors[:, self._fixed :]
        Y = np.ascontiguousarray(ritz.coordinates[:, :keep])
        times(own[:, : self.size], Y, out=own[:, :keep])
        own[:, keep : keep + self.width] = own[:, self.size : self.size + self.width]
        self._T[:keep, :keep] = np.diag(ritz.squares[:keep])
        self._coupling = self._R @ Y[self.size - self._R.shape[1] :]
        self.size, self._coupled = keep, 0

    def _random_block(self, against: Array, count: int) -> Array:
        block = gaussian(self._random, len(against), count, self._A.working_dtype)
        return extend(against, block, self._random)[1]
