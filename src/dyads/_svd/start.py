"""Lanczos from an earlier answer.

The given vectors are refined as one block, and locked. They may be exact and yet not the leading
ones, so a search from random vectors then goes on beside them, until what it finds is lower.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.convert import as_array
from dyads._linalg.orthogonal import extend
from dyads._linalg.tall import lengths
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._svd.lanczos import Lanczos
from dyads._svd.leading import LeadingVectors, resolvable
from dyads._svd.warm import GUARDS, iterated

_USELESS = 0.01  # with such residuals after two steps, a narrow block from nothing is faster
_STEPS = 60
_ROWS_OF_RESULTS = ("Vt", "right", "components")


def checked_start(start: Any, storage: Storage, labels: Labels) -> Array:
    """Right vectors as unit columns, from a result, from ``(U, s, Vt)``, or from a basis."""
    n, names = storage.shape[1], getattr(start, "column_names", None)
    rows = next((getattr(start, x) for x in _ROWS_OF_RESULTS if hasattr(start, x)), None)
    if isinstance(start, tuple) and [np.ndim(part) for part in start] == [2, 1, 2]:
        rows = start[2]
    V = as_array(start) if rows is None else as_array(rows).conj().T
    if V.ndim == 1:
        V = V[:, None]
    elif rows is None and V.ndim == 2 and len(V) != n == V.shape[1]:
        V = V.conj().T
    if V.ndim != 2 or len(V) != n or not np.isfinite(V).all():
        raise InputError(
            f"start must be an earlier result for a matrix of {n:,} columns, or finite vectors of "
            f"that length, but it has the shape {V.shape} or holds NaN or infinity."
        )
    if V.dtype.kind == "c" and storage.dtype.kind != "c":
        raise InputError("start is complex, but the matrix is real. Pass real vectors.")
    if names and labels.column_names and names != labels.column_names:
        if set(names) != set(labels.column_names):
            raise InputError("start was fitted to columns of other names. Leave it out.")
        places = {name: j for j, name in enumerate(names)}
        V = V[[places[name] for name in labels.column_names]]
    V = V.astype(np.result_type(storage.dtype, np.float64))
    return np.asarray(V / np.where((sizes := lengths(V)) > 0, sizes, 1))


def from_start(
    A: Matrix, k: int, start: Array, tol: float, random: np.random.Generator, deadline: float
) -> LeadingVectors | None:
    """The k leading vectors, or None if the start is no help."""
    count = min(start.shape[1], k)
    if not 0 < count <= A.shape[1] // 4 - GUARDS or 2 * k >= A.shape[1]:
        return None
    steps = min(_STEPS, int(deadline - A.meter.passes) // -(-(count + GUARDS) // A.traits.width))
    V = extend(start[:, :0], start[:, :count].copy(), random)[1]
    values, V, met = iterated(A, count, V, None, 0.9 * tol, steps, random, _USELESS)
    count = min(count, resolvable(values, values[0], tol, A.eps)[0])
    if not met or not values[count - 1]:
        return None
    given = LeadingVectors(A, values[:count], V)  # the guards began at random, and go on
    floor = values[k - 1] if count == k else 0.0
    search = Lanczos(A, tol, random, False, A.traits.width, given, floor)
    more = max(k - count, 1)
    while True:
        found = search.leading(count + more, deadline)
        more, last = len(found.values) - count, found.values[k - 1]
        # If the search's last value is not above the k-th, then nothing that it left is either.
        above = np.count_nonzero(found.values > last) - np.count_nonzero(given.values > last)
        if above < more or not found.finished:
            return replace(found, values=found.values[:k], V=found.V[:, :k])
        more = min(2 * more, k)
