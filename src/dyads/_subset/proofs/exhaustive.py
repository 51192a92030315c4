"""Every subset of a small problem at once, in NumPy, so that nothing waits for the compiler.

Taking column j is one step of elimination on the Gram matrix of ``[Z y]``, which loses
``G[:, j] G[j, :] / G[j, j]``. Its last entry is then the objective (Furnival and Wilson, 1974).
"""

from math import comb

import numpy as np

from dyads._subset.fit import outside, span, unit_gram
from dyads._subset.problem import SubsetProblem
from dyads._subset.ranking import Leaf, Ranking

_MOST_CELLS = 12_000_000
_MOST_TERMS = 62  # a subset is the bits of an integer
_MOST_UNSOUND = 3000  # nearly dependent subsets, each of which takes a refit


def is_small(problem: SubsetProblem, sizes: list[int]) -> bool:
    count, fewest, most = (x - problem.forced for x in (problem.count, sizes[0], sizes[-1]))
    if count > _MOST_TERMS:
        return False
    left = problem.starts[-1] + 1 - problem.starts[problem.forced :]
    held = (
        sum(comb(j, picks) for picks in range(max(fewest - count + j, 0), most))
        for j in range(count)
    )
    return sum(n * int(width) ** 2 for n, width in zip(held, left, strict=False)) <= _MOST_CELLS


def contenders(
    problem: SubsetProblem, rankings: dict[int, Ranking], sizes: list[int]
) -> list[Leaf] | None:
    """All that may be below a cutoff; None if too many are too nearly dependent to tell."""
    forced = problem.forced
    fit = span(problem, tuple(range(forced)))
    columns = np.arange(problem.starts[forced], problem.starts[-1])
    V = outside(problem, fit, columns)[0]
    G, lengths = unit_gram(V, problem.penalty[columns], fit.residual)
    G -= problem.gram_shift(len(G)) * np.eye(len(G))
    cutoffs = np.full(problem.count + 1, -np.inf)
    cutoffs[sizes] = [rankings[size].cutoff for size in sizes]

    # For each subset of the terms so far, what is left of G on the later columns and y.
    stack, bits, held = G[:, :, None], np.zeros(1, np.int64), np.full(1, forced)
    found: list[tuple[float, int]] = []
    ranks, unsound = np.full(1, len(fit.columns)), 0
    for term in range(forced, problem.count):
        taken, width = stack, problem.widths[term]
        with np.errstate(all="ignore"):
            for _ in range(width):
                row = taken[0, 1:] / np.sqrt(np.where(taken[0, 0] > 0, taken[0, 0], np.nan))
                taken = taken[1:, 1:] - row[:, None] * row
            lower = np.fmax(taken[-1, -1] * lengths[-1] ** 2, 0)
        more_bits, more, wider = bits | 1 << (term - forced), held + 1, ranks + width
        below = np.where(lower > 0, problem.charged(lower, more, wider), 0) < cutoffs[more]
        found += zip(lower[below].tolist(), more_bits[below].tolist(), strict=True)
        if (unsound := unsound + int(np.sum(below & (lower == 0)))) > _MOST_UNSOUND:
            return None
        least = sizes[0] - (problem.count - 1 - term)
        without, within = held >= least, more < sizes[-1]
        stack = np.concatenate(
            [np.compress(without, stack[width:, width:], 2), np.compress(within, taken, 2)], axis=2
        )
        bits, held = np.r_[bits[without], more_bits[within]], np.r_[held[without], more[within]]
        ranks = np.r_[ranks[without], wider[within]]
    free = range(forced, problem.count)
    return [
        (lower, (*range(forced), *(term for term in free if chosen >> (term - forced) & 1)))
        for lower, chosen in found
    ]
