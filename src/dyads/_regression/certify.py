"""The certificate of a fit with absorbed effects, dummies included. No solver is imported.

With Q a basis of what the dummies D leave of the columns, the excess ``|P r|`` comes from
``|P_D r|``, ``|P_Q r|`` and the angle between the two spans. All lengths are weighted.
"""

import math

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._linalg.tall import lengths
from dyads._lstsq.bounds import Hints, SingularBound, ratio
from dyads._lstsq.verdict import Verdict, least_divisor
from dyads._matrices.powers import power_below
from dyads._matrices.protocol import answer_dtype, scaled
from dyads._regression.dummies import Dummies, Within

_LAST_DIGITS = 16  # the residual is not centred first, so its rounding is so much larger


def explained(D: Dummies, sums: Array, sizes: Array, singular: SingularBound | None) -> Array:
    """A bound on ``|P_D v|``, for columns v with these `sums` by level and these lengths.

    For two effects, the levels are the nodes of a graph and the rows its edges. ``|P_D v|^2`` is
    the least energy of a flow with the divergence `sums` (Thomson's principle). A flow along a
    spanning forest takes fewer than two edges for each level of D2, and none carries over half of
    the total. For more effects, the `singular` bound on S serves.
    """
    rounding = (8 + math.sqrt(D.totals.max())) * EPS * sizes
    first = lengths(sums[: D.first] / np.sqrt(D.totals[: D.first, None])) + rounding
    if D.ways == 1:
        return np.asarray(first)
    rest = D.reduced(sums)
    if D.ways == 2:
        flow = np.abs(rest).sum(axis=0) / 2 + rounding * math.sqrt(D.totals[: D.first].sum())
        others = flow * math.sqrt(2 * len(rest) / (1 if D.weights is None else D.weights.min()))
    elif singular is None:
        return sizes
    else:
        stretch = math.sqrt(D.ways * np.max(D.totals[D.first :] / D.scale[:, 0] ** 2))
        others = (lengths(rest / D.scale) + 2 * stretch * rounding) / singular.smallest
    return np.asarray(np.minimum(np.hypot(first, others), sizes))


def judge(within: Within, coef: Array, effects: Array, hints: Hints, tol: float) -> Verdict:
    """`hints.root` is for the columns of `within` in their own units, and is checked."""
    D, K, sizes, coef = within.dummies, hints.root, within.uncentred, coef.astype(float)
    assert K is not None
    residuals = (within.y - within.X @ coef - D.times(effects))[:, None]
    R, sums = scaled(residuals, within.roots), D.sums(residuals)
    Y = np.concatenate([coef * sizes[:-1], effects * np.sqrt(D.totals)])[:, None]
    misfit, size = lengths(R), lengths(Y)
    slack = 8 * EPS * (np.abs(Y[: len(coef)]).sum() + math.sqrt(D.ways) * size + sizes[-1])

    along, rank = explained(D, sums, misfit, hints.singular), K.shape[1]
    excess = along
    if rank:
        Q = within.V @ np.vstack([K, np.zeros(rank)])
        Q_sums, Q = D.sums(Q), scaled(Q, within.roots)
        gram = Q.T @ Q
        # Q is off the span of the columns and the dummies by the rounding of `within`.
        terms = within.centred[:-1] + lengths(scaled(within.effects[:, :-1], np.sqrt(D.totals)))
        stray = 8 * EPS * float(np.linalg.norm(terms @ np.abs(K)))
        least = math.sqrt(max(np.linalg.eigvalsh(gram)[0] - 1e-9, 0)) - stray
        leaks = explained(D, Q_sums, np.sqrt(gram.diagonal()), hints.singular)
        cosine = (float(np.linalg.norm(leaks)) + stray) / least if least > 0 else 1
        excess = misfit
        if cosine < 1:
            across = (lengths(Q.T @ R) + stray * misfit) / least
            excess = np.hypot(along, across) / math.sqrt(1 - cosine)
    excess = np.minimum(excess, misfit) + slack

    # The backward error, as in `shifted`.
    direction = scaled(R, within.roots) / np.where(misfit > 0, misfit, 1)
    slopes = ratio((within.X.T @ direction)[:, 0], sizes[:-1])
    by_level = ratio(lengths(sums / np.sqrt(D.totals[:, None])), misfit)
    error = np.hypot(np.linalg.norm(slopes), by_level)
    error = error + math.sqrt(len(coef) + D.ways) * ratio(slack, misfit)
    cut = hints.cutoff * (rank < len(coef))
    found = hints.singular if D.ways > 2 and hints.singular else SingularBound(0, 0, 0)
    # Directions that were left out may carry more, but no more than their singular values allow.
    by_excess = ratio(excess, size) + max(cut, found.cutoff) * math.sqrt(len(coef) + D.ways)
    unit = power_below(sizes[-1:])
    rounding = np.finfo(answer_dtype(within.X.dtype)).eps * size
    return Verdict(
        R=R / unit,
        misfit=misfit / unit,
        units=unit,
        totals=within.centred[-1:] / unit,
        residual=misfit / unit,
        slack=slack / unit,
        excess=excess / unit,
        least_divisor=least_divisor(within.centred[-1:], _LAST_DIGITS * sizes[-1:], tol) / unit,
        unavoidable=2 * (slack + rounding) / unit,
        error=float(np.fmin(np.fmin(error, by_excess), ratio(misfit + slack, size))[0]),
        cutoff=max(cut, found.cutoff),
        risk=found.risk,
    )
