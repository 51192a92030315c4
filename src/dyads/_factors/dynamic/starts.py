"""Where EM starts.

The likelihood often has several peaks: a factor can follow a broad, loose group of series or a
small, tight one. Principal components favour the first. Weighting each series by the precision
that more components would leave it with favours the second.

For weighted principal components, see Boivin and Ng (2006).
"""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.state_space.parameters import Parameters, Structure, aggregated
from dyads._linalg.factors import descending_eigh
from dyads._svd.api import svd

_LEAST_NOISE = 0.01


def starting_points(
    Z: Array, k: int, lags: int, ar1: bool, seed: int, structure: Structure
) -> Iterator[Parameters]:
    """Plain and weighted principal components, and then random mixtures of them without end."""
    seen, random, members = ~np.isnan(Z), np.random.default_rng(seed), structure.members
    X = np.where(seen, Z, 0)
    most = max(k, min(4 * k + 16, min(X.shape) * 2 // 3))
    U, s, Vt = svd(X, most, tol=1e-3)
    U, B = U * np.sqrt(len(X)), Vt.T * s / np.linalg.norm(X, axis=0)[:, None]
    unexplained = np.maximum(1 - np.cumsum(B * B, axis=1), _LEAST_NOISE)
    sizes = dict.fromkeys(min(size, most) for size in (most, 2 * k + 6, k + 2))
    weighted = [B / np.sqrt(unexplained[:, [size - 1]]) for size in sizes]
    mixtures: Iterator[Array]
    if members is None:
        draws = (random.normal(size=(most, k)) * s[:, None] ** 2 for _ in count())
        mixtures = chain(
            [np.eye(most, k)],
            (descending_eigh(W.T @ W)[1][:, :k] for W in weighted),
            (np.linalg.qr(draw + 1e-6 * np.eye(most, k))[0] for draw in draws),
        )
    else:
        draws = (B * random.exponential(size=(len(B), 1)) for _ in count())
        mixtures = (_by_block(W, members) for W in chain([B], weighted, draws))
    return (_from_factors(X, seen, U @ mixture, lags, ar1, structure) for mixture in mixtures)


def _by_block(B: Array, members: Array) -> Array:
    """For each block, the first component of what the larger blocks leave of its series."""
    B, mixture = B.copy(), np.zeros((B.shape[1], members.shape[1]))
    for block in np.argsort(-members.sum(axis=0), kind="stable"):
        own = B[members[:, block]]
        mixture[:, block] = first = descending_eigh(own.T @ own)[1][:, 0]
        B[members[:, block]] -= np.outer(own @ first, first)
    return mixture


def _from_factors(
    X: Array, seen: Array, F: Array, lags: int, ar1: bool, structure: Structure
) -> Parameters:
    """Regressions on the factors F, and their Yule-Walker estimates, which are stationary."""
    (periods, k), members = F.shape, structure.members
    grams = (seen.T @ (F[:, :, None] * F[:, None]).reshape(periods, -1)).reshape(-1, k, k)
    moments, sums = X.T @ F, {j: aggregated(F, w) for j, w in structure.weights.items()}
    for j, G in sums.items():
        grams[j], moments[j] = G.T @ (G * seen[:, [j]]), X[:, j] @ G
    if members is not None:
        grams, moments = grams * (members[:, :, None] & members[:, None]), moments * members
    loadings = np.linalg.solve(grams + np.eye(k), moments[:, :, None])[:, :, 0]
    E, r = (X - F @ loadings.T) * seen, np.zeros(0)
    for j, G in sums.items():
        E[:, j] = (X[:, j] - G @ loadings[j]) * seen[:, j] / np.linalg.norm(structure.weights[j])
    variances = np.einsum("tn,tn->n", E, E) / seen.sum(axis=0) + _LEAST_NOISE
    if ar1:  # not zero, where a series with no two cells in a row has no gradient
        products = np.einsum("tn,tn->n", E[1:], E[:-1]) / variances
        r = np.clip((products + 0.5) / ((seen[1:] & seen[:-1]).sum(axis=0) + 1), -0.9, 0.9)
        variances *= 1 - r * r
    windows = np.hstack([np.pad(F, ((lags - j, j), (0, 0))) for j in range(lags + 1)])
    S = windows.T @ windows / periods + 1e-4 * np.eye((lags + 1) * k)
    if members is not None:
        S *= np.tile(np.eye(k), (lags + 1, lags + 1))
    transition = np.linalg.solve(S[:-k, :-k], S[:-k, -k:]).T
    shocks = np.linalg.cholesky(S[-k:, -k:] - transition @ S[:-k, -k:])
    return Parameters(loadings, np.sqrt(variances), np.arctanh(r), transition, shocks)
