"""Which cells to hold out, so that they are as hard to predict as the real gaps are.

Where a few rows lack many cells, such as the later years of some states, those rows' gaps are
copied onto rows that are nearly whole. That is the placebo test of Abadie, Diamond and Hainmueller
(2010).
"""

from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.observed import Observed, Pair

_MOST_CELLS = 100_000  # more would not change the figures
_MOST_FOLDS, _FOLD_CELLS = 5, 200_000  # larger matrices get fewer folds
_BUNCHED = 3  # times the variance of a row's count of gaps, had they fallen independently
_LEAST_RUN, _LEAST_WHOLE_ROWS = 3, 4


class GapBlock(NamedTuple):
    axis: int  # whose rows lose runs of cells
    masks: Pair  # of the block's rows and columns
    folds: list[Array]  # masks of the cells to hide together


def scattered(data: Observed, count: int, random: np.random.Generator) -> Array:
    hidden = np.zeros(len(data), bool)
    count = max(min(count, len(data) - 1, _MOST_CELLS), 0)
    hidden[random.choice(len(data), count, replace=False)] = True
    return hidden


def gap_block(
    data: Observed, axis: int, share: float, random: np.random.Generator
) -> GapBlock | None:
    """None unless the gaps bunch in some rows while others are nearly whole."""
    occupied, others = data.counts[axis] > 0, data.counts[1 - axis] > 0
    gaps = (np.count_nonzero(others) - data.counts[axis]) * occupied
    chances = 1 - data.counts[1 - axis][others] / np.count_nonzero(occupied)
    if not gaps[occupied].var() > _BUNCHED * chances @ (1 - chances) > 0:
        return None
    run = gaps @ gaps / gaps.sum()  # how many gaps share the row of a typical gap
    whole = random.permutation(np.flatnonzero(occupied & (gaps <= run / 3)))
    if run < _LEAST_RUN or len(whole) < _LEAST_WHOLE_ROWS:
        return None
    lacking = np.flatnonzero(gaps > run / 3)
    size = min(max(len(lacking), round(share * len(whole))), len(whole) // 3)
    size = max(min(size, round(_MOST_CELLS / run)), 1)
    count = int(np.clip(_FOLD_CELLS // len(data), 1, min(_MOST_FOLDS, len(whole) // size)))

    own, crossing, width = data.coords(axis), data.coords(1 - axis), data.shape[1 - axis]
    keys, folds = own.astype(np.int64) * width + crossing, []
    present = keys[gaps[own] > run / 3]
    for chosen in whole[: count * size].reshape(count, size):
        donors = np.full(len(gaps), -1)
        donors[chosen] = np.resize(random.permutation(lacking), size)
        hidden = donors[own] >= 0
        hidden[hidden] = ~np.isin(donors[own[hidden]] * width + crossing[hidden], present)
        folds.append(hidden)
    absent = len(lacking) - data.totals(1 - axis, gaps[own] > run / 3)
    masks = gaps > run / 3, absent > 0
    return GapBlock(axis, masks[::-1] if axis else masks, [x for x in folds if x.any()])
