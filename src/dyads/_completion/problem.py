"""What every method of completion is given, and what it hands back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.memory import memory_limit, require_memory
from dyads._completion.certify import ResidualGoal
from dyads._completion.identify import Coverage
from dyads._completion.model import CompletionModel
from dyads._completion.observed import Observed

NEARLY_EXACT = 1e-4  # of a column's spread, as when exact data is rounded to a few decimals
_BYTES = 40  # for each row or column, and each pair of coordinates


@dataclass(frozen=True)
class CompletionProblem:
    data: Observed  # the user's, divided by `unit`, which is a power of two
    unit: float
    dtype: np.dtype[Any]
    tol: float
    max_passes: int | None
    seed: int
    offsets: bool = True
    sources: Array | None = None  # with categories: the table's column behind each of the matrix's

    @cached_property
    def goal(self) -> ResidualGoal:
        return ResidualGoal.of(self.data, self.tol, self.dtype)

    def fresh_limit(self) -> int | None:
        """On the meter's passes, for a fit that starts now."""
        return self.max_passes and self.data.meter.passes + self.max_passes


class SecondFit(NamedTuple):
    """The same kind of model, fitted to fewer cells."""

    predict: Callable[[Observed], Array]
    model: Callable[[], CompletionModel] | None = None  # for calibrating; it costs more


@dataclass(frozen=True)
class CompletionFit:
    model: CompletionModel
    shrink: bool
    noise: float
    noise_by_column: Array
    mixed_units: bool
    findings: Findings
    coverage: Coverage
    identifiable: bool | None
    refit: Callable[[Observed], SecondFit]
    notes: list[str]
    cautions: list[str]  # notes that are also warnings
    penalty: float | None = None


def require_room(shape: tuple[int, int], rank: int) -> None:
    job = f"Rank {rank:,} for a {shape[0]:,} x {shape[1]:,} matrix"
    remedy = "Lower the rank, or drop empty rows and columns."
    require_memory(_BYTES * sum(shape) * (rank + 2) ** 2, job, remedy)


def affordable(shape: tuple[int, int], rank: int) -> int:
    """The rank, or the highest below it that fits in memory."""
    return int(min(rank, max(math.sqrt(memory_limit() / _BYTES / sum(shape)) - 2, 1)))
