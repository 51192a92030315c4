"""Rotations that make each variable load on few components, with the conventions of R's stats.

Varimax is that of Kaiser (1958), and promax that of Hendrickson and White (1964).
"""

from itertools import combinations

import numpy as np

from dyads._base.arrays import Array

ROTATIONS = ("varimax", "promax")

_MOST_SWEEPS = 1000
_SETTLED = 1e-10  # radians
_PROMAX_POWER = 4
_MOST_OBLIQUE = 100  # the condition at which two factors correlate at 0.9998


def varimax(loadings: Array) -> tuple[Array, bool]:
    """The orthogonal T that maximises the variance of the squares of ``loadings @ T``.

    Rows are first scaled to unit length (Kaiser's normalisation). Each pair of columns is turned by
    its exact best angle, which also escapes the stationary starts that symmetric data gives. The
    flag says whether the sweeps settled.
    """
    lengths = np.linalg.norm(loadings, axis=1)
    active = lengths > 1e-9 * lengths.max()
    n, k = int(active.sum()), loadings.shape[1]
    rows = np.hstack([(loadings[active] / lengths[active, None]).T, np.eye(k)])  # T' rides along
    pair = np.empty(n + k, complex)
    for _ in range(_MOST_SWEEPS):
        settled = True
        for a, b in combinations(range(k), 2):
            pair.real, pair.imag = rows[a], rows[b]
            squares = pair[:n] ** 2
            # Turning by t changes the criterion by the real part of pull * exp(-4it).
            pull = squares @ squares - squares.sum() ** 2 / n
            angle = np.angle(pull) / 4
            if abs(angle) > _SETTLED and abs(pull * angle) > 1e-14 * np.vdot(squares, squares).real:
                pair *= np.exp(-1j * angle)
                rows[a], rows[b], settled = pair.real, pair.imag, False
        if settled:
            break
    return rows[:, n:].T, settled


def promax(loadings: Array) -> Array | None:
    """The oblique T that takes varimax loadings closest to a sharpened copy of themselves.

    It is scaled to give the factors unit variance. None if they would be nearly collinear, or
    so entangled that one's share of the variance would be negative.
    """
    L = loadings / np.abs(loadings).max()
    target = L * np.abs(L) ** (_PROMAX_POWER - 1)
    T = np.linalg.lstsq(L, target / np.abs(target).max(axis=0), rcond=None)[0]
    if np.linalg.matrix_rank(T) < len(T):
        return None
    T = T * np.linalg.norm(np.linalg.inv(T), axis=1)
    shares = np.diag(np.linalg.solve(T, L.T @ L @ T))
    return T if np.linalg.cond(T) < _MOST_OBLIQUE and (shares > 0).all() else None
