"""The variational fit: the choice of units, the search, and what its answer shows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dyads._base.shortfalls import passes_or_precision
from dyads._completion import certify
from dyads._completion.bayes.variational import VariationalAscent
from dyads._completion.estimates import from_posterior
from dyads._completion.identify import coverage
from dyads._completion.model import CompletionModel
from dyads._completion.observed import Observed
from dyads._completion.problem import CompletionFit, CompletionProblem, SecondFit, affordable
from dyads._completion.units import ColumnUnits

MOST_NOISY_RANK = 64  # where a search for the rank ends
# A large table's units are chosen on a sample of its rows, with about this many cells.
_TRIAL_CELLS, _CELLS_A_COLUMN = 50_000, 100
_SECOND_SWEEPS = 60


def posterior_fit(problem: CompletionProblem, asked: int | None) -> CompletionFit:
    data, notes, cautions = problem.data, [], []
    most = asked or affordable(data.shape, MOST_NOISY_RANK)
    units, ascent = _searched(problem, most, asked is not None)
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
    found = coverage(data, ascent.rank, units.has_offsets)
    model, squares = from_posterior(ascent.data, ascent.sides, units, found)

    def refit(train: Observed) -> SecondFit:
        """It runs on to a stationary point of the cells that are left, and so forgets the rest."""
        second = ascent.moved_to(train, units, problem.fresh_limit())
        gain = (2e-3 if train.broad else 1e-5) * (1 - len(train) / len(data))  # for each one hidden
        second.climb(_SECOND_SWEEPS, gain, second.sides)

        def with_errors() -> CompletionModel:
            covered = coverage(train, second.rank, units.has_offsets)
            return from_posterior(second.data, second.sides, units, covered)[0]

        return SecondFit(partial(second.predictions, units), with_errors)

    return CompletionFit(
        model=model,
        shrink=True,
        noise=math.sqrt(squares.sum() / max(len(ascent.data), 1)),
        noise_by_column=data.root_means(squares),
        mixed_units=not units.shared,
        findings=replace(findings, if_missed=cause),
        coverage=found,
        identifiable=None if found.enough else False,
        refit=refit,
        notes=notes,
        cautions=cautions,
    )


def _searched(
    problem: CompletionProblem, most: int, forced: bool
) -> tuple[ColumnUnits, VariationalAscent]:
    """Where the columns may or may not share a scale, both are tried and the evidence decides."""
    data = problem.data

    def search(cells: Observed, units: ColumnUnits) -> VariationalAscent:
        ascent = VariationalAscent.start(cells, units, problem.max_passes)
        ascent.search(most, forced, np.random.default_rng(problem.seed))
        return ascent

    rivals = ColumnUnits.plausible(data) if problem.sources is None else [ColumnUnits.own(data)]
    rivals = rivals if problem.offsets else [units.without_offsets() for units in rivals]
    if len(rivals) == 1:
        return rivals[0], search(data, rivals[0])
    share = max(_TRIAL_CELLS, _CELLS_A_COLUMN * data.extent[1]) / len(data)
    some = data.only(0, np.random.default_rng(problem.seed).random(data.shape[0]) < share)
    trials = [(units, search(some, units)) for units in rivals]
    units, ascent = max(trials, key=lambda trial: trial[1].bound - trial[0].cost(some))
    return units, ascent if some is data else search(data, units)
