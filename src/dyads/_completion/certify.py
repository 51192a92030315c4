"""Measuring a completion against the cells, and saying what that shows. No solver is imported."""

from dataclasses import dataclass

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, status_from
from dyads._completion.blocks import chunks, unpack, widened
from dyads._completion.observed import Observed
from dyads._completion.posterior import NOISE_CELLS, Evidence, Side, Sides

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Goal:
    """The sizes of residual that matter."""

    tol: float
    norm: float  # what the tolerance is relative to
    floor: float  # rounding alone leaves this much

    @staticmethod
    def of(data: Observed, tol: float, dtype: np.dtype) -> "Goal":
        """The norm is about the mean, or a large offset would make any fit look exact.

        It grows towards the plain norm where the offset's rounding would exceed the tolerance.
        """
        whole = float(np.linalg.norm(data.values))
        rounding = whole * max(float(np.finfo(dtype).eps) / 2, 8 * _EPS)
        norm = max(float(data.values.std()) * len(data) ** 0.5, min(4 * rounding / tol, whole))
        return Goal(tol, norm, min(rounding, tol * norm))

    @property
    def exact(self) -> float:
        """This much counts as zero."""
        return self.tol * self.norm


def tangent_size(data: Observed, residual: Array, U: Array, V: Array) -> float:
    """The gradient's norm, with respect to each factor when the other is made orthonormal."""
    P, Q = (widened(np.linalg.qr(X)[0]) for X in (U, V))
    return float(np.linalg.norm(np.concatenate(data.both_sums(residual, P, Q))))


def least_squares(
    data: Observed, U: Array, V: Array, rank: int, goal: Goal, unit: float
) -> Certificate:
    """For U V' as the fit of rank at most `rank`. The data is the user's divided by `unit`."""
    residual = data.values - data.dots(U, V)
    size = float(np.linalg.norm(residual))
    exact = size <= goal.exact
    # Below the allowed rank any dyad may still be added, so the whole residual is the gradient.
    figure = size if exact or U.shape[1] < rank else tangent_size(data, residual, U, V)
    error = figure / (goal.norm or 1)
    status = status_from(error, goal.tol, exact)
    slope = f"The gradient of the squared error at rank {rank} is {error:.1e} of the data's size"
    claims = {
        "optimal": f"The observed cells are reproduced to {error:.1e} of their size, so no matrix "
        "fits them better by more than that; this alone does not show that the gaps are right.",
        "converged": f"{slope}; that no other matrix of this rank fits better is not proven.",
        "unfinished": f"{slope}, which misses the tolerance of {goal.tol:.1e}; nothing is proven.",
    }
    return Certificate(
        status=status,
        claim=claims[status],
        error=error,
        tolerance=goal.tol,
        objective=(size * unit) * (size * unit),
        method="gauss-newton",
        passes=data.meter.passes,
    )


def remaining_gain(evidence: Evidence, sides: Sides) -> float:
    """What the bound would gain, for each cell, from the best change to each block on its own.

    The blocks are the lines' posteriors, their noise precisions and the two priors. The gains are
    added up, and the sum is zero exactly at a stationary point.
    """
    with np.errstate(all="ignore"):
        gains = [_side_gain(evidence, side, other) for side, other in (sides, sides[::-1])]
    return sum(gains) / max(len(evidence.data), 1)


def _side_gain(evidence: Evidence, side: Side, other: Side) -> float:
    (G, h, errors), (P, p), d = evidence.sums(other), side.prior, side.rank + 2
    block, gains = (..., side.free[:, None], side.free), np.empty(len(errors))
    for part in chunks(len(gains), d * d):
        gram, x, covariances = unpack(G[part], d), side.means[part], side.covariances(part)
        pull, alpha = h[part, :d] - np.vecdot(gram, x[:, None]), side.precisions[part, None]
        errors[part] += np.einsum("iab,iab->i", gram, covariances) - np.vecdot(
            x, h[part, :d] + pull
        )
        slope = (p - x @ P + alpha * pull)[:, side.free]
        gains[part] = _divergence(covariances[block], (P + alpha[..., None] * gram)[block], slope)
    ratios = side.precisions / side.best_precisions(errors)
    gains += (NOISE_CELLS + side.counts) * (ratios - 1 - np.log(ratios)) / 2
    mean, covariance = side.best_prior()
    slope = (P @ mean - p)[side.free]
    prior_gain = _divergence(covariance[block], P[block], slope)
    return float(side.weights @ np.abs(gains) + side.weights.sum() * abs(prior_gain))


def _divergence(covariance: Array, precision: Array, slope: Array) -> Array:
    """KL of a Gaussian with this covariance from one with this precision.

    `slope` is the precision times the difference of the means.
    """
    try:
        roots = np.linalg.cholesky(precision), np.linalg.cholesky(covariance)
        step = np.linalg.solve(precision, slope[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full(slope.shape[:-1], np.nan)
    log_det = 2 * np.log(np.einsum("...aa,...aa->...a", *roots)).sum(axis=-1)
    trace = np.einsum("...ab,...ab->...", precision, covariance)
    return (trace - slope.shape[-1] - log_det + np.vecdot(slope, step)) / 2


def variational(gain: float, tol: float, passes: int) -> Certificate:
    status = status_from(gain, tol, proven=False)
    held = (
        f"Updating the rows, columns, noise and priors one at a time would raise the variational "
        f"bound by {gain:.1e} for each cell"
    )
    rest = (
        "; that the bound has no higher maximum, at this rank or another, is not proven."
        if status == "converged"
        else f", which misses the tolerance of {tol:.1e}; nothing is proven."
    )
    return Certificate(
        status=status,
        claim=held + rest,
        error=gain,
        tolerance=tol,
        method="variational",
        passes=passes,
    )
