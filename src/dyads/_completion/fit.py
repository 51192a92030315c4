"""Choosing between the two methods, running one, and assessing its answer."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dyads._base.certificate import Findings
from dyads._base.memory import memory_limit, require_memory
from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._completion import certify
from dyads._completion.bayes.variational import VariationalAscent
from dyads._completion.exact.gauss_newton import GaussNewton, Iterate, singular_form
from dyads._completion.identify import (
    Coverage,
    Uniqueness,
    coverage,
    least_rank,
    rank_deficient,
    spare_cells,
    uniqueness,
)
from dyads._completion.jacobian import freedom, testable_rank
from dyads._completion.model import CompletionModel, from_factors, from_posterior
from dyads._completion.observed import Observed, Pair
from dyads._completion.regressions import nearest_fit, population
from dyads._completion.units import ColumnUnits, column_statistics
from dyads._linalg.signs import sign_factors

_MOST_PASSES = 30_000  # of least squares, unless the caller says otherwise
_MOST_NOISY_RANK, _MOST_EXACT_RANK = 64, 200  # where a search for the rank ends
_FIRST_EXACT_RANK = 20  # a higher exact rank is looked for only if the noisy model points to one
_NEARLY_EXACT = 1e-4  # of a column's spread, as when exact data is rounded to a few decimals
_BYTES = 40  # for each row or column, and each pair of coordinates


@dataclass(frozen=True)
class CompletionProblem:
    data: Observed  # the user's, divided by `unit`, which is a power of two
    unit: float
    dtype: np.dtype[Any]
    tol: float
    max_passes: int | None
    seed: int

    @cached_property
    def goal(self) -> certify.ResidualGoal:
        return certify.ResidualGoal.of(self.data, self.tol, self.dtype)

    def descent(self, passes: float | None = None) -> GaussNewton:
        """One that may take this many more passes, and by default as many as are allowed."""
        passes = passes or self.max_passes or min(max(3e10 / len(self.data), 2000), _MOST_PASSES)
        limit = min(self.max_passes or math.inf, self.data.meter.passes + passes)
        return GaussNewton(self.data, self.goal, limit, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class CompletionFit:
    model: CompletionModel
    shrink: bool
    noise: float
    findings: Findings
    coverage: Coverage
    identifiable: bool | None
    notes: list[str]
    cautions: list[str]  # notes that are also warnings


def require_room(shape: tuple[int, int], rank: int) -> None:
    job = f"Rank {rank:,} for a {shape[0]:,} x {shape[1]:,} matrix"
    remedy = "Lower the rank, or drop empty rows and columns."
    require_memory(_BYTES * sum(shape) * (rank + 2) ** 2, job, remedy)


def affordable(shape: tuple[int, int], rank: int) -> int:
    """The rank, or the highest below it that fits in memory."""
    return int(min(rank, max(math.sqrt(memory_limit() / _BYTES / sum(shape)) - 2, 1)))


def fitted(problem: CompletionProblem, rank: int | None, shrink: bool | None) -> CompletionFit:
    """None leaves the rank, or the method, to the data."""
    data = problem.data
    if shrink:
        return _posterior(problem, rank)
    if shrink is False:
        descent = problem.descent()
        point = descent.solve(rank) if rank else descent.search(_testable_rank(data))
        return _least_squares(problem, descent, point, rank)
    # Noisy data must not wait long for the search for an exact fit to fail.
    brief = np.clip(3e8 / len(data), 400, 15_000) if data.compiled else 3000
    brief = min(brief, (problem.max_passes or math.inf) / 2)
    if fit := _exact(problem, rank, rank or _FIRST_EXACT_RANK, brief):
        return fit
    if rank and (fit := _just_determined(problem, rank, brief)):
        return fit
    fit = _posterior(problem, rank)
    if fit.noise < 10 * _NEARLY_EXACT * data.values.std():
        return _exact(problem, rank, rank or fit.model.rank + 2, 5000) or fit
    if rank is None and fit.model.rank == _MOST_NOISY_RANK:
        return _exact(problem, None, _MOST_EXACT_RANK, 5000) or fit
    return fit


def _testable_rank(data: Observed) -> int:
    """Complete rows can show a single relation between columns, though most rows have gaps."""
    highest = min(data.extent) - 1
    rank = highest if spare_cells(data, highest) > highest else testable_rank(data)
    return affordable(data.shape, min(rank, _MOST_EXACT_RANK) or 1)


def _exact(
    problem: CompletionProblem, rank: int | None, most: int, passes: float
) -> CompletionFit | None:
    """The least-squares fit, if it is exact and that is no accident of counting."""
    data = problem.data
    most = min(most, _testable_rank(data))
    if (least := least_rank(data, most)) > most:
        return None
    descent = problem.descent(passes)
    point = descent.solve(most) if most == rank else descent.search(most, least)
    if not _is_nearly_exact(problem, point):
        return None
    # A noisy table with a column of totals is exact too, at a rank that may determine few rows.
    if 2 * point.rank > min(data.extent):
        found = coverage(data, point.rank, deficient=rank_deficient(data, point.factors))
        groups = found.groups[data.long_axis]
        if np.mean(groups[data.counts[data.long_axis] > 0] >= 0) < 0.5:
            return None
    fit = _least_squares(problem, problem.descent(passes / 2), point, rank)
    return None if fit.findings.status == "unfinished" else fit


def _just_determined(problem: CompletionProblem, rank: int, passes: float) -> CompletionFit | None:
    """With no cell to spare, nothing speaks against the user's rank, and nothing shows noise."""
    data = problem.data
    if rank >= min(data.shape) or len(data) != freedom(data.shape, rank):
        return None
    descent = problem.descent(passes)
    fit = _least_squares(problem, descent, descent.solve(rank), rank)
    fit.notes.append(f"The cells just determine a matrix of rank {rank}, and none can check it.")
    return fit if fit.findings.status == "optimal" and fit.identifiable else None


