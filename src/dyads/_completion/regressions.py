"""Half a step of alternating least squares: each row's fit, with the columns' factors held."""

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import outer, unpack
from dyads._completion.observed import Observed


def nearest_fit(data: Observed, axis: int, Z: Array, mean: Array, covariance: Array) -> Array:
    """For each row, the x that fits its cells best as ``x . z``; of several, the most typical."""
    # On an orthonormal basis of Z, only a row's own gaps decide which directions it cannot see.
    r, (basis, R) = len(mean), np.linalg.qr(Z)
    values, Q = np.linalg.eigh(unpack(data.sums(axis, outer(basis)), r))
    seen = (values > 1e-14 * values[:, -1:]) & (np.arange(r)[::-1] < data.counts[axis][:, None])
    inverse = (Q * (seen / np.where(seen, values, 1))[:, None]) @ Q.mT
    x = np.zeros((len(Q), r))
    for _ in range(3):  # refinement wins back what the normal equations lose
        residual = data.values - data.dots(*((basis, x) if axis else (x, basis)))
        x += np.vecdot(inverse, data.sums(axis, basis, residual)[:, None, :r])
    deficient = ~seen.all(axis=1)
    unseen = Q[deficient] * ~seen[deficient, None]
    whiten = np.linalg.pinv(R @ np.linalg.cholesky(covariance))
    away = (x[deficient] - R @ mean) @ whiten.T
    x[deficient] -= (unseen @ np.linalg.pinv(whiten @ unseen) @ away[..., None])[..., 0]
    return x @ np.linalg.pinv(R).T


def population(F: Array, groups: Array) -> tuple[Array, Array]:
    """The mean and covariance of the factors of the rows that have enough cells.

    A little of the mean square is mixed in, so that no direction is ruled out.
    """
    known = F[groups >= 0] if (groups >= 0).any() else F
    mean = known.mean(axis=0)
    least = np.diag(1e-4 * np.mean(F**2, axis=0) + 1e-300)
    return mean, (known - mean).T @ (known - mean) / len(known) + least
