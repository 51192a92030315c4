"""Measuring a dynamic model against the panel. No solver is imported."""

from dyads._base.certificate import Findings
from dyads._factors.state_space.likelihood import Evaluation, Likelihood
from dyads._factors.state_space.parameters import FLOOR


def dynamic(likelihood: Likelihood, point: Evaluation, tol: float) -> Findings:
    """The error is half the squared gradient, over the information, for each cell."""
    error = likelihood.score(point).gain / likelihood.cells
    return Findings(
        error=error,
        tolerance=tol,
        method="em",
        passes=likelihood.meter.passes,
        measured="By its gradient, one more step would raise the log likelihood (with variances "
        f"floored at {FLOOR:.0e}) by {error:.1e} for each cell",
        unproven="that no higher peak exists is not proven",
    )
