"""Choosing between the two methods, running one, and assessing its answer."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dyads._base.certificate import Certificate
from dyads._base.memory import memory_limit, require_memory
from dyads._completion import certify
from dyads._completion.gauss_newton import Descent, Point, singular_form
from dyads._completion.identify import Coverage, coverage, least_rank, locally_unique
from dyads._completion.jacobian import freedom
from dyads._completion.model import Model, from_factors, from_posterior, nearest_fit, population
from dyads._completion.observed import Observed
from dyads._completion.units import Units, column_statistics
from dyads._completion.variational import Ascent
from dyads._linalg.signs import sign_factors

MOST_PASSES = 30_000
MOST_NOISY_RANK, _MOST_EXACT_RANK = 64, 200  # where a search for the rank ends
_NEARLY_EXACT = 1e-4  # of a column's spread, as when exact data is rounded to a few decimals
_BYTES = 40  # for each line and each pair of coordinates


@dataclass(frozen=True)
class Problem:
    data: Observed  # the user's, divided by `unit`, which is a power of two
    unit: float
    dtype: np.dtype[Any]
    tol: float
    limit: int
    seed: int

    @cached_property
    def goal(self) -> certify.Goal:
        return certify.Goal.of(self.data, self.tol, self.dtype)

    def descent(self, passes: float = math.inf) -> Descent:
        limit = min(self.limit, self.data.meter.passes + passes)
        return Descent(self.data, self.goal, limit, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class Fit:
    model: Model
    shrink: bool
    noise: float
    certificate: Certificate
    coverage: Coverage
    identifiable: bool | None
    notes: list[str]
    loose: bool = False  # the Jacobian has a null space, though the counts are sufficient


def require_room(shape: tuple[int, int], rank: int) -> None:
    job = f"Rank {rank:,} for a {shape[0]:,} x {shape[1]:,} matrix"
    require_memory(
        _BYTES * sum(shape) * (rank + 2) ** 2, job, "Lower the rank, or drop empty lines."
    )


def affordable(shape: tuple[int, int], rank: int) -> int:
    """The rank, or the highest below it that fits in memory."""
    return int(min(rank, max(math.sqrt(memory_limit() / _BYTES / sum(shape)) - 2, 1)))


def fitted(problem: Problem, rank: int | None, shrink: bool | None) -> Fit:
    """None leaves the rank, or the method, to the data."""
    if shrink is False:
        descent, most = problem.descent(), max(_testable_rank(problem.data), 1)
        point = descent.search(most) if rank is None else descent.solve(rank)
        return _least_squares(problem, point, rank)
    if shrink:
        return _posterior(problem, rank)
    # Noisy data must not wait long for the search for an exact fit to fail.
    cells = len(problem.data)
    brief = min(max(400, 3e8 / cells) if problem.data.compiled else 2000, problem.limit / 2)
    if fit := _exact(problem, rank, _testable_rank(problem.data), brief):
        return fit
    fit = _posterior(problem, rank)
    if fit.noise < 10 * _NEARLY_EXACT * problem.data.values.std():
        return _exact(problem, rank, fit.model.rank + 2, 5000) or fit
    return fit


def _testable_rank(data: Observed) -> int:
    """The highest rank that leaves cells to spare, without which an exact fit shows nothing."""
    m, n = (int(np.count_nonzero(counts)) for counts in data.counts)
    ranks = range(affordable(data.shape, min(m, n, _MOST_EXACT_RANK)) + 1)
    return max(r for r in ranks if freedom((m, n), r) < len(data))


def _exact(problem: Problem, rank: int | None, most: int, passes: float) -> Fit | None:
    """The least-squares fit, if it is exact in every column and that is no accident of counting."""
    data = problem.data
    most = min(most, rank or most, min(data.shape) - 1)
    if not most or least_rank(data, most) > most:
        return None
    descent = problem.descent(passes)
    point = descent.solve(most) if most == rank else descent.search(most)
    means, spreads = column_statistics(data)
    allowed = _NEARLY_EXACT * np.where(spreads > 0, spreads, spreads.max())
    allowed += (
        4 * np.finfo(problem.dtype).eps * np.abs(means) + problem.goal.floor / len(data) ** 0.5
    )
    parameters = sum(np.minimum(counts, point.rank).sum() for counts in data.counts) - point.rank**2
    if parameters >= len(data) or np.any(
        data.totals(1, point.residual**2) > allowed**2 * data.counts[1]
    ):
        return None
    fit = _least_squares(problem, point, rank)
    # A noisy table with a column of totals is exact too, at a rank that determines few gaps.
    return fit if fit.identifiable or 2 * point.rank <= min(data.shape) else None


def _least_squares(problem: Problem, point: Point, asked: int | None) -> Fit:
    data, goal, notes = problem.data, problem.goal, []
    if point.size > goal.floor:
        point = problem.descent().polish(point)
    r, exact = point.rank, point.size <= goal.exact
    spare = len(data) - freedom(
        (int(np.count_nonzero(data.counts[0])), int(np.count_nonzero(data.counts[1]))), r
    )
    if asked is not None and r < asked and exact:
        notes.append(f"Rank {r} already fits exactly, so it was used instead of {asked}.")
    found = coverage(data, r if spare > 0 else asked or r)
    factors = list(point.factors)
    for axis in (0, 1) if r else ():
        # Any factors fit a line with fewer cells than the rank. Give it the most typical ones.
        if (few := data.counts[axis] < r).any():
            prior = population(factors[axis], found.groups[axis])
            factors[axis] = factors[axis].copy()
            factors[axis][few] = nearest_fit(data.only(axis, few), axis, factors[1 - axis], *prior)
    U, s, V = singular_form(*factors)
    signs = sign_factors(V) * np.sqrt(len(U))
    # What is certified is what is returned, so round to the answer's type first.
    U, V = ((X.astype(problem.dtype)).astype(float) for X in (U * signs, V * s / signs))
    certificate = certify.least_squares(data, U, V, asked or r, goal, problem.unit)

    unique: bool | None = False
    if found.cells >= found.freedom > 0:
        rows, columns = (groups == 0 for groups in found.groups)
        random = np.random.default_rng([problem.seed, 2])
        unique = locally_unique(data.only(0, rows).only(1, columns), U[rows], V[columns], random)
    whole = len(data) == math.prod(data.shape) or not r
    loose = unique is False and not whole and found.cells >= found.freedom > 0
    noise = point.size / math.sqrt(max(spare, 1))
    width = data.values.std() if loose or found.cells < found.freedom else noise
    width = max(noise, width, 1e3 * goal.floor / len(data) ** 0.5)
    model = from_factors(data, U, V, width, found, measured=width == noise)
    identifiable = True if whole else found.enough and (unique or None)
    return Fit(model, False, noise, certificate, found, identifiable, notes, loose)


def _posterior(problem: Problem, asked: int | None) -> Fit:
    data, units, notes = problem.data, Units.of(problem.data), []
    most = asked or affordable(data.shape, MOST_NOISY_RANK)
    ascent = Ascent.start(data, units, problem.limit)
    ascent.search(most, asked is not None, np.random.default_rng(problem.seed))
    gain = ascent.finish(problem.tol, asked is not None)
    certificate = certify.variational(gain, problem.tol, data.meter.passes)
    if asked is None and ascent.rank == most:
        notes.append(
            f"The search for the rank stopped at its limit of {most}. Give a rank to go on."
        )
    if asked is not None and ascent.rank < asked:
        notes.append(f"The rank is {ascent.rank}, not {asked}: the other dyads shrank to nothing.")
    if not units.shared:
        notes.append(
            "The columns' spreads differ widely, so each has its own scale and rows have no "
            "offsets."
        )
    found = coverage(data, ascent.rank, (units.shared, True))
    model, noise = from_posterior(ascent.data, ascent.sides, units, found)
    identifiable = None if found.enough else False
    return Fit(model, True, noise, certificate, found, identifiable, notes)
