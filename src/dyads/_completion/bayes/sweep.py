"""One sweep of coordinate ascent on the variational bound: the long side, then the short one.

With the prior's precision P and mean m, and its sums G and h, a row of noise precision a gets

    covariance = (P + a G)^-1        mean = covariance (P m + a h)

The noise and the prior are then set to their best values (Ilin and Raiko, 2010).
"""

from dataclasses import replace

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.blocks import FusedCells, Gaussians, solve_by_kernel, solve_rows, widened
from dyads._completion.posterior import (
    LEAST_NOISE,
    NOISE_CELLS,
    Side,
    Sides,
    SufficientStatistics,
    Sums,
)
from dyads._kernels.buffers import aligned_empty, aligned_zeros, frozen
from dyads._kernels.threads import added, run_each


def swept(statistics: SufficientStatistics, start: Sides, single: bool) -> tuple[Sides, float]:
    """The new sides and their bound, less a constant. That is NaN if the start was no model.

    `single` allows float32 where that is faster.
    """
    data = statistics.data
    long, short = start[data.long_axis], start[1 - data.long_axis]
    try:
        with np.errstate(all="ignore"):
            if data.compiled and data.caches(short.moments.shape[1]):
                found, sums = _fused(statistics, long, short)
                long, first = _updated(long, found)
            else:
                long, first = _updated(
                    long, _solved(long, statistics.sums(short, single), data.compiled)
                )
                sums = statistics.sums(long, single)
            found = _solved(short, sums, data.compiled)
            short, second = _updated(short, found)
            errors = (short.weights * short.precisions) @ np.maximum(found.misfits, 0)
            bound = first + second - errors / 2
    except np.linalg.LinAlgError:
        return start, np.nan
    return (short, long) if data.long_axis else (long, short), bound


def _solved(side: Side, sums: Sums, compiled: bool) -> Gaussians:
    """With each row's whole expected squared error as its misfit."""
    G, h, q = sums
    found = solve_rows((G, h), side.precisions, side.prior, compiled, side.known)
    return found._replace(misfits=found.misfits + q)


def _updated(side: Side, found: Gaussians) -> tuple[Side, float]:
    """The side with these posteriors and the noise and prior to suit, and its part of the bound."""
    precisions = side.best_precisions(np.maximum(found.misfits, 0))
    side = replace(side, means=found.means, moments=found.moments, precisions=precisions)
    mean, covariance = side.best_prior()
    side = replace(side, prior_mean=mean, prior_covariance=covariance)
    log_det = 2 * np.log(np.linalg.cholesky(side.proper_covariance).diagonal()).sum()
    own = side.weights @ ((side.counts + NOISE_CELLS) * np.log(precisions) - found.log_dets)
    shared = log_det + NOISE_CELLS * np.log(side.typical_precision)
    return side, float(own - side.weights.sum() * shared) / 2


def _fused(statistics: SufficientStatistics, side: Side, other: Side) -> tuple[Gaussians, Sums]:
    """`_solved` for the long side, and the short side's sums, in one pass over the cells."""
    data, d, prior = statistics.data, side.rank + 2, side.prior
    data.meter.passes += 1
    blocks = frozen(other.moments), frozen(widened(other.means))
    widths, long, short = [B.shape[1] for B in blocks], len(side.weights), len(other.weights)
    G, h = (aligned_empty(long, width) for width in widths)
    found = Gaussians(h, G, np.empty(long), np.empty(long))
    source = frozen(data.starts), frozen(data.indices), frozen(data.values), LEAST_NOISE**2
    given = (*blocks, frozen(other.precisions * other.weights))
    if side.own_noise:  # the weight times `noise_precisions`
        tops = side.weights * (NOISE_CELLS + side.counts)
        weighting = frozen(tops), NOISE_CELLS / side.typical_precision, 1.0
    else:
        weighting = frozen(side.weights * side.precisions), 1.0, 0.0

    def task(rows: Array) -> Sums:
        G, h = (aligned_zeros((short, width)) for width in widths)
        cells = FusedCells(source, given, weighting, (G, h, np.zeros(short)))
        solve_by_kernel(rows, found, side.precisions, prior, side.known, cells)
        return cells.sums

    threads = data.threads(2 * sum(widths))
    sums = added(run_each(task, data.shares(threads, overhead=d + 4)))
    return found._replace(means=h[:, :d]), sums
