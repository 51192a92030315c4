"""A start for the local search that no greedy step leads to: sparse Bayesian learning.

Each column's coefficient gets a Gaussian prior, and the prior variances are fitted to y by their
marginal likelihood. Most of them go to zero. All columns compete at once, so this finds supports
in which no column looks good alone, such as when k is a fifth of the rows.

The method is that of Tipping (2001), with the update of MacKay (1992).
"""

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._kernels import clock
from dyads._subset.neighbours import lowest

_ROUNDS = 40
_FADED = 1e-4  # a variance below this share of the k-th largest is dropped


def relevant(Z: Array, y: Array, k: int, noise: float, deadline: float) -> Array:
    """At most 3k/2 columns of Z, for a y whose errors have about the variance `noise`."""
    alive, variances = np.arange(Z.shape[1]), np.full(Z.shape[1], y @ y / Z.shape[1])
    for done in range(_ROUNDS):
        if len(alive) <= k or clock.now() > deadline:
            break
        # With C the covariance of y, MacKay's update is variance (z'C⁻¹y)² / z'C⁻¹z.
        scaled = Z[:, alive] * np.sqrt(variances)
        C = scaled @ scaled.T + max(noise, 0.7**done * (y @ y) / len(y)) * np.eye(len(y))
        whiten = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(C), lower=True)[0]
        white = whiten @ scaled
        variances *= ((whiten @ y) @ white) ** 2 / (np.sum(white**2, axis=0) + 1e-300)
        kept = variances > _FADED * np.partition(variances, -k)[-k]
        alive, variances = alive[kept], variances[kept]
    return alive[lowest(-variances, k + k // 2)]
