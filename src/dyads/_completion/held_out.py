"""Scoring second fits on cells that were hidden from them, and calibrating the intervals there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.bayes.variational import VariationalAscent
from dyads._completion.gap_pattern import gap_block, scattered
from dyads._completion.identify import spare_cells
from dyads._completion.model import BlockErrors, CompletionModel
from dyads._completion.observed import Observed
from dyads._completion.problem import CompletionFit, CompletionProblem
from dyads._completion.uncertainty import ErrorQuantiles
from dyads._completion.units import ColumnUnits

_LEVEL = 0.9  # at which a block's errors are compared with the model's


class HeldOutErrors(NamedTuple):
    columns: Array  # of each held-out cell
    errors: Array  # 3 x cells: of the model, of offsets alone, and of column means
    scores: Array  # the model's errors over their standard deviations, where those were asked for
    blockwise: bool = False

    def overall(self) -> Array:
        """Root mean squares."""
        return np.sqrt(np.mean(self.errors**2, axis=1)) if len(self.columns) else np.full(3, np.nan)

    def by_column(self, count: int) -> Array:
        cells = np.bincount(self.columns, minlength=count)
        squares = [np.bincount(self.columns, errors**2, count) for errors in self.errors]
        return np.sqrt(squares / np.where(cells > 0, cells, np.nan))


_NOTHING = HeldOutErrors(np.empty(0, int), np.empty((3, 0)), np.empty(0))


def validated(
    problem: CompletionProblem, fit: CompletionFit, share: float
) -> tuple[HeldOutErrors, CompletionModel]:
    """The errors of the same method at the same rank, and the model with what they taught."""
    if not share:
        return _NOTHING, fit.model
    random, model = np.random.default_rng([problem.seed, 1]), fit.model
    problem.data.meter.report("scoring on held-out cells")
    pattern, owners = _as_in_the_table(problem)
    axes = () if not fit.shrink else (0,) if fit.mixed_units else (0, 1)
    blocks = [x for axis in axes if (x := gap_block(pattern, axis, share, random)) and x.folds]
    found = _NOTHING
    if not blocks or fit.penalty is not None:
        hidden = _spared(pattern, fit, share, random)[owners]
        found = _scored(problem, fit, [hidden], fit.penalty is not None) if hidden.any() else found
        if fit.penalty is not None:  # it has no errors of cells left out to go by
            model = replace(model, errors=ErrorQuantiles.of(found.scores))
    if not blocks:
        return found, model
    # A block lacks both its rows' cells and its columns', so the harder imitation is the nearer.
    trials = [
        (_scored(problem, fit, [x[owners] for x in each.folds], True), each) for each in blocks
    ]
    found, block = max(trials, key=lambda trial: trial[0].overall()[0])
    stretch = max(ErrorQuantiles.of(found.scores).reach(_LEVEL) / model.errors.reach(_LEVEL), 1.0)
    rows, columns = block.masks
    columns = columns if problem.sources is None else columns[problem.sources]
    errors = BlockErrors(np.append(rows, False), np.append(columns, False), stretch, block.axis)
    return found._replace(blockwise=True), replace(model, block=errors)


def _as_in_the_table(problem: CompletionProblem) -> tuple[Observed, Array | slice]:
    """The cells with one for each category, and the one that each cell of the matrix goes with."""
    data, sources = problem.data, problem.sources
    if sources is None:
        return data, slice(None)
    pattern = data.only(1, np.diff(sources, prepend=-1) > 0)
    places = np.zeros(pattern.shape, np.intp)
    places[pattern.coords(0), pattern.coords(1)] = np.arange(len(pattern))
    return pattern, places[data.coords(0), sources[data.coords(1)]]


def _spared(data: Observed, fit: CompletionFit, share: float, random: np.random.Generator) -> Array:
    """Least squares has no prior to fall back on, so it gives up only cells that it can spare."""
    rank = fit.model.rank
    spare = len(data) if fit.shrink else spare_cells(data, rank)
    hidden = scattered(data, round(share * spare), random)
    for axis in () if fit.shrink else (0, 1):
        hidden &= (data.counts[axis] - data.totals(axis, hidden) > rank)[data.coords(axis)]
    return hidden


def _scored(
    problem: CompletionProblem, fit: CompletionFit, folds: list[Array], calibrating: bool
) -> HeldOutErrors:
    data, columns, errors, scores = problem.data, [], [], [np.empty(0)]
    units = ColumnUnits.own(data) if fit.mixed_units else ColumnUnits.common(data)
    offsets_alone = problem.offsets and fit.findings.method == "variational" and not fit.model.rank
    for hidden in folds:
        train, test = data.subset(~hidden), data.subset(hidden)
        second, j = fit.refit(train), test.coords(1)
        plain = VariationalAscent.start(train, units, problem.fresh_limit())
        plain.search(0, True, np.random.default_rng(problem.seed))
        counts, sums = train.counts[1], train.totals(1, train.values)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), train.values.mean())
        own = second.predict(test)
        predicted = own, own if offsets_alone else plain.predictions(units, test), means[j]
        columns.append(j)
        errors.append(np.array(predicted) - test.values)
        if calibrating and second.model is not None:
            deviations = second.model().deviations(test.coords(0), j)
            scores.append(errors[-1][0, deviations > 0] / deviations[deviations > 0])
    return HeldOutErrors(np.concatenate(columns), np.hstack(errors), np.concatenate(scores))
