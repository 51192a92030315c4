"""Measuring a completion against the cells, and saying what that shows. No solver is imported."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._completion.blocks import by_chunks, outer, solve_rows, unpack, widened
from dyads._completion.observed import Observed
from dyads._completion.posterior import NOISE_CELLS, Side, Sides, SufficientStatistics, Sums
from dyads._completion.units import ColumnUnits


@dataclass(frozen=True)
class ResidualGoal:
    """The sizes of residual that matter."""

    tol: float
    norm: float  # what the tolerance is relative to
    floor: float  # rounding alone leaves this much

    @staticmethod
    def of(data: Observed, tol: float, dtype: np.dtype) -> "ResidualGoal":
        """The norm is about the mean, or a large offset would make any fit look exact.

        It grows towards the plain norm where the offset's rounding would exceed the tolerance.
        """
        whole = float(np.linalg.norm(data.values))
        rounding = whole * max(float(np.finfo(dtype).eps) / 2, 8 * EPS)
        norm = max(float(data.values.std()) * len(data) ** 0.5, min(4 * rounding / tol, whole))
        return ResidualGoal(tol, norm, min(rounding, tol * norm))

    @property
    def exact(self) -> float:
        """This much counts as zero."""
        return self.tol * self.norm


def rounded(values: Array, dtype: np.dtype[Any], unit: float = 1.0) -> Array:
    """As they will be once multiplied by `unit`, a power of two, and cast to the answer's type."""
    return (values * unit).astype(dtype).astype(float) / unit


def gradient_norm(data: Observed, residual: Array, U: Array, V: Array) -> float:
    """The gradient's norm, with respect to each factor when the other is made orthonormal."""
    P, Q = (widened(np.linalg.qr(X)[0]) for X in (U, V))
    return float(np.linalg.norm(np.concatenate(data.both_sums(residual, P, Q))))


def least_squares(
    data: Observed, U: Array, V: Array, rank: int, goal: ResidualGoal, unit: float
) -> Findings:
    """For U V' as the fit of rank at most `rank`. The data is the user's divided by `unit`."""
    residual = data.values - data.dots(U, V)
    size = float(np.linalg.norm(residual))
    # Each cell is a sum of r products, whose rounding the rows' and columns' lengths bound.
    terms = np.vecdot(U, U) @ data.totals(0, np.vecdot(V, V)[data.coords(1)])
    rounding = (U.shape[1] + 1) * EPS / 2 * float(np.sqrt(terms))
    exact = size + rounding <= goal.exact
    # Below the allowed rank any dyad may still be added, so the whole residual is the gradient.
    figure = size if exact or U.shape[1] < rank else gradient_norm(data, residual, U, V)
    error = (figure + rounding) / (goal.norm or 1)
    slope = f"The gradient of the squared error at rank {rank} is {error:.1e} of the data's size"
    return Findings(
        error=error,
        tolerance=goal.tol,
        method="gauss-newton",
        passes=data.meter.passes,
        objective=(size * unit) * (size * unit),
        measured=f"The observed cells are reproduced to {error:.1e} of their size"
        if exact
        else slope,
        proof="so no matrix fits them better by more than that" if exact else None,
        unproven="that no other matrix of this rank fits better is not proven",
        limits=("this alone does not show that the gaps are right",) if exact else (),
    )


def returned_gain(
    statistics: SufficientStatistics,
    sides: Sides,
    *,
    units: ColumnUnits,
    dtype: np.dtype[Any],
    unit: float = 1.0,
) -> float:
    """`remaining_gain` of the model that is returned.

    Its means are read back from the factors and offsets, as rounded in the user's units. It does
    not keep the rows' covariances, so those are the ones that the columns imply.
    """
    (rows, columns), r = sides, sides[0].rank
    x, z, varying = rows.means.copy(), columns.means.copy(), units.scale > 0
    left, *scaled = units.factors(x, z)
    right, row_offsets, column_offsets = (rounded(part, dtype, unit) for part in scaled)
    x[:, :r] = rounded(left, dtype)
    if units.has_offsets[0]:
        x[:, r] = row_offsets / units.scale[0]
    z[varying, :r] = right.T[varying] / units.scale[varying, None]
    z[varying, r + 1] = (column_offsets - units.centre)[varying] / units.scale[varying]
    columns = replace(columns, means=z, moments=columns.moments - outer(columns.means) + outer(z))
    with np.errstate(all="ignore"):
        sums = statistics.sums(columns)
        try:
            rows = _with_best_covariances(rows, x, sums[0], statistics.data.compiled)
        except np.linalg.LinAlgError:
            return np.nan
    return remaining_gain(statistics, (rows, columns), sums)


