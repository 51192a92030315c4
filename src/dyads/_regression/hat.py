"""The hat matrix of a fit, and what its diagonal says of each row."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._kernels.threads import batched
from dyads._lstsq.problem import UnitColumns
from dyads._matrices.protocol import constant_column, is_placed
from dyads._matrices.rows import squared_lengths
from dyads._regression.dummies import Dummies

_VECTORS_AT_ONCE = 32
_UNASKED_SECONDS = 1  # that leverage may take, for tables, plots and saved models
_CHANGED = "The data was changed in place after the fit. Fit it again."


class Hat(NamedTuple):
    """``U U'`` for ``U = [constant, Z K]``, plus the projector on any absorbed dummies."""

    problem: UnitColumns
    K: Array
    condition: float  # of the unit columns
    dummies: Dummies | None

    @property
    def trace(self) -> float:
        """Without the dummies: the rank, less what a ridge takes, and 1 for an intercept."""
        taken = float(np.sum((self.problem.penalty * self.K) ** 2)) if self.problem.ridge else 0
        return self.K.shape[1] - taken + (self.problem.columns is not None)

    @property
    def seconds(self) -> float:
        """Roughly, for the diagonal."""
        traits = self.problem.Z.traits
        own = traits.sweep_seconds * self.K.shape[1] / traits.width
        return own + (0 if self.dummies is None else self.dummies.leverage_seconds)

    def bread(self) -> Array:
        """From the coordinates of U to the fit at the means (row 0) and Y (the other rows)."""
        bread = np.zeros((self.K.shape[0] + 1, self.K.shape[1] + 1))
        bread[0, 0], bread[1:, 1:] = self._height, self.K
        return bread

    def from_zero(self, L: Array) -> Array:
        """With the intercept in row 0, in place of the fit at the means."""
        L = L.copy()
        L[0] -= (self.problem.mean / self.problem.lengths).dot(L[1:])
        return L

    @property
    def _height(self) -> float:
        return (self.problem.columns is not None) / math.sqrt(self.problem.rows)

    def constant(self) -> Array:
        """Of unit length, or zero without an intercept."""
        return root_weights(self.problem) * self._height

    def whitened(self) -> Iterator[Array]:
        """Z K, in blocks of columns."""
        for part in batched(self.K.shape[1], _VECTORS_AT_ONCE):
            yield self.problem.Z.product(self.K[:, part])

    def diagonal(self) -> Array:
        total = self.constant() ** 2
        for block in self.whitened():
            total += squared_lengths(block, axis=1)
        if not math.isclose(total.sum(), self.trace, rel_tol=1e-6 + 1e-13 * self.condition):
            raise InputError(_CHANGED)
        return total if self.dummies is None else total + self.dummies.leverage()


def root_weights(problem: UnitColumns) -> Array:
    return constant_column(problem.stored) if problem.weights is None else np.sqrt(problem.weights)


def leverage_and_distance(
    hat: Hat, residuals: Array, coef: Array, excess: float, sigma: float, used: float, dtype: Any
) -> Array:
    """Side by side. The distance is Cook's (1977), from weighted residuals.

    `coef` and the certified `excess` are in the residuals' units. They show rows that were moved.
    """
    problem = hat.problem
    gradient = problem.Z.adjoint_product(residuals[:, None])[:, 0]
    gradient -= problem.ridge * coef / problem.lengths
    rounding = (1e-6 + 1e-13 * hat.condition) * np.linalg.norm(residuals)
    if np.linalg.norm(gradient @ hat.K) > 2 * excess + rounding:
        raise InputError(_CHANGED)
    h = np.minimum(hat.diagonal(), 1)
    with np.errstate(all="ignore"):
        distance = (residuals / sigma) ** 2 * h / (used * (1 - h) ** 2)
    return np.column_stack([h, np.where(h < 1 - 1e-9, distance, np.nan)]).astype(dtype)


@dataclass
class Influence:
    """Leverage and Cook's distance. They cost as much as the fit, so they wait until read."""

    values: Array | None = None
    replay: tuple[Hat, Callable[[], Array]] | None = None

    def read(self) -> Array:
        if self.values is None:
            if self.replay is None or is_placed(self.replay[0].problem.stored):
                raise InputError(
                    "Leverage needs the rows of the fit in memory, and few enough columns to "
                    "factor. A saved model has it only if it was quick, or was read before saving."
                )
            self.values, self.replay = self.replay[1](), None
        return self.values

    def at_hand(self) -> Array | None:
        """The values, unless they would take long or cannot be had."""
        if self.replay is not None and self.replay[0].seconds <= _UNASKED_SECONDS:
            try:
                return self.read()
            except InputError:
                return None
        return self.values

    def __reduce__(self) -> tuple[Any, ...]:
        return Influence, (self.at_hand(),)
