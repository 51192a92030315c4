"""The dummies D of absorbed effects, which are never a dense matrix. No solver is imported.

The effect with the most levels is D1, and the others are D2. With W for the weights, ``D1' W D1``
is diagonal, so that effect is eliminated exactly. That leaves the Schur complement
``S = D2' W D2 - C' (D1' W D1)^-1 C``, with ``C = D1' W D2`` the cross-tabulation.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._kernels.threads import batched, run_each, split, threads_for
from dyads._linalg.factors import descending_eigh
from dyads._linalg.tall import lengths
from dyads._matrices import costs
from dyads._matrices.protocol import scaled
from dyads._matrices.rows import squared_lengths
from dyads._regression.groups import Groups

_MOST_FOR_LEVERAGE = 3000  # levels in D2, for a dense S
_CELLS_AT_ONCE = 1 << 22


class Dummies:
    """Arrays with a row for each level have those of D1 first. Every weight is positive."""

    def __init__(self, effects: Sequence[Groups], weights: Array | None) -> None:
        sizes, m = [len(each.levels) for each in effects], len(effects[0].codes)
        self.order = sorted(range(len(sizes)), key=lambda e: -sizes[e])
        self.count, self.first, self.weights = sum(sizes), max(sizes), weights
        index = np.int32 if m * len(sizes) < 2**31 else np.int64
        self._places, self.spans, start = np.empty((m, len(sizes)), index), {}, 0
        for column, e in enumerate(self.order):
            np.add(effects[e].codes, start, out=self._places[:, column], casting="unsafe")
            self.spans[e], start = slice(start, start + sizes[e]), start + sizes[e]
        starts = np.arange(0, self._places.size + 1, len(sizes), dtype=index)
        cells = self._places.ravel(), starts
        self._plain = sp.csr_array((np.ones(self._places.size), *cells), (m, self.count))
        self._weighted = self._plain
        if weights is not None:
            self._weighted = sp.csr_array((np.repeat(weights, len(sizes)), *cells), (m, self.count))
        self.totals = self.sums(np.ones(m))  # the weight of each level

    @property
    def ways(self) -> int:
        return len(self.order)

    @property
    def alone(self) -> Array:
        """Which levels have one row."""
        if self.weights is None:
            return np.asarray(self.totals == 1)
        return np.asarray(np.bincount(self._places.ravel()) == 1)

    def times(self, effects: Array) -> Array:
        return np.asarray(self._plain @ effects)

    def sums(self, V: Array) -> Array:
        """``D' W V``."""
        return np.asarray(self._weighted.T @ V)

    def _crossed(self, i: int, j: int) -> Any:
        """Of the effects in these places of `order`, among all the levels."""
        weights = self._plain.data[: len(self._places)] if self.weights is None else self.weights
        cells = self._places[:, i], self._places[:, j]
        return sp.csr_array((weights, cells), (self.count, self.count))

    @cached_property
    def _with_first(self) -> Any:
        tables = (self._crossed(0, j) for j in range(2, self.ways))
        return (
            sum(tables, self._crossed(0, 1)) if self.ways > 1 else sp.csr_array((self.count,) * 2)
        )

    @cached_property
    def C(self) -> Any:
        table = self._with_first
        parts = table.data, table.indices - self.first, table.indptr[: self.first + 1]
        return sp.csr_array(parts, (self.first, self.count - self.first))

    @cached_property
    def _among_others(self) -> Any:
        """``D2' W D2``."""
        table = sp.diags_array(self.totals[self.first :], format="csr")
        for i, j in combinations(range(1, self.ways), 2):
            part = self._crossed(i, j)[self.first :, self.first :]
            table = table + part + part.T
        return table

    @cached_property
    def _shares(self) -> Any:
        """``(D1' W D1)^-1 C``."""
        C = self.C
        data = C.data / np.repeat(self.totals[: self.first], np.diff(C.indptr))
        return sp.csr_array((data, C.indices, C.indptr), C.shape)

    @cached_property
    def _S(self) -> Any:
        return sp.csr_array(self._among_others - self.C.T @ self._shares)

    @cached_property
    def _few_movers(self) -> bool:
        """Whether most levels of D1 meet only one or two others. Then S is smaller than C."""
        met = np.diff(self.C.indptr).astype(float)
        return bool(np.sum(met**2) <= 2 * self.C.nnz)

    @cached_property
    def _parts(self) -> list[tuple[Any, Any]]:
        """``C'`` and `_shares`, for each thread's levels of D1."""
        shares = split(self.first, threads_for(4 * self.C.nnz))
        return [(self.C[top:end].T, self._shares[top:end]) for top, end in shares]

    def schur(self, B: Array) -> Array:
        """S B."""
        if self._few_movers:
            return np.asarray(self._S @ B)
        taken = run_each(lambda part: part[0] @ (part[1] @ B), self._parts)
        return np.asarray(self._among_others @ B - sum(taken))

    @cached_property
    def scale(self) -> Array:
        """As a column: the roots of S's diagonal, kept clear of its rounding."""
        own = self.totals[self.first :]
        taken = np.bincount(self.C.indices, self.C.data * self._shares.data, len(own))
        return np.asarray(np.sqrt(np.maximum(own - taken, 1e-3 * own))[:, None])

    def reduced(self, sums: Array) -> Array:
        """From `sums` of V to ``D2' W`` times what D1 leaves of V."""
        return np.asarray(sums[self.first :] - self._shares.T @ sums[: self.first])

    def completed(self, B: Array, sums: Array | None = None) -> Array:
        """Those of D2, after the effects of D1 that then best fit a V with these sums, or zero."""
        own = 0 if sums is None else sums[: self.first] / self.totals[: self.first, None]
        return np.vstack([own - self._shares @ B, B])

    @cached_property
    def components(self) -> Array:
        """For each level, a number that it shares with all that rows connect it to."""
        if self.ways == 1:
            return np.zeros(self.count, np.int32)
        return np.asarray(sp.csgraph.connected_components(self._with_first, directed=False)[1])

    @property
    def leverage_seconds(self) -> float:
        others = self.count - self.first
        if others > _MOST_FOR_LEVERAGE:
            return math.inf
        return costs.EIGENVECTORS * others**3 + costs.BLOCK_COPY * self._places.size * others

    def inverse_root(self) -> Array:
        """K, with ``K K'`` a generalised inverse of S."""
        if self.ways == 1:
            return np.zeros((0, 0))
        squares, V = descending_eigh(self._S.toarray() / self.scale / self.scale.T)
        kept = squares > 1e-10
        return np.asarray(V[:, kept] / np.sqrt(squares[kept]) / self.scale)

    def leverage(self) -> Array:
        """The diagonal of the projector on the dummies."""
        if self.leverage_seconds == math.inf:
            raise InputError(
                f"Leverage, HC2 and HC3 allow {_MOST_FOR_LEVERAGE:,} levels beside the largest "
                f"effect, and there are {self.count - self.first:,}. Use HC1 or clusters."
            )
        total = 1 / self.totals[self._places[:, 0]]
        if self.ways > 1:
            K = self.inverse_root()
            for part in batched(K.shape[1], max(1, _CELLS_AT_ONCE // len(total))):
                total += squared_lengths(self.times(self.completed(K[:, part])), axis=1)
        return scaled(total, self.weights)


class Within:
    """Columns V that are always ``given - means - D effects``, whatever a solver subtracts."""

    def __init__(self, dummies: Dummies, X: Array, y: Array) -> None:
        self.dummies, self.X, self.y = dummies, X, y
        weights = (
            np.full(len(y), 1 / len(y)) if dummies.weights is None else dummies.weights / len(y)
        )
        self.roots = None if dummies.weights is None else np.sqrt(dummies.weights)
        self.means, self.V = (
            np.append(weights @ X, y[0] + weights @ (y - y[0])),
            np.empty((len(y), X.shape[1] + 1)),
        )
        for rows in batched(len(y), max(64, (1 << 15) // self.V.shape[1])):
            np.subtract(X[rows].T, self.means[:-1, None], out=self.V[rows, :-1].T)
            np.subtract(y[rows], self.means[-1], out=self.V[rows, -1])
        self.effects = np.zeros((dummies.count, self.V.shape[1]))
        self.centred = lengths(
            scaled(self.V, self.roots)
        )  # of the given columns, about their means
        self.uncentred = np.hypot(self.centred, self.means * math.sqrt(len(y)))

    def subtract(self, effects: Array) -> None:
        self.V -= self.dummies.times(effects)
        self.effects += effects
