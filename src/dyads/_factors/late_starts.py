"""The dates before a differenced series starts.

Summed backwards, its expected changes drift without limit. So it is filled from a ridge regression
of its level on those of the older series that move most like it.
"""

import numpy as np

from dyads._base.arrays import Array
from dyads._factors.columns import slope, unit_sized
from dyads._factors.preparation import Preparation
from dyads._factors.transforms import LOGS

_MOST_REGRESSORS, _LEAST_VALUES = 12, 8
_PENALTIES = np.geomspace(1e-4, 100, 7)


def backfilled(X: Array, filled: Array, preparation: Preparation) -> Array:
    """`filled` has those sums, and is changed in place."""
    seen = ~np.isnan(X)
    starts, known = np.argmax(seen, axis=0), seen.any(axis=0) & np.isfinite(filled).all(axis=0)
    first = starts[known].min(initial=len(X))
    late = known & (preparation.orders > 0) & (starts >= first + preparation.periods)
    late &= seen.sum(axis=0) >= _LEAST_VALUES
    if not late.any():
        return filled
    logs = np.isin(preparation.names, LOGS)
    levels = np.log(np.maximum(filled, np.finfo(float).tiny), out=filled.copy(), where=logs)
    for j in sorted(np.flatnonzero(late).tolist(), key=starts.__getitem__):
        size, older = np.abs(levels[:, j]).max() or 1, known & (starts < starts[j])
        path = _from_others(levels[:, j] / size, unit_sized(levels[:, older]), seen[:, j])
        if path is not None:
            levels[: starts[j], j] = path = path * size
            filled[: starts[j], j] = np.exp(path) if logs[j] else path
    return filled


def _from_others(y: Array, others: Array, seen: Array) -> Array | None:
    """The penalty is the one that best gives the first third of the values from the rest. None if
    the series' own drift does that far better, for then it has no relation to the others."""
    rows = np.flatnonzero(seen)
    changes = np.diff(others[rows], axis=0)
    changes -= changes.mean(axis=0)
    alike = np.abs(np.diff(y[rows]) @ changes) / (np.linalg.norm(changes, axis=0) + 1e-12)
    A = others[:, np.argsort(-alike)[:_MOST_REGRESSORS]]
    hidden, rest = np.split(rows, [len(rows) // 3])
    errors = np.linalg.norm(_paths(y, A, rest, _PENALTIES)[hidden] - y[hidden, None], axis=0)
    drift = y[rest[0]] + (hidden - rest[0]) * (y[rest[-1]] - y[rest[0]]) / (rest[-1] - rest[0])
    if errors.min() > 2 * np.linalg.norm(drift - y[hidden]):
        return None
    return _paths(y, A, rows, _PENALTIES[[np.argmin(errors)]])[:, 0]


def _paths(y: Array, A: Array, rows: Array, penalties: Array) -> Array:
    """Up to the first of these rows, for each penalty. The residual there fades at its own rate."""
    A, mean = A - A[rows].mean(axis=0), y[rows].mean()
    A /= np.maximum(A[rows].std(axis=0), 0.1 * A.std(axis=0)) + 1e-12
    U, s, Vt = np.linalg.svd(A[rows], full_matrices=False)
    shrunk = (s * (U.T @ (y[rows] - mean)))[:, None] / (s[:, None] ** 2 + len(rows) * penalties)
    fitted = mean + A @ Vt.T @ shrunk
    left = y[rows, None] - fitted[rows]
    steps = np.arange(rows[0], 0, -1)[:, None] / np.median(np.diff(rows))
    return fitted[: rows[0]] + left[0] * np.clip(slope(left[1:], left[:-1]), 0, 1) ** steps
