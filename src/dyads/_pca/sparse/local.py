"""Good supports, fast: a start from each column, truncated power steps, and swaps.

The steps are those of Yuan and Zhang (2013).
"""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._kernels import clock
from dyads._pca.sparse.gram import DeflatedGram

_MOST_STARTS, _LEAST_STARTS, _START_COLUMNS = 40, 4, 800  # fewer starts for larger supports
_SCAN_SECONDS = 10.0  # on the scale of `costs`


class Candidate(NamedTuple):
    """The leading eigenpair of the Gram matrix on some columns."""

    value: float
    support: Array
    loadings: Array


def top_places(sizes: Array, count: int) -> Array:
    """Of the largest few along the last axis, in ascending order of place."""
    return np.sort(np.argpartition(sizes, -count, axis=-1)[..., -count:], axis=-1)


def evaluated(G: DeflatedGram, support: Array) -> Candidate:
    values, vectors = np.linalg.eigh(G.among(support))
    return Candidate(float(values[-1]), support, vectors[:, -1])


def best_found(
    G: DeflatedGram, size: int, hints: Array, deadline: float
) -> tuple[Candidate, float]:
    """The best support that was met, and Gershgorin's bound if every row was seen.

    The columns of `hints` are the dense components.
    """
    starts, bound = _scanned(G, size, hints, deadline)
    best, visited = evaluated(G, top_places(G.diagonal, size)), set[bytes]()
    for support in (starts[0], *top_places(np.abs(hints.T), size), best.support, *starts[1:]):
        if visited and clock.now() > deadline:
            break
        found = climbed(G, support, deadline, visited)
        best = found if found.value > best.value else best
    return best, bound


def _scanned(G: DeflatedGram, size: int, hints: Array, deadline: float) -> tuple[Array, float]:
    """Column i suggests the columns most like it, whose value is at least ``|G[i]|² / G[i, i]``."""
    weight = np.max(hints**2, axis=1)
    order = np.argsort(-G.diagonal / (G.diagonal.max() or 1) - weight / weight.max(), kind="stable")
    most = max(int(_SCAN_SECONDS / G.row_seconds), G.height) if G.row_seconds else G.size
    supports, promise, bound = [], [], 0.0
    for part in G.runs(order[:most]):
        sizes = np.abs(G.rows(part))
        supports.append(top_places(sizes, size))
        top = np.take_along_axis(sizes, supports[-1], axis=1)
        promise.append(
            np.sum(top**2, axis=1) / np.maximum(G.diagonal[part], top.max() * 1e-12 or 1)
        )
        bound = max(bound, float(top.sum(axis=1).max()))
        if clock.now() > deadline:
            break
    ranked = np.vstack(supports)[np.argsort(-np.concatenate(promise), kind="stable")]
    count = min(max(_START_COLUMNS // size, _LEAST_STARTS), _MOST_STARTS)
    distinct = np.sort(np.unique(ranked[: 20 * count], axis=0, return_index=True)[1])
    return ranked[distinct[:count]], bound if len(ranked) == G.size else math.inf


def climbed(G: DeflatedGram, support: Array, deadline: float, visited: set[bytes]) -> Candidate:
    """Uphill, to a support that no step or swap improves, or that was met before."""
    here = evaluated(G, np.sort(support))
    while len(support) < G.size and here.support.tobytes() not in visited:
        visited.add(here.support.tobytes())
        rows = G.rows(here.support)
        slope = here.loadings @ rows
        there = evaluated(G, top_places(np.abs(slope), len(support)))
        if there.value <= here.value * (1 + 1e-13):
            there = evaluated(G, _swapped(here, rows, slope, G.diagonal))
        if there.value <= here.value * (1 + 1e-13):
            break
        here = there
        if clock.now() > deadline:
            break
    return here


def _swapped(here: Candidate, rows: Array, slope: Array, diagonal: Array) -> Array:
    """The best swap, judged in the plane of the new column and of the loadings that stay."""
    value, support, x = here
    left = np.maximum(1 - x**2, 1e-8)
    own = np.clip((value * (1 - 2 * x**2) + x**2 * diagonal[support]) / left, 0, value)[:, None]
    coupling = (slope - x[:, None] * rows) / np.sqrt(left)[:, None]
    gains = (own + diagonal) / 2 + np.hypot((own - diagonal) / 2, coupling)
    gains[:, support] = -1
    out, into = np.unravel_index(np.argmax(gains), gains.shape)
    return np.sort(np.append(np.delete(support, out), into))
