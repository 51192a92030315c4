"""The Kalman filter and smoother, in information form.

The series have been collapsed before they get here: all that they say about the factors is a
k-vector for each date, and a k x k block for each date and each pair of dates that they tie
together. The filter's state at date t is then the next `lags` dates, and the far end of each gap
that is open at t.

Two dates are tied where their block of the precision H is not zero. Filtering is the block Cholesky
factorisation ``H = L L'`` (Chan and Jeliazkov, 2009), and smoothing finds the same blocks of
``H^-1`` by the recursion of Takahashi, Fagan and Chin (1973).

Slower series border H with multipliers, k to a block: see `aggregates`. A node is a date or such a
block. Their pivots are negative, so that ``H = L S L'`` for a diagonal S of signs, and a
quasi-definite matrix has that form in any order (Vanderbei, 1995).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve_triangular

from dyads._base.arrays import Array
from dyads._kernels.buffers import round_up


def envelope(reach: Array, lags: int, after: Array) -> tuple[Array, Array]:
    """Each node's place in the filter's order, and by place how many nodes it is tied to.

    The nodes are the dates, and then the blocks of multipliers, which come `after` these dates.
    Node u is tied to every node from date ``reach[u]`` on, which is what elimination leaves.
    """
    dates = np.arange(len(reach) - len(after))
    order = np.argsort(np.r_[dates, after], kind="stable")
    places = np.argsort(order)
    first = np.r_[np.maximum(np.minimum(reach[dates], dates - lags), 0), reach[len(dates) :]]
    return places, (places + 1 - places[first])[order]


@dataclass(frozen=True)
class Ties:
    """Where the block of each tied pair of nodes is stored.

    The dates (t, t + j) with j up to `lags` have slot ``t (lags + 1) + j``. Other pairs follow.
    """

    lags: int
    periods: int
    places: Array  # of the nodes
    signs: Array  # by place
    starts: Array
    later: Array  # the place of each pair's later node
    slots: Array
    size: int  # of the store

    @staticmethod
    def of(places: Array, counts: Array, periods: int, lags: int) -> "Ties":
        """From the `envelope`."""
        nodes, later = np.argsort(places), np.repeat(np.arange(len(places)), counts)
        earlier = later - np.arange(len(later)) + np.repeat(np.cumsum(counts) - counts, counts)
        order = np.argsort(earlier, kind="stable")
        earlier, later, band = earlier[order], later[order], periods * (lags + 1)
        t, u = nodes[earlier], nodes[later]
        far = (np.maximum(t, u) >= periods) | (u - t > lags)
        slots = np.where(far, band + np.cumsum(far) - 1, t * (lags + 1) + u - t)
        starts = np.searchsorted(earlier, np.arange(len(places) + 1))
        signs = np.where(nodes < periods, 1.0, -1.0)
        return Ties(lags, periods, places, signs, starts, later, slots, band + int(far.sum()))

    def slot(self, earlier: Array, later: Array) -> Array:
        """Of pairs of nodes."""
        count, places = len(self.places), self.places
        keys = np.repeat(np.arange(count), np.diff(self.starts)) * count + self.later
        return self.slots[np.searchsorted(keys, places[earlier] * count + places[later])]

    def band(self, blocks: Array) -> Array:
        """A view of the near pairs of dates, by date and distance."""
        return blocks[: self.periods * (self.lags + 1)].reshape(
            -1, self.lags + 1, *blocks.shape[1:]
        )


@dataclass(frozen=True)
class Smoothed:
    """The distribution of the factors at all dates, given all the data."""

    ties: Ties
    means: Array
    multipliers: Array
    covariances: Array  # by slot: of the earlier node with the later
    log_det: float  # of the precision H
    explained: float  # b' H^-1 b, for the information vector b
    inverse_roots: Array
    couplings: Array

    @cached_property
    def _root(self) -> sp.csr_array:
        """L. Its tail is the factor of the last nodes' own precision."""
        ties, size = self.ties, self.means.size + self.multipliers.size
        signs = np.repeat(ties.signs, np.diff(ties.starts))
        blocks = self.couplings[ties.slots] * signs[:, None, None]
        blocks[ties.starts[:-1]] = np.triu(np.linalg.inv(self.inverse_roots).mT)
        # Before 1.17, SciPy's triangular solve takes no wider indices.
        later, starts = ties.later.astype(np.intc), ties.starts.astype(np.intc)
        root = sp.bsr_array((blocks, later, starts), shape=(size, size)).T.tocsr()
        root.eliminate_zeros()
        return root

    def forms(self, C: Array, first: int) -> Array:
        """``c' H^-1 c`` for each column c of C, which is nodes x k x columns from date `first` on.

        Nodes that C leaves out at its end count as zero.
        """
        W, signs = self._halved(C, first)
        return np.einsum("r,rc,rc->c", signs, W, W)

    def solved(self, c: Array) -> Array:
        """``H^-1 c``, by node."""
        W, signs = self._halved(c[:, :, None], 0)
        x = spsolve_triangular(self._root.T.tocsr(), signs * W[:, 0], lower=False)
        return x.reshape(-1, c.shape[1])[self.ties.places]

    def _halved(self, C: Array, first: int) -> tuple[Array, Array]:
        places, k = self.ties.places, C.shape[1]
        start = places[first]
        tail = np.zeros((len(places) - start, *C.shape[1:]))
        tail[places[first : first + len(C)] - start] = C
        root = self._root[start * k :, start * k :]
        W = spsolve_triangular(root, tail.reshape(len(tail) * k, -1))
        return W, np.repeat(self.ties.signs[start:], k)


def smooth(ties: Ties, precision: Array, information: Array) -> Smoothed:
    """`log_det` is not finite if a pivot has the wrong sign."""
    from dyads._factors.state_space.kalman_kernel import (  # loads numba
        LANES,
        run_filter,
        run_smoother,
    )

    (nodes, k), index = information.shape, (ties.starts, ties.later, ties.slots, ties.signs)
    w = round_up(k, LANES)
    H, W, V = np.zeros((3, ties.size, w, w))
    H[:, :k, :k], x = precision, np.empty_like(information)
    x[ties.places] = information
    U, work = np.zeros((nodes, w, w)), np.zeros((np.diff(ties.starts).max(), w, w))
    log_det = 2 * run_filter(index, H, x, U, W, work)
    explained = float(np.vdot(ties.signs[:, None] * x, x))
    run_smoother(index, U, W, x, V, H, work)
    x, blocks = x.take(ties.places, 0), (V[:, :k, :k], U[:, :k, :k], W[:, :k, :k])
    return Smoothed(
        ties, x[: ties.periods], x[ties.periods :], blocks[0], log_det, explained, *blocks[1:]
    )
