"""The factors' own part of the likelihood: a vector autoregression from a stationary start."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.state_space.kalman import Smoothed
from dyads._factors.state_space.parameters import FLOOR, Parameters

_MOST_DOUBLINGS = 45


@dataclass(frozen=True)
class FactorScore:
    by_transition: Array
    by_shocks: Array
    lagged: Array  # the expected Gram matrix of the regressors
    leverage: Array  # the mean covariance of the shocks u, given the data


class Autoregression:
    """The prior of the factors at all dates. Raises LinAlgError unless it is stationary.

    A window is ``lags + 1`` dates in a row, and its shock is ``u = whitener @ window``. The first
    `lags` dates have the stationary covariance ``S = F S F' + Q``, for the companion matrix F.
    """

    def __init__(self, model: Parameters, periods: int) -> None:
        k, self.lags = model.k, model.lags
        self.model, self.periods, self.windows = model, periods, periods - self.lags
        self.powers = _squarings(model.companion)
        self.root = np.linalg.inv(model.shocks)
        self.whitener = np.hstack([-self.root @ model.transition, self.root])
        S = np.zeros_like(self.powers[0])
        S[-k:, -k:] = model.shocks @ model.shocks.T
        for power in self.powers:
            S = S + power @ S @ power.T
        start = np.linalg.inv(np.linalg.cholesky(S))
        self.stationary, self.start = S, start.T @ start
        shocks = np.linalg.slogdet(model.shocks)[1]
        self.log_det = 2 * (self.windows * shocks - np.log(start.diagonal()).sum())
        self.relative = self.root @ S[-k:, -k:] @ self.root.T  # the factors' size, in shocks
        self.penalty = FLOOR * periods * np.trace(self.relative) / 2
        self.covers = np.zeros((periods, self.lags + 1))  # which places in a window a date takes
        for place in range(self.lags + 1):
            self.covers[place : place + self.windows, place] = 1

    def precision(self, band: Array) -> None:
        """Write the prior's precision, by date and distance."""
        k, p = self.model.k, self.lags
        window = _to_band(self.whitener.T @ self.whitener, k)
        np.matmul(self.covers, window.reshape(p + 1, -1), out=band.reshape(self.periods, -1))
        band[:p, :p] += _to_band(self.start, k)

    def score(self, smoothed: Smoothed) -> FactorScore:
        model, f, k, p = self.model, smoothed.means, self.model.k, self.lags
        band = smoothed.ties.band(smoothed.covariances)
        V = from_band((self.covers.T @ band.reshape(self.periods, -1)).reshape(-1, *band.shape[1:]))
        windows = np.hstack([f[place : place + self.windows] for place in range(p + 1)])
        shocks, covariance = windows @ self.whitener.T, self.whitener @ V
        leverage = covariance @ self.whitener.T
        by_transition = self.root.T @ (shocks.T @ windows + covariance)[:, :-k]
        excess = shocks.T @ shocks + leverage - self.windows * np.eye(k)
        by_shocks = self.root.T @ (excess + FLOOR * self.periods * self.relative)
        # The start and the penalty act through S. If their gradient is G, then Y = F' Y F + G is
        # the gradient with respect to Q, and 2 Y F S that with respect to F.
        first = from_band(band[:p, :p]) + np.outer(f[:p], f[:p])
        Y = (self.start @ first @ self.start - self.start) / 2
        Y[-k:, -k:] -= FLOOR * self.periods * self.root.T @ self.root / 2
        for power in self.powers:
            Y = Y + power.T @ Y @ power
        by_transition += 2 * Y[-k:] @ self.powers[0] @ self.stationary
        by_shocks += 2 * Y[-k:, -k:] @ model.shocks
        lagged = (windows.T @ windows + V)[:-k, :-k]
        return FactorScore(by_transition, by_shocks, lagged, leverage / self.windows)


def _squarings(F: Array) -> list[Array]:
    """F, F², F⁴ and so on until they vanish. Each doubles the terms summed of a Lyapunov series."""
    powers = [F]
    while not (size := np.vdot(F, F)) < 1e-9:
        if len(powers) > _MOST_DOUBLINGS or not size < 1e30:
            raise np.linalg.LinAlgError("The factors are not stationary.")
        powers.append(F := F @ F)
    return powers


def _to_band(M: Array, k: int) -> Array:
    """The k x k blocks (a, a + j) of M, at [a, j]."""
    size = len(M) // k
    blocks, band = M.reshape(size, k, size, k).swapaxes(1, 2), np.zeros((size, size, k, k))
    for a in range(size):
        band[a, : size - a] = blocks[a, a:]
    return band


def from_band(band: Array) -> Array:
    size, _, k, _ = band.shape
    blocks = np.empty(band.shape)
    for a in range(size):
        blocks[a, a:] = band[a, : size - a]
        blocks[a:, a] = band[a, : size - a].mT
    return blocks.swapaxes(1, 2).reshape(size * k, -1)
