"""Where EM starts.

The likelihood often has several peaks: a factor can follow a broad, loose group of series or a
small, tight one. Principal components favour the first. Weighting each series by the precision
that more components would leave it with favours the second.

For weighted principal components, see Boivin and Ng (2006).
"""

from collections.abc import Iterator

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.state_space.parameters import Parameters
from dyads._linalg.factors import descending_eigh
from dyads._svd.api import svd

_LEAST_NOISE = 0.01


def starting_points(Z: Array, k: int, lags: int, ar1: bool, seed: int) -> Iterator[Parameters]:
    """Plain and weighted principal components, and then random mixtures of them without end."""
    seen, random = ~np.isnan(Z), np.random.default_rng(seed)
    X = np.where(seen, Z, 0)
    most = max(k, min(4 * k + 16, min(X.shape) * 2 // 3))
    U, s, Vt = svd(X, most, tol=1e-3)
    U, B = U * np.sqrt(len(X)), Vt.T * s / np.linalg.norm(X, axis=0)[:, None]
    unexplained = np.maximum(1 - np.cumsum(B * B, axis=1), _LEAST_NOISE)
    yield _from_factors(X, seen, U[:, :k], lags, ar1)
    for count in dict.fromkeys(min(count, most) for count in (most, 2 * k + 6, k + 2)):
        weighted = B / np.sqrt(unexplained[:, [count - 1]])
        yield _from_factors(
            X, seen, U @ descending_eigh(weighted.T @ weighted)[1][:, :k], lags, ar1
        )
    while True:
        mixture = np.linalg.qr(
            random.normal(size=(most, k)) * s[:, None] ** 2 + 1e-6 * np.eye(most, k)
        )[0]
        yield _from_factors(X, seen, U @ mixture, lags, ar1)


def _from_factors(X: Array, seen: Array, F: Array, lags: int, ar1: bool) -> Parameters:
    """Regressions on the factors F, and their Yule-Walker estimates, which are stationary."""
    periods, k = F.shape
    grams = (seen.T @ (F[:, :, None] * F[:, None]).reshape(periods, -1)).reshape(-1, k, k)
    loadings = np.linalg.solve(grams + np.eye(k), (X.T @ F)[:, :, None])[:, :, 0]
    E, r = (X - F @ loadings.T) * seen, np.zeros(0)
    variances = np.einsum("tn,tn->n", E, E) / seen.sum(axis=0) + _LEAST_NOISE
    if ar1:  # not zero, where a series with no two cells in a row has no gradient
        products = np.einsum("tn,tn->n", E[1:], E[:-1]) / variances
        r = np.clip((products + 0.5) / ((seen[1:] & seen[:-1]).sum(axis=0) + 1), -0.9, 0.9)
        variances *= 1 - r * r
    windows = np.hstack([np.pad(F, ((lags - j, j), (0, 0))) for j in range(lags + 1)])
    S = windows.T @ windows / periods + 1e-4 * np.eye((lags + 1) * k)
    transition = np.linalg.solve(S[:-k, :-k], S[:-k, -k:]).T
    shocks = np.linalg.cholesky(S[-k:, -k:] - transition @ S[:-k, -k:])
    return Parameters(loadings, np.sqrt(variances), np.arctanh(r), transition, shocks)
