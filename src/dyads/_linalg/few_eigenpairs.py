"""A few leading eigenpairs of a small Gram matrix, by Lanczos steps on a single vector.

Where the values fall away, that takes a fraction of the time of the tridiagonal form. One vector
can miss a value, and does miss the copies of a repeated one, so the caller must prove the answer.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from dyads._base.arrays import EPS, Array

_COLUMNS_A_STEP = 4  # so many steps cost less than half of the tridiagonal form
_LEAST_STEPS, _STEPS_A_VALUE = 24, 3
_LARGEST_SIDE = 1024
_GOAL = 16 * EPS  # for a residual, over the largest value
_GOLDEN = 0.6180339887498949


def few_steps_pay(n: int, k: int) -> bool:
    return _COLUMNS_A_STEP * (_LEAST_STEPS + _STEPS_A_VALUE * k) <= n <= _LARGEST_SIDE


def few_eigenpairs(G: Array, k: int) -> tuple[Array, Array] | None:
    """Descending, for a real G. None if the steps that are worthwhile do not find them."""
    n = len(G)
    most, look = n // _COLUMNS_A_STEP, 8 + 2 * k
    Q, alphas, betas = np.empty((most + 1, n)), np.empty(most), np.empty(most)
    F, negligible = np.asfortranarray(G.T), EPS * float(G.trace())
    w = F.dot(np.arange(1, n + 1) ** 2 * _GOLDEN % 1 - 0.5)
    length = math.sqrt(w.dot(w))
    for j in range(most):
        if not length > negligible:
            return None
        basis = Q[: j + 1]
        w = blas.dsymv(1.0, F, np.divide(w, length, out=Q[j]))
        w -= (along := basis.dot(w)).dot(basis)
        w -= basis.dot(w).dot(basis)
        alphas[j], betas[j] = along[j], (length := math.sqrt(w.dot(w)))
        if j < k or not (j >= look or j == most - 1 or length <= negligible):
            continue
        top = 2, 0, 0, j + 2 - k, j + 1  # the last k by their places
        _, values, Y, failed = lapack.dstemr(alphas[: j + 1], betas[: j + 1].copy(), *top)
        if failed or not values[0] > 0:
            return None
        excess = length * np.abs(Y[j, :k]).max() / (_GOAL * values[k - 1])
        if excess <= 1:
            return values[:k][::-1], Y[:, :k][:, ::-1].T.dot(basis).T
        look = j + 2 + int(math.log10(excess))
    return None
