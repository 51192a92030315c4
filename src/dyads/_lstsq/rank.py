"""Deciding the rank, when each column has its own noise floor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._linalg.factors import singular_values

CLEAR = 30  # a value this many times the cut-off is safely above it


@dataclass(frozen=True)
class Decision:
    """The rank, and the singular values of the unit columns on both sides of the cut-off."""

    rank: int | None
    condition: float
    cutoff: float
    smallest_kept: float = math.nan
    largest_dropped: float = math.nan
    largest: float = math.nan

    @property
    def figures(self) -> dict[str, Any]:
        """Those that a result shows."""
        return {name: x for name, x in vars(self).items() if name != "largest"}


def decide(F: Array, s: Array, floors: Array) -> Decision:
    """For a factor F with singular values s, whose columns are uncertain by `floors`.

    What counts is the rank once the columns are scaled to equal noise. That moves no value by more
    than the ratio of the floors, so it is computed only if some value lies within that range.
    """
    low, high, values = float(floors.min()), float(floors.max()), s
    if high > 1.01 * low and ((s > low) & (s < CLEAR * high)).any():
        values, high = singular_values(F * (low / floors)), low
    rank = int(np.count_nonzero(values > high))
    return Decision(
        rank=rank,
        condition=float(s[0] / s[rank - 1]) if rank else math.nan,
        cutoff=high,
        smallest_kept=float(values[rank - 1]) if rank else math.nan,
        largest_dropped=float(values[rank]) if rank < len(values) else math.nan,
        largest=float(s[0]),
    )
