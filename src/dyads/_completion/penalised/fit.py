"""The penalised fit: the choice of the penalty, the descent to a proof, and its answer."""

import math
from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.shortfalls import passes_or_precision
from dyads._completion.certify import rounded
from dyads._completion.estimates import from_penalised
from dyads._completion.gap_pattern import scattered
from dyads._completion.identify import Coverage, coverage
from dyads._completion.model import CompletionModel
from dyads._completion.observed import Observed
from dyads._completion.penalised.certify import MOST_CHECKS, duality_gap
from dyads._completion.penalised.descent import PenalisedDescent, Point
from dyads._completion.problem import CompletionFit, CompletionProblem, SecondFit
from dyads._completion.units import ColumnUnits
from dyads._linalg.signs import sign_factors

_MOST_PASSES = 60_000  # of one descent, unless the caller says otherwise
_ROUGH = 0.03  # a gap at which predictions have settled
_PATH = 0.75 ** np.arange(1, 25)  # of the penalty that keeps every dyad out
_TRIAL_SHARE = 0.15


def penalised_fit(
    problem: CompletionProblem, penalty: float | None, most: int | None
) -> CompletionFit:
    """None leaves the penalty to held-out cells. It is in the problem's unit."""
    data, notes = problem.data, []

    def descent(cells: Observed, point: Point) -> PenalisedDescent:
        rank = min(most or math.inf, min(cells.extent) - problem.offsets)
        limit = problem.fresh_limit() or cells.meter.passes + _MOST_PASSES
        random = np.random.default_rng(problem.seed)
        return PenalisedDescent(
            cells,
            point,
            problem.offsets,
            max(int(rank), len(point.s)),
            limit,
            random,
            problem.goal.floor**2 + 1e-300,
        )

    empty = Point.empty(data.shape)
    if problem.offsets:
        empty.offsets[1][:] = data.column_statistics[0]
    if penalty is None:
        hidden = scattered(
            data, math.ceil(_TRIAL_SHARE * len(data)), np.random.default_rng([problem.seed, 3])
        )
        penalty, point = _chosen(descent(data.subset(~hidden), empty), data.subset(hidden))
        penalty *= math.sqrt(len(data) / np.sum(~hidden))  # as the norm of the noise grows
        notes.append(
            f"A penalty of {penalty * problem.unit:.4g} was chosen on {hidden.sum():,} held-out "
            "cells. A number for --penalty overrides that."
        )
        main, start = descent(data, point), 0.0
    else:
        main = descent(data, empty)
        start = main.largest_penalty()

    found = coverage(data, 0, (problem.offsets, problem.offsets))
    for check in range(MOST_CHECKS):
        main.solve(penalty, problem.tol / 10**check, 0.0 if check else start)
        model, squares = _model(problem, data, main.point, penalty, found)
        left, *others = model.factors()
        right, a, b = (rounded(x, problem.dtype, problem.unit) for x in others)
        capped, leading = model.rank == most, None if model.rank else main.leading_vectors()
        findings = duality_gap(
            problem, (rounded(left, problem.dtype), right, a, b), penalty, capped, leading
        )
        if findings.status != "unfinished" or main.spent:
            break
        main.effort *= 4

    def refit(train: Observed) -> SecondFit:
        second = descent(train, main.point)
        second.adapt(penalty)
        return SecondFit(
            second.point.values, lambda: _model(problem, train, second.point, penalty, found)[0]
        )

    if mixed := not ColumnUnits.of(data).shared:
        notes.append(
            "The columns' spreads differ widely, and the penalty favours the largest. "
            "Standardise them if their units differ."
        )
    return CompletionFit(
        model=model,
        shrink=True,
        noise=math.sqrt(squares.sum() / len(data)),
        noise_by_column=data.root_means(squares),
        mixed_units=mixed,
        findings=replace(findings, if_missed=passes_or_precision(main.spent, problem.dtype)),
        coverage=found,
        identifiable=None if found.enough else False,
        refit=refit,
        notes=notes,
        cautions=[],
        penalty=penalty,
    )


def _chosen(path: PenalisedDescent, test: Observed) -> tuple[float, Point]:
    """Down a path of penalties, each started from the last fit, until the held-out error rises."""

    def error() -> float:
        return float(np.linalg.norm(path.point.values(test) - test.values))

    top = path.largest_penalty() or 1.0
    best = error(), top, path.point
    for penalty in top * _PATH:
        path.solve(penalty, _ROUGH)
        if error() < best[0]:
            best = error(), penalty, path.point
        elif error() > 1.001 * best[0] or penalty < best[1] / 2:
            break
    return best[1:]


def _model(
    problem: CompletionProblem, data: Observed, point: Point, penalty: float, found: Coverage
) -> tuple[CompletionModel, Array]:
    """The rows' factors get a mean square of one, and the ridges change to match."""
    root, signs = math.sqrt(data.shape[0]), sign_factors(point.V)
    means = point.blocks(signs * root, point.s / signs / root, float(problem.offsets))
    means[0][:, -1] = 1
    weights = point.s / root**2
    return from_penalised(data, means, (penalty * weights, penalty / weights), found)
