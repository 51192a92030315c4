"""Parallel analysis (Horn, 1965): the eigenvalues of the correlations, against those of noise.

Horn simulated the noise. Here its eigenvalues are quantiles of the law of Marchenko and Pastur,
with a margin on the scale on which the largest varies (Johnstone, 2001). No seed enters.
"""

import math

import numpy as np

from dyads._base.arrays import Array
from dyads._rank.rules import marchenko_pastur

_MARGIN = 3.2  # from the mean of the largest eigenvalue to its 99th percentile
_CLEAR_DROP = 1.15
_DOMINANT = 1.5  # times the noise, for a first factor that no other rule has found
_MINOR = 1.2  # a lower eigenvalue holds little more than one column does


def noise_shares(rows: float, columns: float, count: int) -> Array:
    """What the first eigenvalues of standardised noise rarely exceed, as shares of the total."""
    (short, long), places = sorted([rows, columns]), np.arange(1, count + 1)
    a, b = math.sqrt(short), math.sqrt(long)
    spread = (a + b) * (1 / a + 1 / b) ** (1 / 3) / long
    expected = marchenko_pastur(short / long, 1 - (places - 0.5) / short)
    return (expected + _MARGIN * spread / places ** (2 / 3)) / short


def above_noise(shares: Array, rows: float, columns: float) -> int:
    """How many of these leading shares exceed those of noise, before one does not."""
    return int(np.cumprod(shares > noise_shares(rows, columns, len(shares))).sum())


def raised(G: Array, loadings: Array, squares: Array, rows: float, limit: int) -> int:
    """More factors than these, if the eigenvalues above the noise go on to a clear drop.

    G is the Gram matrix, and `squares` its diagonal. Noise that is persistent or has long tails
    also passes Horn's test, but falls smoothly, and from no great height.
    """
    n, k = int(np.count_nonzero(squares)), loadings.shape[1]
    if k >= (limit := min(limit, n - 1)):
        return k
    scales = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    R, L = G * scales * scales[:, None], loadings * scales[:, None]
    ceilings = np.maximum(n * noise_shares(rows, n, limit), _MINOR)
    try:  # without k dyads, the largest eigenvalue is at least that of R in place k + 1
        np.linalg.cholesky(ceilings[k] * np.eye(len(R)) - R + L @ L.T)
    except np.linalg.LinAlgError:
        values = np.linalg.eigvalsh(R)[::-1]
    else:
        return k
    if not k and values[0] < _DOMINANT * ceilings[0]:
        return k
    count = int(np.cumprod(values[:limit] > ceilings).sum())
    drops = values[:count] >= _CLEAR_DROP * values[1 : count + 1]
    return max(k, int(np.flatnonzero(drops).max(initial=-1)) + 1)
