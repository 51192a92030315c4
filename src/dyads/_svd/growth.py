"""Finding how many dyads hold a given share of a matrix, without finding them all."""

import math

import numpy as np

from dyads._svd.solver import SVDSolver

_FIRST_GUESS = 1


def rank_leaving(solver: SVDSolver, squares_left: float) -> int:
    """The fewest leading dyads whose unchecked values leave at most this of the squared norm.

    The subtraction is only accurate to rounding of the squared norm. If the passes run out, the
    answer is the number of dyads found until then.
    """
    A, k = solver.A, _FIRST_GUESS
    assert A.norm is not None
    most, needed = min(A.shape), A.norm**2 - squares_left
    while True:
        leading = solver.leading(k)
        captured = np.cumsum(leading.values**2)
        if captured[-1] >= needed:
            return int(np.searchsorted(captured, needed)) + 1
        found, last = len(captured), float(leading.values[-1]) ** 2
        if found == most or not leading.finished or last <= A.eps * A.norm**2:
            return found
        # No later dyad is stronger than the last, so at least this many more are needed.
        k = min(most, found + max(math.ceil((needed - captured[-1]) / last), found // 4))
