"""What PCA adds to the certificate of the SVD. No solver is imported.

The solver measures its triplets on the table as it was centred and scaled. The claim is about the
table less its exact means, over its exact standard deviations, and about the returned arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._kernels.sums import dot
from dyads._linalg.tall import inner, lengths
from dyads._matrices.centring import Columns
from dyads._matrices.matrix import Matrix
from dyads._pca.small_table import SmallTable
from dyads._svd.certify import Perturbation, Proof, underflow
from dyads._svd.prove import LIFT, is_below

MANY = 16  # components, from which a bound on their scores' products saves time over taking them
_MOST_LOSS = 1e-12  # of orthogonality, beyond which the general route repairs small components


def standardising_error(columns: Columns, scale: bool) -> tuple[float, float, float]:
    """How far the standardised table is from the exact one: ``(unit, shift, stretch)``.

    Each row is off by at most ``shift * unit`` in the root mean square, where `unit` is the largest
    spread after scaling. That is the error of the means, and the columns that were left out as
    constant. `stretch` is the relative error of the scales, or else of the total variance.
    """
    used, (of_means, of_spreads) = ~columns.constant, columns.errors
    spread = used * 1.0 if scale else columns.spread
    if not (unit := float(spread.max())):
        return 0.0, 0.0, 0.0
    spread = spread / unit
    shift = float(lengths((spread * np.where(used, of_means, 1))[:, None])[0])
    if scale:
        return unit, shift, float(of_spreads[used].max())
    return unit, shift, float(2 * dot(of_spreads, spread**2) / dot(spread, spread))


def perturbation(A: Matrix, columns: Columns, divisors: Array | None) -> Perturbation:
    """`A` is the standardised table, and `divisors` the scales as they are returned."""
    unit, shift, stretch = standardising_error(columns, divisors is not None)
    absolute = float(np.ldexp(unit, -A.exponent)) * shift * np.sqrt(columns.count)
    if divisors is None:  # a subnormal mean loses a spacing in each of the n columns
        absolute += underflow(A) * np.sqrt(A.shape[1]) * (A.dtype == np.float64)
    else:
        stretch += float(np.finfo(divisors.dtype).eps) / 2
    return Perturbation(absolute + underflow(A), stretch)


def rotation_error(before: Array, after: Array, dtype: np.dtype) -> float:
    """What rounding the rotated scores and components adds, given the standard deviations.

    Each unrotated pair is a mixture of all the rotated ones, whose roundings add in squares.
    """
    eps = float(np.finfo(dtype).eps + len(after) * EPS)
    return eps * float(np.linalg.norm(after / before[0])) if before[0] else 0.0


class Measured(NamedTuple):
    scores: Array
    s: Array
    error: float
    proof: Proof


def measure_small(
    table: SmallTable, V: Array, dtype: np.dtype, scale: bool, tol: float
) -> Measured | None:
    """The triplets that V determines, or None unless they are proven.

    With d the lengths of the columns that were multiplied, each entry of the error of G is at most
    `sums` times that of ``d d'``, or three times that if the means were subtracted from G. The
    means, the scales and the scores are off by at most `sums` too. The products of many scores are
    taken from G, where its rounding leaves room for that.
    """
    (m, n), k, G, d = table.B.shape, V.shape[1], table.G, table.sizes
    W, sums, size = table.product(V), (m + 4 * n + 16) * EPS / 2, math.sqrt(d @ d)
    s, GV, share = np.sqrt(np.vecdot(W.T, W.T)), G @ V, (1 if table.late is None else 3) * sums
    stretch = d @ np.abs(V) / s
    hidden = 2 * share * stretch.max() ** 2 if k >= MANY and m >= 4 * n else math.inf
    products, hidden = (V.T @ GV, hidden) if hidden <= tol / 2 else (inner(W, W), 0)
    products = np.array([products / (s * s[:, None]), V.T @ V])
    products.reshape(2, -1)[:, :: k + 1] -= 1
    gaps, rounding = (GV / s - V * s).T, share * size
    residuals = np.sqrt(np.vecdot(gaps, gaps)) + rounding * stretch
    eps, loss = float(np.finfo(dtype).eps), float(np.abs(products).max())
    doubt = sums * (1 + (table.offset + size) / s[0]) + scale * eps
    doubt += 0 if table.late is None else 3 * sums * size**2 / table.total  # that of the total
    error = float(max(residuals.max() / s[0], loss + hidden) + doubt + 2 * (EPS + eps))
    if not (error <= tol and loss <= max(_MOST_LOSS, 16 * eps)) or (s[1:] > s[:-1]).any():
        return None
    if k == n - len(table.unused):
        return Measured(W, s, error, Proof("finding them all"))
    if (residuals > math.sqrt(tol) * s).any():  # a small value would have few digits of its own
        return None
    limit = s[-1] + max(tol - doubt - eps, 0) * s[0]
    proven = is_below(G, limit**2 - 2 * rounding * size, V * (LIFT * s))
    return Measured(W, s, error, Proof("the Gram matrix")) if proven else None
