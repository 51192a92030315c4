"""One sparse component within a time limit: the best that is found, and a bound on any other."""

import math
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.shortfalls import Shortfall
from dyads._kernels import clock
from dyads._pca.sparse.gram import DeflatedGram
from dyads._pca.sparse.local import Candidate, best_found, climbed, evaluated, top_places
from dyads._pca.sparse.tree import support_above

_LEAST_LOCAL_SECONDS = 1.0  # the local search gets these, even if no proof is wanted
_LOCAL, _PROOF = 0.4, 0.75  # the shares of the time by which these end. The rest narrows the gap.
_NARROWING = 0.8  # what is left of the gap after each step
_MOST_EIGENVALUES, _MANY_COLUMNS = 1000, 500
_UNEQUAL = 4  # the largest variance over the median
_SPARE = 1e-6  # far more than rounding


class Searched(NamedTuple):
    best: Candidate
    ceiling: float  # no support has a larger value, but for rounding
    obstacle: Shortfall | None


def searched(
    G: DeflatedGram, size: int, hints: Array, margin: tuple[float, float], seconds: float
) -> Searched:
    """A proof leaves a margin of ``relative * value``, but no more than `absolute`."""
    start, (relative, absolute) = clock.now(), margin
    local_end = start + max(_LOCAL * seconds, _LEAST_LOCAL_SECONDS)
    best, ceiling = best_found(G, size, hints, local_end)
    ceiling = min(ceiling, float(np.sort(G.diagonal)[-size:].sum()))
    if G.size <= _MOST_EIGENVALUES:
        ceiling = min(ceiling, float(np.linalg.eigvalsh(G.among(np.arange(G.size)))[-1]))
    reached, obstacle = best.value, None if seconds else Shortfall.NOT_TRIED
    fewer = None
    try:
        while ceiling > (goal := reached + max(min(relative * reached, absolute), 4e-15 * reached)):
            if obstacle is None:
                aim, deadline = goal, start + _PROOF * seconds
            elif seconds and ceiling - goal > 1e-3 * goal:  # a higher ceiling is easier to prove
                aim, deadline = goal + _NARROWING * (ceiling - goal), start + seconds
            else:
                return Searched(best, ceiling, obstacle)
            fewer = _ceiling_for_fewer(G, best, deadline) if fewer is None else fewer
            found = support_above(G, size, aim, fewer, deadline)
            if found is None:
                ceiling = aim
            elif not isinstance(found, Shortfall):
                best = max(best, _filled(G, found, size, deadline), key=lambda x: x.value)
                reached = max(best.value, aim)  # rounding may be all that it has shown
            elif obstacle is None:
                obstacle = found
            else:
                return Searched(best, ceiling, obstacle)
    except KeyboardInterrupt:
        return Searched(best, ceiling, Shortfall.INTERRUPTED)
    return Searched(best, ceiling, None)


def _ceiling_for_fewer(G: DeflatedGram, best: Candidate, deadline: float) -> float:
    """For one column less than `best` has, where that would rule out many small columns.

    Each size is proven in turn, with the ceiling of the one before. Half of the time may go to it.
    """
    ceiling = float(G.diagonal.max())
    if G.size <= _MANY_COLUMNS or ceiling < _UNEQUAL * np.median(G.diagonal):
        return math.inf
    deadline = (clock.now() + deadline) / 2
    for size in range(2, len(best.support)):
        found: Array | Shortfall | None = best.support[top_places(np.abs(best.loadings), size)]
        aim = 0.0
        while isinstance(found, np.ndarray):
            aim = max(_filled(G, found, size, deadline).value, aim) * (1 + _SPARE)
            found = support_above(G, size, aim, ceiling * (1 + _SPARE), deadline)
        if found is not None:  # each further column adds at most its own square
            ceiling += np.sort(G.diagonal)[size - len(best.support) :].sum()
            break
        ceiling = aim
    return ceiling * (1 + _SPARE)


def _filled(G: DeflatedGram, support: Array, size: int, deadline: float) -> Candidate:
    """From fewer columns than there is room for."""
    slope = np.abs(evaluated(G, support).loadings @ G.rows(support))
    slope[support] = np.inf
    return climbed(G, top_places(slope, size), deadline, set())
