"""What was asked, in plain arrays and numbers, so that a path can repeat it on other rows."""

from dataclasses import dataclass
from typing import Any

from dyads._base.arrays import Array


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
    groups: Array  # ascending; predictors with the same number enter together
    forced: Array  # a flag for each predictor
    excluded: Array
    options: SearchOptions
