"""The rank of highest evidence under probabilistic PCA, by Laplace's method (Minka, 2000)."""

import numpy as np
import scipy

from dyads._base.arrays import Array


def most_probable_rank(variances: Array, rows: int) -> int:
    """From all n eigenvalues of the covariance, which are positive. The answer is below n, or 1."""
    values, n = variances.astype(float) / variances[0], len(variances)
    if n < 3:
        return 1
    k = np.arange(1, n)
    noise = np.cumsum(values[::-1])[::-1][1:] / (n - k)
    logs, turns = np.cumsum(np.log(values[:-1])), n * k - k * (k + 1) / 2
    prior = np.cumsum(
        scipy.special.gammaln((n - k + 1) / 2) - (n - k + 1) / 2 * np.log(np.pi) - np.log(2)
    )

    def log_sums(differences: Array) -> Array:
        """Of each row, up to the diagonal. A tie counts as the least difference there can be."""
        return np.tril(np.log(np.maximum(differences, 1e-16))).sum(axis=1)

    # The Hessian has a factor (l_i - l_j)(1 / h_j - 1 / h_i) for each i < j with i kept, where h
    # holds the kept eigenvalues and then the noise.
    inverse = 1 / values[:-1]
    spacing = np.cumsum(log_sums(values[-2::-1, None] - values[:0:-1])[::-1])
    kept = np.cumsum(np.r_[0, log_sums(inverse[1:, None] - inverse[:-1])])
    against_noise = (n - k) * log_sums(1 / noise[:, None] - inverse)
    hessian = spacing + kept + against_noise + turns * np.log(rows)
    fit = -rows / 2 * (logs + (n - k) * np.log(noise))
    evidence = prior + fit + (turns + k) / 2 * np.log(2 * np.pi) - (hessian + k * np.log(rows)) / 2
    return int(k[np.argmax(evidence)])
