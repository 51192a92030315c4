"""Least squares on the observed cells: when it is taken as exact, and what its answer shows."""

import math
from dataclasses import replace

import numpy as np

from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._completion import certify
from dyads._completion.estimates import from_factors
from dyads._completion.exact.gauss_newton import GaussNewton, Iterate
from dyads._completion.identify import (
    Coverage,
    Uniqueness,
    coverage,
    least_rank,
    rank_deficient,
    spare_cells,
    uniqueness,
)
from dyads._completion.jacobian import freedom, singular_form, testable_rank
from dyads._completion.observed import Observed, Pair
from dyads._completion.problem import (
    NEARLY_EXACT,
    CompletionFit,
    CompletionProblem,
    SecondFit,
    affordable,
)
from dyads._completion.regressions import nearest_fit, population
from dyads._completion.units import ColumnUnits
from dyads._linalg.signs import sign_factors

MOST_EXACT_RANK = 200  # where a search for the rank ends
_MOST_PASSES = 30_000  # unless the caller says otherwise


def least_squares_fit(problem: CompletionProblem, rank: int | None) -> CompletionFit:
    descent = _descent(problem)
    point = descent.solve(rank) if rank else descent.search(_testable_rank(problem.data))
    return _least_squares(problem, descent, point, rank)


def _descent(problem: CompletionProblem, passes: float | None = None) -> GaussNewton:
    """One that may take this many more passes, and by default as many as are allowed."""
    data = problem.data
    passes = passes or problem.max_passes or min(max(3e10 / len(data), 2000), _MOST_PASSES)
    limit = min(problem.max_passes or math.inf, data.meter.passes + passes)
    return GaussNewton(data, problem.goal, limit, np.random.default_rng(problem.seed))


def _testable_rank(data: Observed) -> int:
    """Complete rows can show a single relation between columns, though most rows have gaps."""
    highest = min(data.extent) - 1
    rank = highest if spare_cells(data, highest) > highest else testable_rank(data)
    return affordable(data.shape, min(rank, MOST_EXACT_RANK) or 1)


def exact_fit(
    problem: CompletionProblem, rank: int | None, most: int, passes: float
) -> CompletionFit | None:
    """The least-squares fit, if it is exact and that is no accident of counting."""
    data = problem.data
    most = min(most, _testable_rank(data))
    if (least := least_rank(data, most)) > most:
        return None
    descent = _descent(problem, passes)
    point = descent.solve(most) if most == rank else descent.search(most, least)
    if not _is_nearly_exact(problem, point):
        return None
    # A noisy table with a column of totals is exact too, at a rank that may determine few rows.
    if 2 * point.rank > min(data.extent):
        found = coverage(data, point.rank, deficient=rank_deficient(data, point.factors))
        groups = found.groups[data.long_axis]
        if np.mean(groups[data.counts[data.long_axis] > 0] >= 0) < 0.5:
            return None
    fit = _least_squares(problem, _descent(problem, passes / 2), point, rank)
    return None if fit.findings.status == "unfinished" else fit


def just_determined(problem: CompletionProblem, rank: int, passes: float) -> CompletionFit | None:
    """With no cell to spare, nothing speaks against the user's rank, and nothing shows noise."""
    data = problem.data
    if rank >= min(data.shape) or len(data) != freedom(data.shape, rank):
        return None
    descent = _descent(problem, passes)
    fit = _least_squares(problem, descent, descent.solve(rank), rank)
    fit.notes.append(f"The cells just determine a matrix of rank {rank}, and none can check it.")
    return fit if fit.findings.status == "optimal" and fit.identifiable else None


def _is_nearly_exact(problem: CompletionProblem, point: Iterate) -> bool:
    """In every column, so that one in small units is not overlooked."""
    data, spare = problem.data, spare_cells(problem.data, point.rank)
    means, spreads = data.column_statistics
    allowed = np.where(spreads > 0, spreads, spreads.max()) * NEARLY_EXACT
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
    squares = data.totals(1, point.residual**2) * len(data) / max(spare, 1)

    def refit(train: Observed) -> SecondFit:
        second = _descent(replace(problem, data=train, max_passes=problem.fresh_limit()))
        factors = second.solve(r).factors
        return SecondFit(lambda test: test.dots(*factors))

    return CompletionFit(
        model=model,
        shrink=False,
        noise=noise,
        noise_by_column=data.root_means(squares),
        mixed_units=not ColumnUnits.of(data).shared,
        findings=replace(findings, if_missed=cause),
        coverage=found,
        identifiable=identifiable,
        refit=refit,
        notes=notes,
        cautions=cautions,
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
