"""The normal equations for arrays whose rank is clear, in few passes and with little set-up.

This serves small calls, where set-up is all the cost, and few columns or many responses. It
gives up at any doubt, such as a gap, an extreme unit or a large condition, for `direct`.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from dyads._base.arrays import Array
from dyads._kernels.threads import single_threaded_blas
from dyads._lstsq import certify, direct, shifted, sliced
from dyads._lstsq.problem import UnitColumns
from dyads._lstsq.rank import CLEAR, Decision
from dyads._lstsq.relations import NO_RELATIONS
from dyads._lstsq.shifted import Moments, Shifted
from dyads._lstsq.solution import Factors, LstsqAnswer
from dyads._matrices.centring import Columns
from dyads._matrices.dense import COMPILED_CELLS
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Adjustment, Storage

_FEW_COLUMNS, _MOST_COLUMNS = 24, 200
_MANY_RESPONSES = 8
_UNREFINED = 4  # the condition up to which squaring it costs only the last digit
# Beyond these conditions, for small work and for any, more digits are worth their time.
_WELL_CONDITIONED, _ILL_CONDITIONED, _SMALL_WORK = 50, 1e3, 2e7
_MOST_CANCELLATION = 100  # and beyond this, among the terms of the intercept
_MOST_CONDITION = 1e4
_MOST_SLICED = 1e7  # the condition about zero that the further digits of `sliced` make up for


def suits(values: Any, B: Any) -> bool:
    """For a real problem. Otherwise the kernels are faster, or the rows are not in memory."""
    if not (isinstance(values, np.ndarray) and isinstance(B, np.ndarray)):
        return False
    m, n = values.shape
    fits = n <= _MOST_COLUMNS and n < m and max(values.itemsize, B.itemsize) <= 8
    return fits and (m * n < COMPILED_CELLS or n <= _FEW_COLUMNS or B.shape[1] >= _MANY_RESPONSES)


def solve(
    system: Shifted, storage: Storage, tol: float, dtype: np.dtype[Any], noise: Array | None
) -> LstsqAnswer | None:
    """None unless the answer is proven optimal."""
    known = system.moments
    if known is None or not known.largest * known.off_centre < _MOST_CONDITION * known.smallest:
        return None
    if np.count_nonzero(known.outer > 100 * known.totals):  # a response was shifted badly
        return None
    problem, lengths = _unit_columns(system, known, storage, noise), known.lengths
    mean, rows = problem.mean, problem.rows
    offsets = (mean / lengths * problem.active).tolist()
    offset = math.hypot(1, max(map(abs, offsets)) * math.sqrt(rows))
    cutoff = sum(problem.rounding(known.largest, offset))
    cutoff += 0 if noise is None else float((noise / lengths).max())
    if not (known.smallest > CLEAR * cutoff and (factored := _factors(problem, known, cutoff))):
        return None
    factors, condition = factored
    small = system.A.size * len(lengths) <= _SMALL_WORK
    careful = condition > (_WELL_CONDITIONED if small else _ILL_CONDITIONED)
    if careful:
        factors = factors._replace(root=_refined_root(system, factors.root, lengths))

    root = factors.root / lengths[:, None]
    x, level = known.cross.dot(root).dot(root.T), known.drift + system.level
    intercept = level - x.dot(mean)
    misfit = abs(known.totals**2 - np.vecdot(known.cross, x)) ** 0.5
    seen = _MOST_CANCELLATION * (abs(intercept) + misfit / math.sqrt(rows))
    careful = careful or bool(np.count_nonzero(abs(level) + np.abs(x).dot(np.abs(mean)) > seen))
    if careful and dtype == x.dtype:
        lightest = 1 if system.weights is None else system.weights.min()
        if not condition * offset < _MOST_SLICED * math.sqrt(lightest):
            return None
        for _ in range(1 + (condition > _ILL_CONDITIONED)):
            total, G = sliced.gradient(system, x, intercept)
            step = G.dot(root).dot(root.T)
            x, intercept = x + step, intercept + (total / known.weight - step.dot(mean))
    else:
        if condition > _UNREFINED:
            _, total, G, _ = system.residuals(x, known.drift - x.dot(known.rest))
            x, level = x + G.dot(root).dot(root.T), level + total / known.weight
        if dtype != x.dtype:
            with np.errstate(all="ignore"):
                if not np.isfinite(x := x.astype(dtype)).all():
                    return None
        intercept = level - x.dot(mean)  # the best for the rounded coefficients

    verdict = shifted.judge(system, x, intercept, tol, cutoff)
    found = certify.findings(problem, verdict, tol, "gram")
    if found.status != "optimal":
        return None
    intercept, level = np.array([intercept, level]).reshape(2, -1)
    x = x.T.reshape(len(lengths), -1)
    return LstsqAnswer(problem, factors, x, intercept, level, verdict, found)


def _factors(problem: UnitColumns, known: Moments, cutoff: float) -> tuple[Factors, float] | None:
    """With the condition that products with the root will show. None if the rank is in doubt."""
    gram, zeros, stretched = known.gram, known.zeros, known.largest * known.off_centre
    if known.rank + len(zeros) == len(gram):
        gram = gram + np.diag(~problem.active) if zeros else gram
        K = lapack.dtrtri(lapack.dpotrf(gram)[0])[0]
        condition = known.largest / known.smallest
        decision = Decision(known.rank, condition, cutoff, known.smallest, largest=known.largest)
        K = K[:, problem.active] if zeros else K
        return Factors(decision, K, NO_RELATIONS), stretched / known.smallest
    problem.Z.remember_gram(gram)
    with single_threaded_blas():  # a triangular solve of any size would start threads
        F, decision, _ = direct.factored(problem, "gram")
        if decision.rank != known.rank:
            return None
        relations = direct.relations_in(problem, F, decision)
        K = direct.root_of(problem, F, relations).to_array()
    condition = stretched * math.sqrt(np.vdot(K, K))
    return (Factors(decision, K, relations), condition) if condition < _MOST_CONDITION else None


def _refined_root(system: Shifted, K: Any, lengths: Array) -> Array:
    """A second Cholesky QR step, which gives standard errors the digits that QR would."""
    R = lapack.dpotrf(system.gram_of(K / lengths[:, None]))[0]
    return np.asarray(K.dot(lapack.dtrtri(R)[0]))


def _unit_columns(
    system: Shifted, known: Moments, storage: Storage, noise: Array | None
) -> UnitColumns:
    """The same columns for later products, such as those of robust errors."""
    weights, shift, rest, lengths = system.weights, system.shift, known.rest, known.lengths
    active, data, columns = lengths > 0, storage, None
    if known.zeros:
        active[known.zeros] = False
    scales = None if weights is None else np.sqrt(weights), active / lengths
    if system.intercept:
        if storage.dtype != shift.dtype:  # to be exact in the kernels
            shift = shift.astype(storage.dtype).astype(float)
            rest = rest + (system.shift - shift)
        data = storage.shifted(shift)
        columns = Columns(data, shift, rest, lengths * active / math.sqrt(known.weight), weights)
    by = Adjustment(*scales, np.ones(len(system.A)), rest) if columns else Adjustment(*scales)
    return UnitColumns(
        Z=Matrix(data, system.meter, by),
        lengths=lengths,
        active=active,
        ridge=0.0,
        stored=storage,
        weights=weights,
        columns=columns,
        noise=noise,
    )
