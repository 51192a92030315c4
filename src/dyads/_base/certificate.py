"""The record of how good an answer is. Figures go in, and the status and its sentence come out."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from dyads._base.errors import ConvergenceWarning
from dyads._base.notes import alert, caution, note
from dyads._base.shortfalls import Shortfall

Status = Literal["optimal", "converged", "unfinished"]

_PLAINLY = {
    "optimal": "This is proven to be the best answer to the problem, on the certificate's terms.",
    "converged": "This passes the checks that the best answer must pass, but a better one has not "
    "been ruled out.",
}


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


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What was measured on an answer. The texts are clauses, with no full stop."""

    error: float
    tolerance: float
    method: str
    passes: int
    objective: float | None = None
    lower_bound: float | None = None
    gap: float | None = None

    measured: str  # what the error shows
    proof: str | None = None  # what makes it a global optimum, if anything: "and no ..."
    unproven: str = "no more is proven"  # said in place of the proof
    limits: tuple[str, ...] = ()  # what the claim does not cover
    if_missed: Shortfall = Shortfall.PRECISION  # the cause, if the error exceeds the tolerance
    obstacle: Shortfall | None = None  # what stood in the way of a proof

    @property
    def status(self) -> Status:
        """An error of NaN supports nothing."""
        if not self.error <= self.tolerance:
            return "unfinished"
        if self.proof is not None:
            return "optimal"
        return "unfinished" if self.obstacle and self.obstacle.cut_short else "converged"


def certified(found: Findings) -> Certificate:
    status, cause = found.status, found.obstacle
    if not found.error <= found.tolerance:
        missed = f"which misses the tolerance of {found.tolerance:.1e}: {found.if_missed.reason}"
        clauses = [f"{found.measured}, {missed}", *found.limits, "nothing more is proven"]
        cause = found.if_missed
    elif status == "optimal":
        clauses = [f"{found.measured}, {found.proof}", *found.limits]
    else:
        clauses = [found.measured, _unproven(found), *found.limits]
    remedy = f" {cause.remedy}." if cause and status == "unfinished" else ""
    return Certificate(
        status=status,
        claim=f"{'; '.join(clauses)}.{remedy}",
        error=found.error,
        tolerance=found.tolerance,
        method=found.method,
        passes=found.passes,
        objective=found.objective,
        lower_bound=found.lower_bound,
        gap=found.gap,
    )


def plainly(certificate: Certificate) -> str:
    """For a first look. An unfinished answer gets its whole claim, which has the remedy."""
    return _PLAINLY.get(certificate.status) or f"This answer is provisional. {certificate.claim}"


def _unproven(found: Findings) -> str:
    return found.unproven + (f": {found.obstacle.reason}" if found.obstacle else "")


def announced(found: Findings, *, harmless: bool = False) -> Certificate:
    """The certificate, with a warning if it is unfinished, or if something prevented its proof.

    A `harmless` obstacle gets a note alone.
    """
    certificate = certified(found)
    if certificate.status == "unfinished":
        alert(certificate.claim, ConvergenceWarning)
    elif certificate.status == "converged" and found.obstacle:
        clause = _unproven(found)
        advice = f"{clause[0].upper()}{clause[1:]}. {found.obstacle.remedy}."
        if harmless:
            note(advice)
        else:
            caution(advice, ConvergenceWarning)
    return certificate


def summarised(worst: Certificate, preface: str, **figures: Any) -> Certificate:
    """For several answers together, from the certificate of the least certain."""
    return replace(worst, claim=f"{preface} {worst.claim}", **figures)


def concerning(certificate: Certificate, scope: str) -> Certificate:
    """The certificate of a fit, for a result that has gone beyond the fitted rows."""
    if certificate.claim.endswith(scope):
        return certificate
    return replace(certificate, claim=f"{certificate.claim} {scope}")
