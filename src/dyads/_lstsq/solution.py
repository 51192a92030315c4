"""What every method hands back."""

from dataclasses import dataclass

from dyads._base.arrays import Array
from dyads._lstsq.bounds import SingularBound
from dyads._lstsq.measure import Measured
from dyads._lstsq.rank import Decision
from dyads._lstsq.relations import Relations


@dataclass(frozen=True)
class LstsqSolution:
    """Arrays with a row for each column of Z are for its unit columns, as Y is."""

    method: str
    state: Measured
    step: Array  # the next correction of Y, which was not worth making
    decision: Decision
    root: Array | None = None  # K, with K K^H the inverse of the Hessian on the row space
    relations: Relations | None = None  # None where they were not worked out
    null_samples: Array | None = None  # some null vectors instead, if any were looked for
    shortest: bool = True
    singular: SingularBound | None = None  # where there is no root
