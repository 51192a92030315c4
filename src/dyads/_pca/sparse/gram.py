"""The Gram matrix that a sparse component is sought in, with the earlier components projected out.

This is projection deflation (Mackey, 2008): ``G <- (I - v v') G (I - v v')``.
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._base.memory import memory_limit
from dyads._matrices import costs
from dyads._matrices.matrix import Matrix

_MOST_FORMED = 5000
_CELLS_AT_ONCE = 1 << 21


def most_formed() -> int:
    """The most columns whose Gram matrix is held whole, with the copies that a proof makes."""
    return int(min(_MOST_FORMED, math.sqrt(memory_limit() / 100)))


class DeflatedGram:
    """``A'A - V W' - W V'``. Of a wide A, only the rows that are asked for are formed."""

    def __init__(self, A: Matrix) -> None:
        self._A, self.size = A, A.shape[1]
        self._whole = A.gram if self.size <= most_formed() else None
        few_rows = self._whole is None and math.prod(A.shape) <= most_formed() ** 2
        self._columns = np.ascontiguousarray(A.to_array().T) if few_rows else None
        self._known: dict[int, Array] = {}
        self._V = self._W = np.zeros((self.size, 0))
        self.diagonal = A.column_squares() if self._whole is None else self._whole.diagonal()
        self.height = max(_CELLS_AT_ONCE // max(A.shape if self._whole is None else A.shape[1:]), 8)

    @property
    def row_seconds(self) -> float:
        """Roughly what one row costs."""
        if self._columns is not None:
            return costs.PRODUCT * self._columns.size
        traits = self._A.traits
        return 0 if self._whole is not None else traits.sweep_seconds / traits.width

    def rows(self, chosen: Array) -> Array:
        rows = self._formed(chosen.tolist()) if self._whole is None else self._whole[chosen]
        if self._V.size:
            rows -= self._V[chosen] @ self._W.T + self._W[chosen] @ self._V.T
        return rows

    def among(self, chosen: Array) -> Array:
        return np.vstack([self.rows(part)[:, chosen] for part in self.runs(chosen)])

    def runs(self, chosen: Array) -> list[Array]:
        return np.split(chosen, range(self.height, len(chosen), self.height))

    def deflate(self, v: Array) -> None:
        support = np.flatnonzero(v)
        w = v[support] @ self.rows(support)
        w -= v * (v @ w) / 2
        self._V, self._W = np.c_[self._V, v], np.c_[self._W, w]
        self.diagonal = np.maximum(self.diagonal - 2 * v * w, 0)

    def _formed(self, chosen: list[int]) -> Array:
        if self._columns is not None:
            return self._columns[chosen] @ self._columns.T
        if len(self._known) * self.size > most_formed() ** 2:
            self._known = {j: self._known[j].copy() for j in chosen if j in self._known}
        if new := [j for j in chosen if j not in self._known]:
            for part in self.runs(np.array(new)):
                units = np.zeros((self.size, len(part)))
                units[part, np.arange(len(part))] = 1
                rows = self._A.gram_product(units).T
                self._known |= zip(part.tolist(), np.ascontiguousarray(rows), strict=True)
        return np.array([self._known[j] for j in chosen])
