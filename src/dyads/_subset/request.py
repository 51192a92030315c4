"""What was asked, in plain arrays and numbers, so that a path can repeat it on other rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dyads._base.arrays import Array

QUICKLY_PROVEN = 32  # terms, up to which a proof of every size takes about as long as finding them


@dataclass(frozen=True)
class SearchOptions:
    n_best: int
    time_limit: float
    tol: float
    seed: int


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

    @property
    def forced_terms(self) -> int:
        return len(np.unique(self.groups[self.forced]))

    @property
    def free_terms(self) -> int:
        return len(np.unique(self.groups[~self.excluded])) - self.forced_terms
