"""The probabilistic model, and its variational posterior.

Cell (i, j) is ``x_i . z_j`` plus Gaussian noise of precision ``alpha_i beta_j``, where

    x_i = (factors u_i, offset a_i, 1)        z_j = (factors v_j, c, offset b_j)

and c is 1, or 0 to leave the row offsets out. The rows share a Gaussian prior with a learned
mean and covariance, and their precisions a gamma prior with a learned mean. So do the columns.
The posterior is approximated by a Gaussian for each row and each column (Lim and Teh, 2007; Ilin
and Raiko, 2010). "The bound" is the evidence lower bound (ELBO) that this maximises. It does not
change when the factors are mixed or shifted, so no iterations are spent on finding a basis.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import by_chunks, outer, pack, unpack, widened
from dyads._completion.observed import Observed, Pair

NOISE_CELLS = 20.0  # a row's noise is estimated as if it had this many more typical cells
LEAST_NOISE = 1e-4  # of the data's spread: below it, sums of squares cancel to rounding


def noise_precisions(errors: Array, counts: Array, typical: float) -> Array:
    return (NOISE_CELLS + counts) / (NOISE_CELLS / typical + errors)


@dataclass(frozen=True)
class Side:
    """The rows, or the columns: their posteriors and their prior."""

    axis: int
    means: Array  # a row of rank + 2 numbers for each
    moments: Array  # E[x x'], packed and widened
    precisions: Array  # alpha or beta
    prior_mean: Array
    prior_covariance: Array  # zero in the known coordinate's row and column
    weights: Array  # how many times each row counts
    counts: Array  # each row's cells, counted by the other side's weights
    own_noise: bool = True  # False holds the precisions as they are
    zero_mean: bool = False  # True holds the prior mean at zero
    slack: float = 0.0  # added to the offsets' variance, which would otherwise creep towards zero

    @property
    def rank(self) -> int:
        return len(self.prior_mean) - 2

    @property
    def offset(self) -> int:
        """The coordinate of this side's offsets."""
        return self.rank + self.axis

    @property
    def known(self) -> tuple[int, float]:
        """The coordinate that multiplies the other side's offsets, and its value."""
        place = self.rank + 1 - self.axis
        return place, float(self.prior_mean[place])

    @property
    def free(self) -> Array:
        return np.append(np.arange(self.rank), self.offset)

    @cached_property
    def prior(self) -> Pair:
        """The prior's precision, and that times its mean."""
        place, precision = self.known[0], np.linalg.inv(self.proper_covariance)
        precision[place, place] = 0
        return precision, precision @ self.prior_mean

    @property
    def proper_covariance(self) -> Array:
        """The prior's, with a variance of one for the known coordinate, so that it inverts."""
        place, covariance = self.known[0], self.prior_covariance.copy()
        covariance[place] = covariance[:, place] = 0
        covariance[place, place] = 1
        return covariance

    @cached_property
    def typical_precision(self) -> float:
        return float(self.weights @ self.precisions / self.weights.sum())

    def covariances(self, part: slice = slice(None)) -> Array:
        means = self.means[part]
        return unpack(self.moments[part], self.rank + 2) - means[:, :, None] * means[:, None, :]

    def best_prior(self) -> Pair:
        """The mean and covariance that suit these posteriors best."""
        shares, d = self.weights / self.weights.sum(), self.rank + 2
        mean, (place, value) = shares @ self.means, self.known
        covariance = unpack(shares @ self.moments, d)
        if self.zero_mean:
            mean[:] = 0
        mean[place] = value
        covariance -= np.outer(mean, mean)
        covariance[place] = covariance[:, place] = 0
        covariance[self.offset, self.offset] += self.slack
        return mean, covariance

    def best_precisions(self, errors: Array) -> Array:
        """Given each row's expected squared error, weighted by the other side's precisions."""
        if not self.own_noise:
            return self.precisions
        return noise_precisions(errors, self.counts, self.typical_precision)

    def without_posteriors(self) -> "Side":
        """All that a sweep needs of the side that it updates first."""
        return replace(self, means=self.means[:0], moments=self.moments[:0])

    def mapped(self, T: Array) -> "Side":
        """The side with ``T x`` in place of x."""
        means = self.means @ T.T
        moments = outer(means)

        def add(part: slice) -> None:
            spread = pack(T @ self.covariances(part) @ T.T)
            moments[part, : spread.shape[1]] += spread

        by_chunks(add, len(means), T.size)
        prior = {
            "prior_mean": T @ self.prior_mean,
            "prior_covariance": T @ self.prior_covariance @ T.T,
        }
        return replace(self, means=means, moments=moments, **prior)


Sides = tuple[Side, Side]
Sums = tuple[Array, ...]  # G, h and q of `SufficientStatistics.sums`


@dataclass(frozen=True)
class SufficientStatistics:
    """What the cells say about one side, given the other."""

    data: Observed

    @cached_property
    def _squares(self) -> Array:
        return self.data.values**2 + LEAST_NOISE**2

    def sums(self, other: Side, single: bool = False) -> Sums:
        """G, h and q, such that a row's weighted squared error is ``x'G x - 2 h'x + q``."""
        data, axis, scale = self.data, 1 - other.axis, other.precisions * other.weights
        return (
            data.sums(axis, other.moments, None, scale, single=single),
            data.sums(axis, other.means, data.values, scale),
            data.sums(axis, widened(scale[:, None]), self._squares)[:, 0],
        )
