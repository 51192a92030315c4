"""How uncertain the factors of a fit are, and how far new observations fall from it.

Both methods treat a row as if the columns were known, which makes them too sure where cells are
scarce. Here a cell tells its row only what is left after its column's own uncertainty, and the
other way round: Gaussian belief propagation (Weiss and Freeman, 2001) on the model linearised at
the answer. That also gives each cell's leave-one-out error, without refitting.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from dyads._base.arrays import Array
from dyads._completion.blocks import doubled, outer, solve_rows
from dyads._completion.observed import Observed, Pair

_MOST_ROUNDS = 8
_MOST_SCORES = 200_000
_NORMAL_CELLS = 20  # the errors' quantiles are pulled to the normal's as if by this many cells


class SidePrior(NamedTuple):
    """What is known about the rows, or the columns, without their cells."""

    means: Array
    precision: Array  # of their prior
    fixed: int = -1  # a coordinate that has no uncertainty


def propagated(
    data: Observed, sides: tuple[SidePrior, SidePrior], noise: Array | float
) -> tuple[Pair, Array]:
    """Both sides' packed covariances, and each cell's leave-one-out variance over its `noise`."""
    d, squares = sides[0].means.shape[1], [outer(side.means) for side in sides]
    variances, before = np.zeros((2, len(data))), 0.0
    covariances = [np.empty(0), np.empty(0)]

    def update(axis: int) -> Array:
        side, count, weights = (
            sides[axis],
            data.shape[axis],
            variances[axis],
        )  # in place, for memory
        np.add(variances[1 - axis], 1, out=weights)
        weights *= noise
        np.reciprocal(weights, out=weights)
        sums = data.sums(axis, squares[1 - axis], weights), np.zeros((count, d))
        prior = side.precision, np.zeros(d)
        S = solve_rows(sums, np.ones(count), prior, data.compiled, (side.fixed, 0.0)).moments
        twice = doubled(S.copy(), d)
        own = data.dots(squares[0], twice) if axis else data.dots(twice, squares[1])
        weights *= np.maximum(own, 0, out=own)  # the cell's leverage, which leaving it out undoes
        own /= np.maximum(np.subtract(1, weights, out=weights), 1e-6, out=weights)
        np.divide(own, noise, out=variances[axis])
        return S

    for _ in range(_MOST_ROUNDS):
        for axis in 0, 1:
            covariances[axis] = update(axis)
        leverage = (
            1 - float(np.mean(1 / (1 + variances[:, sample(data)].sum(axis=0)))) if len(data) else 0
        )
        # The next round would add about this round's rise, times the leverage.
        if (leverage - before) * min(2 * leverage, 1) < 0.05 * (1 - leverage):
            break
        before = leverage
    return (covariances[0], covariances[1]), variances.sum(axis=0)


def sample(data: Observed) -> slice:
    """Enough of the cells to measure the errors on, evenly spaced."""
    return slice(None, None, len(data) // _MOST_SCORES + 1)


@dataclass(frozen=True)
class ErrorQuantiles:
    """The size of a new observation's error, in the standard deviations that the model gives it."""

    normal: Array  # quantiles of |t| for a standard normal t
    measured: Array  # the same quantiles of the errors

    @staticmethod
    def of(scores: Array) -> "ErrorQuantiles":
        """From the errors of cells left out. With none, they are taken to be normal."""
        scores, count = np.abs(scores), len(scores)
        # The far tail rests on too few cells to be measured.
        levels = 1 - np.geomspace(0.98, min(8 / (count + 1), 0.3), 60)
        normal = scipy.special.ndtri((1 + levels) / 2)
        squares = np.quantile(scores, levels, method="weibull") ** 2 if count else 0
        pooled = (count * squares + _NORMAL_CELLS * normal**2) / (count + _NORMAL_CELLS)
        return ErrorQuantiles(np.append(0, normal), np.append(0, np.sqrt(pooled)))

    def reach(self, level: float) -> float:
        """The size that an error stays under with this chance."""
        t = -scipy.special.ndtri((1 - level) / 2)
        return float(np.interp(t, self.normal, self.measured) * max(t / self.normal[-1], 1))
