"""What was asked, in plain arrays and numbers, so that a path can repeat it on other rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array

_CAP = 2 / 3  # as a fit comes near to using every row, each criterion falls without limit
QUICKLY_PROVEN = 32  # terms, up to which a proof of every size takes about as long as finding them


@dataclass(frozen=True)
class SearchOptions:
    n_best: int
    time_limit: float
    tol: float
    seed: int
    thorough: (
        bool  # where there is no proof, whether to work at a better subset and a tighter bound
    )


@dataclass(frozen=True, eq=False)
class Request:
    values: Any  # the predictors
    y: Array
    weights: Array | None
    intercept: bool
    ridge: float
    tuned: bool  # cross-validation chooses the ridge
    positive: bool
    groups: Array  # ascending; predictors with the same number enter together
    forced: Array  # a flag for each predictor
    excluded: Array
    options: SearchOptions
    capped: bool = False  # groups may not use up the rows

    def most_coefficients(self, room: int, forced: int) -> float:
        """For a fit to have a criterion, where the rows leave `room` and so many are forced."""
        if self.ridge:
            return math.inf
        return forced + int(_CAP * (room - forced)) if self.capped else room - 1

    @property
    def grouped(self) -> bool:
        return bool((np.diff(self.groups[~self.excluded]) == 0).any())

    @property
    def wide(self) -> bool:
        rows = len(self.y) if self.weights is None else np.count_nonzero(self.weights)
        return bool(np.count_nonzero(~self.excluded) >= rows)

    @property
    def forced_terms(self) -> int:
        return len(np.unique(self.groups[self.forced]))

    @property
    def free_terms(self) -> int:
        return len(np.unique(self.groups[~self.excluded])) - self.forced_terms
