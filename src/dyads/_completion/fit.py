"""Choosing between least squares, for exact data, and variational Bayes, for noisy data."""

import math

import numpy as np

from dyads._completion.bayes.fit import MOST_NOISY_RANK, posterior_fit
from dyads._completion.exact.fit import (
    MOST_EXACT_RANK,
    exact_fit,
    just_determined,
    least_squares_fit,
)
from dyads._completion.problem import NEARLY_EXACT, CompletionFit, CompletionProblem

_FIRST_EXACT_RANK = 20  # a higher exact rank is looked for only if the noisy model points to one


def fitted(problem: CompletionProblem, rank: int | None, shrink: bool | None) -> CompletionFit:
    """None leaves the rank, or the method, to the data."""
    data = problem.data
    if shrink is False:
        return least_squares_fit(problem, rank)
    if shrink or problem.sources is not None:
        return posterior_fit(problem, rank)
    # Noisy data must not wait long for the search for an exact fit to fail.
    brief = np.clip(3e8 / len(data), 400, 15_000) if data.compiled else 3000
    brief = min(brief, (problem.max_passes or math.inf) / 2)
    if fit := exact_fit(problem, rank, rank or _FIRST_EXACT_RANK, brief):
        return fit
    if rank and (fit := just_determined(problem, rank, brief)):
        return fit
    fit = posterior_fit(problem, rank)
    if fit.noise < 10 * NEARLY_EXACT * data.values.std():
        return exact_fit(problem, rank, rank or fit.model.rank + 2, 5000) or fit
    if rank is None and fit.model.rank == MOST_NOISY_RANK:
        return exact_fit(problem, None, MOST_EXACT_RANK, 5000) or fit
    return fit
