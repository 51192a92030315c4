"""The Kalman filter and smoother, in information form.

The series have been collapsed before they get here: all that they say about the factors is a
k-vector for each date, and a k x k block for each date and each pair of dates that they tie
together. The filter's state at date t is then the next `lags` dates, and the far end of each gap
that is open at t.

Two dates are tied where their block of the precision H is not zero. Filtering is the block Cholesky
factorisation ``H = L L'`` (Chan and Jeliazkov, 2009), and smoothing finds the same blocks of
``H^-1`` by the recursion of Takahashi, Fagan and Chin (1973).
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._kernels.buffers import round_up


@dataclass(frozen=True)
class Ties:
    """Where the block of each tied pair of dates is stored.

    The pair (t, t + j) with j up to `lags` has slot ``t (lags + 1) + j``. Farther pairs follow.
    """

    lags: int
    starts: Array
    dates: Array
    slots: Array
    size: int  # of the store

    @staticmethod
    def of(reach: Array, lags: int) -> "Ties":
        """Date u is tied to every date from ``reach[u]`` on, which is what elimination leaves."""
        periods = len(reach)
        counts = Ties.counts(reach, lags)
        later = np.repeat(np.arange(periods), counts)
        distance = np.arange(len(later)) - np.repeat(np.cumsum(counts) - counts, counts)
        order = np.argsort(later - distance, kind="stable")
        later, distance = later[order], distance[order]
        earlier, far, band = later - distance, distance > lags, periods * (lags + 1)
        slots = np.where(far, band + np.cumsum(far) - 1, earlier * (lags + 1) + distance)
        starts = np.searchsorted(earlier, np.arange(periods + 1))
        return Ties(lags, starts, later, slots, band + int(far.sum()))

    @staticmethod
    def counts(reach: Array, lags: int) -> Array:
        """How many dates each is tied to, itself included."""
        dates = np.arange(len(reach))
        return dates + 1 - np.maximum(np.minimum(reach, dates - lags), 0)

    @property
    def periods(self) -> int:
        return len(self.starts) - 1

    @property
    def owners(self) -> Array:
        """The earlier date of each pair."""
        return np.repeat(np.arange(self.periods), np.diff(self.starts))

    def slot(self, earlier: Array, later: Array) -> Array:
        keys = self.owners * self.periods + self.dates
        return self.slots[np.searchsorted(keys, earlier * self.periods + later)]

    def band(self, blocks: Array) -> Array:
        """A view of the near pairs, by date and distance."""
        return blocks[: self.periods * (self.lags + 1)].reshape(
            -1, self.lags + 1, *blocks.shape[1:]
        )


@dataclass(frozen=True)
class Smoothed:
    """The distribution of the factors at all dates, given all the data."""

    ties: Ties
    means: Array
    covariances: Array  # by slot: of the earlier date's factors with the later's
    log_det: float  # of the precision H
    explained: float  # b' H^-1 b, for the information vector b
    inverse_roots: Array
    couplings: Array

    def root(self) -> sp.csr_array:
        """The lower triangular L with ``H = L L'``. Its tail does the same for the last dates."""
        ties, size = self.ties, self.means.size
        blocks = self.couplings[ties.slots]
        blocks[ties.starts[:-1]] = np.triu(np.linalg.inv(self.inverse_roots).mT)
        # Before 1.17, SciPy's triangular solve takes no wider indices.
        dates, starts = ties.dates.astype(np.intc), ties.starts.astype(np.intc)
        root = sp.bsr_array((blocks, dates, starts), shape=(size, size)).T.tocsr()
        root.eliminate_zeros()
        return root


def smooth(ties: Ties, precision: Array, information: Array) -> Smoothed:
    """`log_det` is not finite if the precision is not positive definite."""
    from dyads._factors.state_space.kalman_kernel import (  # loads numba
        LANES,
        run_filter,
        run_smoother,
    )

    (periods, k), index = information.shape, (ties.starts, ties.dates, ties.slots)
    w = round_up(k, LANES)
    H, W, V = np.zeros((3, ties.size, w, w))
    H[:, :k, :k], means = precision, information.copy()
    U, work = np.zeros((periods, w, w)), np.zeros((np.diff(ties.starts).max(), w, w))
    log_det = 2 * run_filter(index, H, means, U, W, work)
    explained = float(np.vdot(means, means))
    run_smoother(index, U, W, means, V, H, work)
    return Smoothed(ties, means, V[:, :k, :k], log_det, explained, U[:, :k, :k], W[:, :k, :k])
