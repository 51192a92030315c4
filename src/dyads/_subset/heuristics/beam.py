"""Beam search: forward selection that keeps many subsets at each step, not only the best.

Adding a column z lowers the objective by ``(z'r)² / |z - Q Q'z|²``, for the residual r and an
orthonormal basis Q of the subset. For forward selection and its variants, see Miller (2002).
"""

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import clock
from dyads._matrices.rows import squared_lengths
from dyads._subset.neighbours import CANCELLED

_BRANCHES = 24  # the most children of one subset, so that the beam stays diverse


def beam(Z: Array, y: Array, penalty: Array, k: int, width: int, deadline: float) -> Array:
    """The best sets of k columns found, as rows. There are none if time or columns run out."""
    n, p = Z.shape
    tags = np.asarray(np.random.default_rng(0).integers(0, 1 << 52, p))  # their sum names a subset
    # For each subset: its columns, a basis of them, and z'r and the squared distance of each z.
    chosen, Q, objectives = np.empty((1, 0), np.intp), np.empty((1, 0, n)), np.array([y @ y])
    t, s = (y @ Z)[None], (squared_lengths(Z, axis=0) + penalty)[None]
    for _ in range(k):
        if clock.now() > deadline:
            return np.empty((0, k), np.intp)
        gains = np.divide(t * t, s, out=np.full_like(s, -np.inf), where=s > CANCELLED)
        most = min(max(_BRANCHES, width // max(len(chosen), 1)), p)
        best = np.argpartition(gains, -most, axis=1)[:, -most:]
        values = (objectives[:, None] - np.take_along_axis(gains, best, axis=1)).ravel()
        names: Array = tags[chosen].sum(axis=1)[:, None] + tags[best]
        distinct = np.unique(names, return_index=True)[1]
        kept = distinct[np.argsort(values[distinct], kind="stable")[:width]]
        kept = kept[values[kept] < np.inf]
        parents, j, objectives = kept // most, best.ravel()[kept], values[kept]
        Q, t, s, own = Q[parents], t[parents], s[parents], np.arange(len(kept))
        z, lengths = Z.T[j][:, None], np.sqrt(s[own, j])[:, None]
        q = (z - z @ Q.mT @ Q)[:, 0] / lengths
        row = q @ Z
        t -= row * (t[own, j][:, None] / lengths)
        s -= row * row
        s[own, j] = 0
        chosen, Q = np.column_stack([chosen[parents], j]), np.concatenate([Q, q[:, None]], axis=1)
    return chosen
