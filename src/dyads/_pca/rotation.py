"""Rotations that make each variable load on few components, with the conventions of R's stats."""

from itertools import combinations

import numpy as np

from dyads._base.arrays import Array

ROTATIONS = ("varimax", "promax")

_MOST_SWEEPS = 1000
_SETTLED = 1e-10  # radians
_PROMAX_POWER = 4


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


def promax(loadings: Array) -> tuple[Array, bool]:
    """Varimax, then the oblique T closest to a sharpened copy, scaled to unit factor variances."""
    T, settled = varimax(loadings)
    turned = loadings @ T / np.abs(loadings).max()
    target = turned * np.abs(turned) ** (_PROMAX_POWER - 1)
    oblique = np.linalg.lstsq(turned, target / np.abs(target).max(axis=0), rcond=None)[0]
    return T @ oblique * np.linalg.norm(np.linalg.inv(oblique), axis=1), settled