def _with_best_covariances(side: Side, means: Array, G: Array, compiled: bool) -> Side:
    """A row's best covariance is ``(P + alpha G)^-1``, whatever its mean."""
    sums, prior = (G.copy(), np.zeros(means.shape)), (side.prior[0], np.zeros(means.shape[1]))
    covariances = solve_rows(sums, side.precisions, prior, compiled, (side.known[0], 0.0)).moments
    return replace(side, means=means, moments=covariances + outer(means))


def remaining_gain(statistics: SufficientStatistics, sides: Sides, row_sums: Sums) -> float:
    """What the bound would gain, for each cell, from the best change to each block on its own.

    The blocks are the posteriors of the rows and columns, their noise precisions and the two
    priors. The gains are added up, and the sum is zero exactly at a stationary point.
    """
    with np.errstate(all="ignore"):
        gain = _side_gain(sides[0], row_sums) + _side_gain(sides[1], statistics.sums(sides[0]))
    return gain / max(len(statistics.data), 1)


def _side_gain(side: Side, sums: Sums) -> float:
    (G, h, errors), (P, p), d = sums, side.prior, side.rank + 2
    block, gains = (..., side.free[:, None], side.free), np.empty(len(errors))

    def measure(part: slice) -> None:
        gram, x, covariances = unpack(G[part], d), side.means[part], side.covariances(part)
        pull, alpha = h[part, :d] - np.vecdot(gram, x[:, None]), side.precisions[part, None]
        errors[part] += np.einsum("iab,iab->i", gram, covariances) - np.vecdot(
            x, h[part, :d] + pull
        )
        slope = (p - x @ P + alpha * pull)[:, side.free]
        gains[part] = _divergence(covariances[block], (P + alpha[..., None] * gram)[block], slope)

    by_chunks(measure, len(gains), d * d)
    ratios = side.precisions / side.best_precisions(errors)
    gains += (NOISE_CELLS + side.counts) * (ratios - 1 - np.log(ratios)) / 2
    mean, covariance = side.best_prior()
    slope = (P @ mean - p)[side.free]
    prior_gain = _divergence(covariance[block], P[block], slope)
    return float(side.weights @ np.abs(gains) + side.weights.sum() * abs(prior_gain))


def _divergence(covariance: Array, precision: Array, slope: Array) -> Array:
    """KL of a Gaussian with this covariance from one with this precision.

    `slope` is the precision times the difference of the means. The trace and the determinant are
    those of one matrix, L'SL for the precision LL', so that its rounding cancels to first order.
    """
    try:
        root = np.linalg.cholesky(precision)
        ratio = root.mT @ covariance @ root
        log_det = 2 * np.log(np.einsum("...aa->...a", np.linalg.cholesky(ratio))).sum(axis=-1)
        step = np.linalg.solve(precision, slope[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full(slope.shape[:-1], np.nan)
    return (np.einsum("...aa->...", ratio) - slope.shape[-1] - log_det + np.vecdot(slope, step)) / 2


def variational(gain: float, tol: float, passes: int) -> Findings:
    return Findings(
        error=gain,
        tolerance=tol,
        method="variational",
        passes=passes,
        measured="Updating the rows, columns, noise and priors one at a time would raise the "
        f"variational bound by {gain:.1e} for each cell",
        unproven="that the bound has no higher maximum, at this rank or another, is not proven",
    )