def _is_nearly_exact(problem: CompletionProblem, point: Iterate) -> bool:
    """In every column, so that one in small units is not overlooked."""
    data, spare = problem.data, spare_cells(problem.data, point.rank)
    means, spreads = column_statistics(data)
    allowed = np.where(spreads > 0, spreads, spreads.max()) * _NEARLY_EXACT
    allowed *= math.sqrt(spare / len(data))  # a residual shows only this share of the noise
    allowed += 4 * np.finfo(problem.dtype).eps * np.abs(means)
    allowed += problem.goal.floor / math.sqrt(len(data))
    return spare > 0 and bool(all(data.totals(1, point.residual**2) <= allowed**2 * data.counts[1]))


def _least_squares(
    problem: CompletionProblem, descent: GaussNewton, point: Iterate, asked: int | None
) -> CompletionFit:
    """Polish the point, and assess it."""
    cut_short, point = descent.spent, descent.polish(point)
    data, goal, r, notes, cautions = problem.data, problem.goal, point.rank, [], []
    spare, out_of_passes = spare_cells(data, r), descent.spent
    # A fit with no cell to spare is no evidence for a rank below the one asked for.
    deficient = rank_deficient(data, point.factors)
    found = coverage(data, max(r if spare else asked or r, 1), deficient=deficient)
    U, s, V = singular_form(*_typical_where_free(data, point.factors, deficient, found))
    signs = sign_factors(V) * np.sqrt(len(U))
    # What is certified is what is returned, so round to the answer's type first.
    U = certify.rounded(U * signs, problem.dtype)
    V = certify.rounded(V * s / signs, problem.dtype, problem.unit)
    findings = certify.least_squares(data, U, V, asked or r, goal, problem.unit)
    exact, cause = findings.status == "optimal", passes_or_precision(out_of_passes, problem.dtype)
    # Rounding moves the gradient by about the type's eps times the cells' norm, and no further.
    rounding = 100 * np.finfo(problem.dtype).eps * np.linalg.norm(data.values)
    if not out_of_passes and findings.error * goal.norm > rounding:
        cause = Shortfall.STALLED
    if asked is not None and r < asked and exact:
        notes.append(f"Rank {r} already fits exactly, so it was used instead of {asked}.")
    if asked is None and not (exact or point.size <= goal.exact):
        why = f"Past rank {r}, dyads did no more than on noise"
        notes.append(f"No exact fit was found. {'The passes ran out' if cut_short else why}.")

    unique = Uniqueness.UNKNOWN
    if len(data) == math.prod(data.shape):
        unique = Uniqueness.SHOWN
    elif found.cells >= found.freedom > 0 and r == found.rank:
        rows, columns = (groups == 0 for groups in found.groups)
        random = np.random.default_rng([problem.seed, 2])
        unique = uniqueness(data.only(0, rows).only(1, columns), U[rows], V[columns], random)
    loose = unique in (Uniqueness.LOOSE_HERE, Uniqueness.LOOSE_EVERYWHERE)
    if not found.enough or unique is Uniqueness.LOOSE_EVERYWHERE:
        # Cells that are too few for the rank asked for may still determine the lower one found.
        lower = 0 < r < found.rank and coverage(data, r, deficient=deficient).enough
        identifiable: bool | None = None if lower else False
    else:
        shown = unique is Uniqueness.SHOWN and findings.status != "unfinished"
        identifiable = True if shown else None
    if loose:
        cautions.append(
            "The fit can change in some gaps without changing the observed cells, so those gaps "
            "are undetermined. Parts of the pattern that share too few rows or columns do that."
        )
    elif found.enough and unique is Uniqueness.UNKNOWN and r:
        cautions.append("The cells are enough by count, but the fit was not shown to be unique.")

    noise = point.size / math.sqrt(max(spare, 1))
    width = max(noise, 1e3 * goal.floor / math.sqrt(len(data)), 1e-150)
    if loose or found.cells <= found.freedom:  # no residual can show the noise
        width = max(width, data.values.std())
    model = from_factors(data, U, V, width, found, measured=width == noise)
    return CompletionFit(
        model,
        False,
        noise,
        replace(findings, if_missed=cause),
        found,
        identifiable,
        notes,
        cautions,
    )


