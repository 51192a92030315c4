"""The numbers that define a dynamic factor model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dyads._base.arrays import Array

# The likelihood has no maximum where a variance can fall to zero. The fit therefore maximises it
# less a penalty that acts as if each shock had this share of its series' or factor's variance more.
FLOOR = 1e-7
_BELOW_ONE = 1 - 2.0**-24  # in float32


@dataclass(frozen=True)
class Structure:
    """What is fixed before the fit."""

    # Of each slower series, on its latent dates from the latest back.
    weights: Mapping[int, Array] = field(default_factory=dict)
    # N x k: the loadings that blocks leave free. Such factors are independent of each other.
    members: Array | None = None


def aggregated(x: Array, weights: Array) -> Array:
    """``sum weights[j] x[t - j]`` down the first axis, with zeros before its start."""
    total = weights[0] * x
    for j, weight in enumerate(weights[1:].tolist(), 1):
        total[j:] += weight * x[:-j]
    return total


@dataclass(frozen=True)
class Parameters:
    """``x[t] = loadings f[t] + e[t]``, with independent standard normal shocks u and v in

    ``f[t] = transition (f[t - lags], ..., f[t - 1]) + shocks u[t]`` and
    ``e[t] = persistence e[t - 1] + noise v[t]``.
    """

    loadings: Array  # N x k
    noise: Array
    fisher_z: Array  # artanh of the persistence; empty for white noise
    transition: Array  # k x (lags k), the oldest lag first
    shocks: Array  # k x k

    @property
    def k(self) -> int:
        return len(self.shocks)

    @property
    def lags(self) -> int:
        return self.transition.shape[1] // self.k

    @property
    def persistence(self) -> Array:
        if not self.fisher_z.size:
            return np.zeros(len(self.noise))
        return np.tanh(np.clip(self.fisher_z, -10, 10))

    @property
    def companion(self) -> Array:
        """The matrix that moves the last `lags` dates' factors on by one date."""
        F = np.eye(self.transition.shape[1], k=self.k)
        F[-self.k :] = self.transition
        return F

    def flat(self) -> Array:
        return np.concatenate([part.ravel() for part in vars(self).values()])

    def like(self, vector: Array) -> "Parameters":
        """The inverse of `flat`."""
        parts, first = [], 0
        for part in vars(self).values():
            parts.append(vector[first : first + part.size].reshape(part.shape))
            first += part.size
        return Parameters(*parts)

    def rounded(self, units: Array, nudge: float) -> "Parameters":
        """The model that the result's float32 fields describe, for series in these `units`.

        Rounding can break stationarity or a covariance. `nudge` moves both that much inwards.
        """

        def single(values: Array) -> Array:
            return values.astype(np.float32).astype(float)

        covariance = self.shocks @ self.shocks.T * (1 + nudge * np.eye(self.k))
        persistence = single(np.clip(np.tanh(self.fisher_z), -_BELOW_ONE, _BELOW_ONE))
        return Parameters(
            single(self.loadings * units[:, None]) / units[:, None],
            np.sqrt(single((self.noise * units) ** 2)) / units,
            np.arctanh(persistence),
            single(self.transition * (1 - nudge)),
            np.linalg.cholesky(single(covariance)),
        )

    def turned(self, M: Array) -> "Parameters":
        """The same model of the series, for the factors ``M f``."""
        inverse = np.linalg.inv(M)
        transition = M @ self.transition @ np.kron(np.eye(self.lags), inverse)
        return Parameters(
            self.loadings @ inverse, self.noise, self.fisher_z, transition, M @ self.shocks
        )
