"""Absorbing fixed effects: they are projected out of the columns and the response together.

Least squares on what is left gives the same coefficients (Frisch and Waugh, 1933; Lovell, 1963).
The projection is by conjugate gradients on the Schur complement, which `dummies` describes. A step
costs a few operations for each pair of levels that meet, however many rows they share.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import EPS, Array
from dyads._base.errors import InputError
from dyads._base.memory import require_memory
from dyads._base.progress import Meter
from dyads._data.design import Design
from dyads._kernels.threads import run_each, threads_for
from dyads._linalg.tall import lengths
from dyads._lstsq.bounds import Hints, SingularBound
from dyads._lstsq.certify import findings
from dyads._lstsq.cg import RISK, SEEN
from dyads._lstsq.cg_round import PROBES
from dyads._lstsq.plan import LstsqOptions
from dyads._lstsq.solution import LstsqAnswer
from dyads._lstsq.solver import solve
from dyads._matrices.dense import Dense
from dyads._matrices.protocol import scaled
from dyads._regression import certify
from dyads._regression.dummies import Dummies, Within
from dyads._regression.groups import Groups

_GOAL = 1e-14  # for the sums by level, as a share of a column's length
_NEAR_GOAL = 1e-9  # below this, a residual that grows is following rounding
_CLEAN = 1e-10  # a column that may be off by more is projected again
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Absorbed:
    dummies: Dummies
    effects: Array  # of all levels
    within_total: float  # the length of what the effects leave of the response, in its units
    spread: Array  # of the given columns
    of_columns: Array  # each level's part in the fit of each given column by the effects


class _Solved(NamedTuple):
    B: Array
    left: Array  # the lengths of the scaled residuals
    effort: Array  # the sum of the reciprocal Ritz values, as in `_lstsq.cg`


def solve_absorbed(
    data: Design, groups: Sequence[Groups], options: LstsqOptions, meter: Meter
) -> tuple[LstsqAnswer, Absorbed]:
    """The answer has the factors of the projected columns, and the verdict of the whole problem."""
    (m, n), values = data.storage.shape, data.values
    job = f"Absorbing effects from {m:,} x {n:,} numbers"
    require_memory(32 * m * (n + len(groups)), job, "Absorb the other text columns too.")
    D = Dummies(groups, data.weights)
    X = values.toarray() if sp.issparse(values) else values
    jobs: list[Callable[[], Any]] = [lambda: Within(D, X, data.y), lambda: D.components]
    within: Within = run_each(call, jobs, threads_for(m))[0]  # while the levels are tabulated
    noise = _project(within, options.max_passes, meter)
    noise += 2 * _data_rounding(data) * within.uncentred
    if options.method == "cg":  # the effects are found that way, and the rest needs a factor
        options = options._replace(method="auto")
    X, y = within.V[:, :-1], within.V[:, -1:]
    inner = solve(
        X,
        Dense(X),
        y,
        data.weights,
        options,
        data.labels,
        meter,
        for_regression=True,
        noise=noise[:-1],
    )
    if (K := inner.factors.root) is None:
        raise InputError("There are too many columns to factor. Absorb those with many levels.")
    coef, singular = inner.x[:, 0], _singular_bound(D, options, meter) if D.ways > 2 else None
    hints = Hints(None, K / inner.problem.lengths[:, None], inner.factors.decision.cutoff, singular)
    effects = within.effects @ np.append(-coef, 1)
    effects[: D.first] += within.means @ np.append(-coef, 1)
    for last in False, True:
        effects, meter.passes = _normalised(D, effects), meter.passes + 1
        verdict = certify.judge(within, coef, effects, hints, options.tol)
        found = findings(
            inner.problem, verdict, options.tol, "absorb", conditions=", dummies included,"
        )
        if last or found.status == "optimal":
            break
        # The residual of a close fit needs more digits than the columns had.
        sums = D.sums(verdict.R / (1 if within.roots is None else within.roots[:, None]))
        step = _fitted(D, sums, verdict.misfit, options.max_passes, meter)[0]
        effects = effects + step[:, 0] * verdict.units
    total = float(inner.verdict.totals[0] * (inner.verdict.units[0] / verdict.units[0]))
    of_columns = within.effects[:, :-1]
    of_columns[: D.first] += within.means[:-1]
    absorbed = Absorbed(D, effects, total, within.centred[:-1] / math.sqrt(m), of_columns)
    return inner._replace(verdict=verdict, findings=found), absorbed


def _data_rounding(data: Design) -> float:
    """As in `UnitColumns.noise_floors`."""
    eps = float(np.finfo(data.storage.dtype).eps)
    return 16 * eps if eps == EPS else eps / 2


def _project(within: Within, deadline: int, meter: Meter) -> Array:
    """Returns about how much of the effects may be left in each column."""
    sizes = within.centred
    for _ in range(_MOST_ROUNDS):
        meter.passes += 1
        effects, noise = _fitted(
            within.dummies, within.dummies.sums(within.V), sizes, deadline, meter
        )
        within.subtract(effects)
        if meter.passes >= deadline:  # the certificate will say so, and no column is to blame
            return np.minimum(noise, _CLEAN * sizes)
        if (noise <= _CLEAN * sizes).all():
            break
    return noise


def _fitted(
    D: Dummies, sums: Array, sizes: Array, deadline: int, meter: Meter
) -> tuple[Array, Array]:
    """The best effects for columns with these sums and lengths, and the likely error of the fit."""
    rounding = math.sqrt(D.totals.max()) * EPS
    if D.ways == 1:
        return D.completed(sums[:0], sums), rounding * sizes
    sizes = np.where(sizes > 0, sizes, 1)
    B, left, effort = _conjugate_gradients(D, D.reduced(sums / sizes) / D.scale, deadline, meter)
    B /= D.scale
    arithmetic = EPS * lengths(scaled(B, np.sqrt(D.totals[D.first :])))
    noise = 10 * (left + arithmetic) * math.sqrt(1 + 2 * effort.max()) + rounding
    return D.completed(B * sizes, sums), noise * sizes


def _conjugate_gradients(D: Dummies, G: Array, deadline: int, meter: Meter) -> _Solved:
    """For S with a unit diagonal. It is singular, so rounding in G can end the progress early."""
    width, slope = G.shape[1], np.einsum("ij,ij->j", G, G)
    B, P, effort, weight = np.zeros_like(G), G.copy(), np.zeros(width), np.ones(width)
    best, pending = _Solved(B.copy(), np.sqrt(slope), effort.copy()), slope > _GOAL**2
    while pending.any() and meter.passes < deadline:
        meter.passes += 1
        H = D.schur(P / D.scale) / D.scale
        curvature = np.einsum("ij,ij->j", P, H)
        pending &= curvature > 0
        alpha = np.divide(slope, curvature, out=np.zeros(width), where=pending)
        B += alpha * P
        G -= alpha * H
        before, slope = slope, np.einsum("ij,ij->j", G, G)
        beta = np.divide(slope, before, out=np.zeros(width), where=pending)
        P = G + beta * P
        effort, weight, left = effort + alpha * weight, 1 + beta * weight, np.sqrt(slope)
        for kept, new in zip(best, (B, left, effort), strict=True):
            np.copyto(kept, new, where=left <= best.left)
        pending &= (left > _GOAL) & ~((best.left < _NEAR_GOAL) & (left > 100 * best.left))
        meter.report(f"absorbing the effects: sums at {best.left.max():.0e}")
    return best


def _singular_bound(D: Dummies, options: LstsqOptions, meter: Meter) -> SingularBound | None:
    """Of what D1 leaves of the scaled D2, by the argument of `_lstsq.cg` on random starts."""
    starts = np.random.default_rng(options.seed).standard_normal((len(D.scale), PROBES))
    size = math.sqrt(len(starts))
    images = D.schur(starts / D.scale) / D.scale
    B, _, effort = _conjugate_gradients(D, images / size, options.max_passes, meter)
    left, meter.passes = (starts - B * size) / D.scale, meter.passes + 1
    roots = None if D.weights is None else np.sqrt(D.weights)
    misfit = lengths(scaled(D.times(D.completed(left)), roots))
    misfit += 8 * EPS * lengths(scaled(starts / D.scale, np.sqrt(D.totals[D.first :])))
    cutoff, smallest = 2 * float(misfit.max()) / SEEN, 1 / math.sqrt(max(2 * effort.max(), 1))
    return SingularBound(smallest, cutoff, RISK) if cutoff < smallest else None


def _normalised(D: Dummies, effects: Array) -> Array:
    """In each connected set of levels, all effects but the first that was named average zero."""
    effects, sets, count = effects.copy(), D.components, D.components.max() + 1
    for e in range(1, D.ways):
        own, first = D.spans[e], D.spans[0]
        weighed = np.bincount(sets[own], (D.totals * effects)[own], count)
        means = weighed / np.bincount(sets[own], D.totals[own], count)
        effects[own] -= means[sets[own]]
        effects[first] += means[sets[first]]
    return effects
