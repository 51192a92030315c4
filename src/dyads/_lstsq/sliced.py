"""The gradient of a `Shifted` system to about 22 digits, from its arrays as they are stored.

This is the method of `precise` with one cut for two, and with the cuts placed by lengths that are
known already: by the Cauchy-Schwarz inequality, two vectors whose lengths are 2**26 steps of their
grids have an exact product. It takes a few operations on each block.
"""

import math
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._lstsq.shifted import Shifted
from dyads._matrices.powers import power_below
from dyads._matrices.protocol import scaled

_HALF, _WHOLE = 2.0**-25, 2.0**-50  # of the power of two below a size: the step of its grid


def _on_grid(X: Any, step: Any) -> Any:
    magic = step * (1.5 * 2.0**52)
    rounded = np.add(X, magic, dtype=float)
    rounded -= magic
    return rounded


def gradient(system: Shifted, x: Array, intercept: Any) -> tuple[Any, Array]:
    """The residuals' products with 1 and with the centred columns. No weight may be zero."""
    known, weights = system.moments, system.weights
    assert known is not None
    least, most = (1, 1) if weights is None else (weights.min(), weights.max())
    sizes = known.off_centre * known.lengths + math.sqrt(known.weight) * np.abs(system.shift)
    sizes /= math.sqrt(least)
    longest = known.outer * math.sqrt(max(most, 1 / least))  # of the residuals, weighted or not
    column_step = _HALF * power_below(sizes)
    fit_step = _WHOLE * power_below(2 * np.abs(x).dot(sizes) + abs(intercept) + longest)
    residual_step = np.maximum(_HALF * power_below(longest), fit_step)
    x1 = _on_grid(x, np.multiply.outer(fit_step, 1 / column_step))
    x2, c1 = x - x1, _on_grid(intercept, fit_step)

    def task(rows: slice) -> tuple[Array, ...]:
        A, b = system.A[rows], system.B[rows]
        A1 = _on_grid(A, column_step)
        A2 = A - A1
        exact, rest = A1.dot(x1.T) + c1, A1.dot(x2.T) + A2.dot(x.T) + (intercept - c1)
        r1 = _on_grid(b - exact - rest, residual_step)
        r2 = b - (exact + r1) - rest
        r = r1 + r2
        if weights is not None:
            r = scaled(r, weights[rows])
            r2 = r - (r1 := _on_grid(r, residual_step))
        return r1.sum(axis=0), r2.sum(axis=0), r1.T.dot(A1), r2.T.dot(A1) + r.T.dot(A2)

    t1, t2, G1, G2 = system.over_rows(task)
    total = (t1 + t2) * system.intercept
    return total, G1 + G2 - np.multiply.outer(total, system.shift + known.rest)
