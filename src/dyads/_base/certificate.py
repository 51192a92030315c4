"""The record of how good an answer is."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["optimal", "converged", "unfinished"]


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """What is proven about an answer, from figures measured on the data.

    Attributes
    ----------
    status : {"optimal", "converged", "unfinished"}
        ``"optimal"``: proven to be the global optimum, to `tolerance`. ``"converged"``: the
        optimality conditions hold to `tolerance`, and no more is proven. ``"unfinished"``: a
        limit ran out first.
    claim : str
        What is proven and what is not, with the failure probability of a randomized proof.
    error, tolerance : float
        The measured relative figure, and what was asked.
    objective, lower_bound, gap : float or None
        Where the problem has them. `gap` is ``(objective - lower_bound) / objective``.
    method : str
        What ran.
    passes : int
        How often the data was read.
    """

    status: Status
    claim: str
    error: float
    tolerance: float
    method: str
    passes: int
    objective: float | None = None
    lower_bound: float | None = None
    gap: float | None = None

    def __str__(self) -> str:
        passes = f"{self.passes:,} pass{'' if self.passes == 1 else 'es'}"
        return f"{self.status.capitalize()} ({self.method}, {passes}). {self.claim}"


def status_from(error: float, tolerance: float, proven: bool) -> Status:
    """The status that the figures support. An error of NaN supports nothing."""
    if not error <= tolerance:
        return "unfinished"
    return "optimal" if proven else "converged"