def _typical_where_free(data: Observed, factors: Pair, deficient: Pair, found: Coverage) -> Pair:
    """Many factors fit a rank-deficient row's cells. Give it the most typical ones."""
    chosen = list(factors)
    for axis, few in enumerate(deficient):
        if few.any():
            prior = population(chosen[axis], found.groups[axis])
            chosen[axis] = chosen[axis].copy()
            chosen[axis][few] = nearest_fit(data.only(axis, few), axis, chosen[1 - axis], *prior)
    return chosen[0], chosen[1]


def _posterior(problem: CompletionProblem, asked: int | None) -> CompletionFit:
    data, units, notes, cautions = problem.data, ColumnUnits.of(problem.data), [], []
    most = asked or affordable(data.shape, _MOST_NOISY_RANK)
    ascent = VariationalAscent.start(data, units, problem.max_passes)
    ascent.search(most, asked is not None, np.random.default_rng(problem.seed))
    cut_short = ascent.out_of_passes
    measure = partial(certify.returned_gain, units=units, dtype=problem.dtype, unit=problem.unit)
    gain = ascent.finish(problem.tol, asked is not None, measure)
    cause = passes_or_precision(ascent.out_of_passes, problem.dtype)
    findings = certify.variational(gain, problem.tol, data.meter.passes)
    if asked is None and ascent.rank == most:
        cautions.append(
            f"The search for the rank stopped at its limit of {most}. Give a higher rank."
        )
    if asked is not None and ascent.rank < asked:
        why = "the passes ran out" if cut_short else "the other dyads shrank to nothing"
        notes.append(f"The rank is {ascent.rank}, not {asked}: {why}.")
    if not units.shared:
        notes.append(
            "The columns' spreads differ widely, so each has its own scale and rows have no "
            "offsets."
        )
    found = coverage(data, ascent.rank, (units.shared, True))
    model, noise = from_posterior(ascent.data, ascent.sides, units, found)
    identifiable = None if found.enough else False
    return CompletionFit(
        model, True, noise, replace(findings, if_missed=cause), found, identifiable, notes, cautions
    )
