"""What every method hands back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._lstsq.bounds import SingularBound
from dyads._lstsq.measure import Measured
from dyads._lstsq.problem import UnitColumns
from dyads._lstsq.rank import Decision
from dyads._lstsq.relations import Relations
from dyads._lstsq.verdict import Verdict


class Factors(NamedTuple):
    """What was learnt about the unit columns."""

    decision: Decision
    root: Array | None = None  # K, with K K^H the inverse of the Hessian on the row space
    relations: Relations | None = None  # None where they were not worked out
    null_samples: Array | None = None  # some null vectors instead, if any were looked for


@dataclass(frozen=True)
class LstsqSolution:
    """Arrays with a row for each column of Z are for its unit columns, as Y is."""

    method: str
    state: Measured
    step: Array  # the next correction of Y, which was not worth making
    factors: Factors
    shortest: bool = True
    singular: SingularBound | None = None  # where there is no root
    floor: float = 0.0  # likewise: a guess that is below every singular value


class LstsqAnswer(NamedTuple):
    """Solutions in the user's units and precision, with a column or an entry for each response."""

    problem: UnitColumns
    factors: Factors
    x: Array
    intercept: Array
    level: Array  # their fit at the means of the columns
    verdict: Verdict
    findings: Findings

    @property
    def rss(self) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray((self.verdict.misfit * self.verdict.units) ** 2)
