"""Rows that can be trusted before anything is known, as in ROBPCA (Hubert and others, 2005).

A row's outlyingness is its largest robust z-score along any direction (Stahel, 1981; Donoho, 1982).
The directions tried run through pairs of rows, and along the ordinary components.
"""

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.matrix import Matrix
from dyads._pca.outlying import centre_and_spread

_PAIRS, _AT_ONCE = 256, 32
_TRUSTED = 0.75
_GROSS = 4  # times the median outlyingness, beyond which no row is trusted
_MEASURED_ROWS = 4000  # enough for a median


def least_outlying(rows: Matrix, usable: Array, axes: Array, seed: int) -> Array:
    """Flags for three quarters of the usable rows, or for fewer if more are far out."""
    places, random = np.flatnonzero(usable), np.random.default_rng(seed)
    order = places[np.argsort(rows.row_squares()[places], kind="stable")]  # whatever their order
    measured, each = order[:: -(-len(order) // _MEASURED_ROWS)], np.arange(_AT_ONCE)
    worst = _z_scores(rows.product(axes), measured).max(axis=1)
    for _ in range(_PAIRS // _AT_ONCE):
        rows.meter.report("looking for outlying rows")
        first, second = random.choice(order, (2, _AT_ONCE))
        pairs = np.zeros((rows.shape[0], _AT_ONCE))
        pairs[first, each] += 1
        pairs[second, each] -= 1
        z = _z_scores(rows.product(rows.adjoint_product(pairs)), measured)
        z[first, each] = z[second, each] = 0  # among many columns, any row is far along its own
        worst = np.maximum(worst, z.max(axis=1))
    middle, most = np.quantile(worst[places], [0.5, _TRUSTED], method="higher")
    return usable & (worst <= min(most, _GROSS * middle))


def _z_scores(projections: Array, measured: Array) -> Array:
    centre, spread = centre_and_spread(projections[measured])
    tied = spread <= 1e-14 * np.abs(centre)
    return np.abs(projections - centre) / np.where(tied, np.inf, spread)
