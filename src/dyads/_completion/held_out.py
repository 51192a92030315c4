"""Scoring a second fit, which starts afresh, on cells that were hidden from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.bayes.variational import VariationalAscent
from dyads._completion.fit import CompletionFit, CompletionProblem
from dyads._completion.identify import spare_cells
from dyads._completion.units import ColumnUnits

_MOST_CELLS = 100_000  # more would not change the figures


class HeldOutErrors(NamedTuple):
    """Root mean square errors."""

    cells: int = 0
    model: float = np.nan
    offsets: float = np.nan
    column_means: float = np.nan


def scores(problem: CompletionProblem, fit: CompletionFit, share: float) -> HeldOutErrors:
    """For the same method at the same rank."""
    data, rank, random = problem.data, fit.model.rank, np.random.default_rng([problem.seed, 1])
    # Least squares has no prior to fall back on, so it gives up only cells that it can spare.
    spare = len(data) if fit.shrink else spare_cells(data, rank)
    count = min(round(share * spare), len(data) - 1, _MOST_CELLS)
    hidden = np.zeros(len(data), bool)
    hidden[random.choice(len(data), max(count, 0), replace=False)] = True
    for axis in () if fit.shrink else (0, 1):
        hidden &= (data.counts[axis] - data.totals(axis, hidden) > rank)[data.coords(axis)]
    if not hidden.any():
        return HeldOutErrors()
    data.meter.report("scoring on held-out cells")
    train, test = data.subset(~hidden), data.subset(hidden)
    limit = problem.max_passes and data.meter.passes + problem.max_passes
    units, columns = ColumnUnits.of(train), test.coords(1)

    def error(predicted: Array) -> float:
        return float(np.sqrt(np.mean((predicted - test.values) ** 2)))

    def posterior_error(ascent: VariationalAscent) -> float:
        values = test.dots(ascent.sides[0].means, ascent.sides[1].means)
        return error(units.centre[columns] + units.scale[columns] * values)

    counts, sums = train.counts[1], train.totals(1, train.values)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), train.values.mean())
    ascent = VariationalAscent.start(train, units, limit)
    ascent.search(0, True, random)
    offsets = posterior_error(ascent)
    if fit.shrink:
        ascent.search(rank, True, random)
        model = posterior_error(ascent)
    else:
        descent = replace(problem, data=train, max_passes=limit).descent()
        model = error(test.dots(*descent.solve(rank).factors))
    return HeldOutErrors(len(test), model, offsets, error(means[columns]))
