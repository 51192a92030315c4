"""Measuring a model against the panel, and saying what that shows. No solver is imported."""

from dataclasses import replace

import numpy as np

from dyads._base.certificate import Certificate, status_from
from dyads._base.errors import ConvergenceWarning, warn
from dyads._factors.state_space.likelihood import Evaluation, Likelihood
from dyads._factors.state_space.parameters import FLOOR


def dynamic(likelihood: Likelihood, point: Evaluation, tol: float, rounded: bool) -> Certificate:
    """The error is half the squared gradient, over the information, for each cell.

    `rounded` says that the tolerance was met before the parameters became float32.
    """
    error = likelihood.score(point).gain / likelihood.cells
    status = status_from(error, tol, proven=False)
    claim = (
        f"By its gradient, one more step would raise the log likelihood (with variances floored "
        f"at {FLOOR:.0e}) by {error:.1e} for each cell"
    )
    return Certificate(
        status=status,
        claim=claim
        + _rest(status, error, tol, "that no higher peak exists is not proven", rounded),
        error=error,
        tolerance=tol,
        method="em",
        passes=likelihood.meter.passes,
    )


def filled_first(components: Certificate, gain: float, tol: float) -> Certificate:
    """For the components of a table whose gaps a model filled. Nothing here is global."""
    error = float(np.max([components.error, gain]))
    status = status_from(error, tol, proven=False)
    claim = (
        f"The model of the gaps is stationary to {gain:.1e} of its variational bound for each "
        f"cell, and the factors are components of the filled panel to {components.error:.1e}"
    )
    claim += _rest(status, error, tol, "that the model is the best one is not proven")
    method = f"variational, {components.method}"
    return replace(components, status=status, claim=claim, error=error, method=method)


def _rest(status: str, error: float, tol: float, caveat: str, rounded: bool = False) -> str:
    if status != "unfinished":
        return f"; {caveat}."
    remedy = "Pass float64 data" if rounded else "Raise max_passes, or use fewer factors or lags"
    warn(
        f"The fit stopped with an error of {error:.1e}, above tol={tol:.1e}. {remedy}.",
        ConvergenceWarning,
    )
    return f"; that misses the tolerance of {tol:.1e}, and nothing is proven."
