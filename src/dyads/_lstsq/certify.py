"""How good any claimed solution is, measured on the data. No solver is imported.

Two figures decide. The backward error says that x solves a nearby problem, but it is tiny for any
x that has blown up along a weak direction. The excess ``objective - least objective = |P r|^2``,
with P the projector on the range of the columns, says that no other x fits better. Throughout, a
ridge counts as extra rows ``diag(penalty)`` of Z, with a response of zero.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Certificate, status_from
from dyads._linalg.tall import lengths
from dyads._lstsq.precise import FAR, Pair, precise_residuals, precise_sum
from dyads._lstsq.problem import Problem
from dyads._lstsq.relations import Relations
from dyads._matrices.dense import Dense
from dyads._matrices.intake import can_scan

_EPS = float(np.finfo(np.float64).eps)
_PRECISE_EPS = 1e-22  # of `precise_residuals`, whose 27 digits are those of the largest entries
_NEGLIGIBLE = 1e-12  # a smaller error is not worth a pass to bound it better
_VECTORS_AT_ONCE = 32


@dataclass(frozen=True)
class Measured:
    """Coefficients, and what the data says about them."""

    X: Array
    Y: Array  # X for the unit columns
    R: Array
    G: Array  # minus half the objective's gradient in Y
    intercept: Pair  # the one that R has, which is the best for X, as a sum of two doubles
    penalised: Array  # the length of ``penalty * Y``
    precise: bool

    @cached_property
    def misfit(self) -> Array:
        """The length of each column of R."""
        return lengths(self.R)

    @property
    def residual(self) -> Array:
        """The square root of each objective."""
        return np.asarray(np.hypot(self.misfit, self.penalised))


@dataclass(frozen=True)
class SingularBound:
    """No singular value of the unit columns lies between `cutoff` and `smallest`.

    It is the outcome of a random search, and wrong with probability `risk` at most.
    """

    smallest: float
    cutoff: float  # zero if there is no null space
    risk: float


@dataclass(frozen=True)
class Hints:
    """What a solver offers. `step` and `root` are checked, so poor ones only loosen the bounds."""

    step: Array | None = None  # a correction of Y
    root: Array | None = None  # K, whose columns span the kept directions, with Z K orthonormal
    cutoff: float = 0.0  # of the singular values that K leaves out
    singular: SingularBound | None = None
    relations: Relations | None = None


@dataclass(frozen=True)
class Verdict:
    """The figures for the returned numbers. Arrays have an entry or a column for each response."""

    R: Array  # with the returned intercept
    misfit: Array  # the lengths of its columns
    error: float
    objective: float
    lower_bound: float
    gap: float
    worst_gap: float  # of any one response
    exact: bool  # some objective was too small to divide by; see `_least_divisor`
    rounded: bool  # rounding explains the gap, so no method would close it
    lost: float  # the excess over the objective of x = 0
    cutoff: float  # the bound leaves out the directions that were dropped at this cut-off
    risk: float


def measure(problem: Problem, X: Array, precise: bool = False) -> Measured:
    Y, penalty = X * problem.lengths[:, None], problem.penalty
    if precise:
        R, G, intercept = precise_residuals(problem, X)
    else:
        R, G = problem.Z.residual_products(Y, problem.T)
        intercept = plus_means(problem, problem.level, -X)
    G = G - penalty * (penalty * Y)
    return Measured(X, Y, R, G, intercept, lengths(penalty * Y), precise)


def plus_means(problem: Problem, level: Array, X: Array) -> Pair:
    """``level + mean @ X``, whose terms may cancel."""
    if (columns := problem.columns) is None:
        return level, 0 * level
    return precise_sum(level, np.r_[columns.shift, columns.rest], np.vstack([X, X]))


def residual_rounding(problem: Problem, state: Measured) -> Array:
    """How far the computed residual can be from the true one, in length."""
    if not state.precise:
        return np.asarray(8 * problem.Z.eps * (lengths(state.Y) + problem.response_lengths))
    terms = lengths(state.Y * problem.offsets[:, None]) + problem.uncentred_lengths
    return np.asarray(8 * _EPS * state.residual + _PRECISE_EPS * terms)


def _gradient_rounding(problem: Problem, state: Measured) -> Array:
    """How far G can be from the gradient at the computed residual."""
    if not state.precise:
        return np.asarray(8 * problem.Z.eps * state.misfit)
    # The mean of R, itself the rounding of ``mean @ X``, is taken out of G in plain doubles.
    offsets = np.minimum(problem.offsets, FAR)
    drift = _EPS * (lengths(state.Y * offsets[:, None]) + problem.uncentred_lengths)
    share = 4 * _EPS * drift * (problem.columns is not None) + _PRECISE_EPS * state.misfit
    return np.asarray(4 * _EPS * lengths(state.G) + offsets.max() * share)


@dataclass(frozen=True)
class _Step:
    """Where a step d leads, with ``s = r - Z d``. The first use costs a pass."""

    problem: Problem
    state: Measured
    d: Array

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        return self.problem.Z.both_products(self.d)

    @cached_property
    def moved(self) -> Array:
        """The length of Z d."""
        ridge_rows = lengths(self.problem.penalty * self.d)
        return np.asarray(np.hypot(lengths(self._products[0]), ridge_rows))

    @property
    def left(self) -> Array:
        """The length of s."""
        ridge_rows = lengths(self.problem.penalty * (self.state.Y + self.d))
        return np.asarray(np.hypot(lengths(self.state.R - self._products[0]), ridge_rows))

    @property
    def G(self) -> Array:
        penalty = self.problem.penalty
        return np.asarray(self.state.G - self._products[1] - penalty * (penalty * self.d))

    @property
    def rounding(self) -> Array:
        """G is a difference, and carries the rounding of both terms."""
        return np.asarray(4 * self.problem.Z.eps * self.moved)


def backward_errors(problem: Problem, state: Measured, step: _Step | None = None) -> Array:
    """For each response, a bound on the least change E of the columns that makes X exact.

    Take any d, and let ``s = r - Z d``. Then ``E = (I - P) Z d y^H / |y|^2 - P Z``, with P the
    projection on s, leaves y a residual along s, to which ``Z + E`` is orthogonal. Its norm is at
    most ``hypot(|Z d| / |y|, |Z^H s| / |s|)``. With d = 0 that needs no pass, and nor does
    ``E = r y^H / |y|^2``.
    """
    # A column is measured against its centred length, unless its own rounding is near that large.
    share = 0.1 if np.finfo(problem.Z.dtype).bits == 32 else 1e-6
    reach = np.hypot(np.maximum(share * problem.offsets, 1)[:, None], problem.penalty)
    size, residual = lengths(state.Y * reach), state.residual
    errors = np.minimum(_ratio(lengths(state.G / reach), residual), _ratio(residual, size))
    if step is None or errors.max() <= _NEGLIGIBLE:
        return np.asarray(errors)
    slope = lengths(step.G / reach) + step.rounding
    return np.asarray(np.fmin(errors, np.hypot(_ratio(step.moved, size), _ratio(slope, step.left))))


def _ratio(top: Array, bottom: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(top == 0, 0, top / bottom)


def rounding_allowance(problem: Problem) -> float:
    """What the measurement can hide, and the last digits of columns that count as constant."""
    return 8 * problem.Z.eps + 2 * float(np.finfo(problem.Z.dtype).eps) * _flattened(problem)


def _flattened(problem: Problem) -> bool:
    return problem.columns is not None and bool(problem.columns.spread[~problem.active].any())


@dataclass(frozen=True)
class _Bound:
    """On ``|P r|`` for the computed residual, and what it rests on."""

    length: Array
    rounding: Array | float = 0.0  # the part of it that only covers rounding
    cutoff: float = 0.0
    risk: float = 0.0


def _bounds(
    problem: Problem, state: Measured, hints: Hints, step: _Step | None
) -> Iterator[_Bound]:
    """From ``|P r|^2 = G^H H^+ G``, with H half the Hessian; those that need no pass come first.

    Any ``H >= D^2`` gives ``|P r| <= |G / D|``. A step helps: ``|P r| <= |Z d| + |P (r - Z d)|``.
    """
    yield _Bound(state.residual)
    active, noise = problem.active, _gradient_rounding(problem, state)
    if not active.any():
        yield _Bound(state.penalised)
        return

    def by_diagonal(G: Array, Y: Array, moved: Array | float, noise: Array) -> Iterator[_Bound]:
        penalty = problem.penalty[active]
        if problem.ridge:
            rounding = _ratio(noise, penalty.min())
            yield _Bound(moved + lengths(_ratio(G[active], penalty)) + rounding, rounding)
        if (found := hints.singular) is not None:
            D, idle = np.hypot(found.smallest, penalty), np.zeros(1)
            if found.cutoff:
                D, (G, idle) = np.full_like(D, found.smallest), _in_row_space(problem, hints, G, Y)
            rounding = noise / D.min()
            length = moved + lengths(G[active] / D) + idle + rounding
            yield _Bound(length, rounding, found.cutoff, found.risk)

    def after_step() -> Iterator[_Bound]:
        if step is not None and (problem.ridge or hints.singular):
            moved = step.moved + 8 * problem.Z.eps * lengths(step.d)
            yield from by_diagonal(step.G, state.Y + step.d, moved, noise + step.rounding)

    yield from by_diagonal(state.G, state.Y, 0.0, noise)
    K = hints.root
    cut = K is not None and K.shape[1] < np.count_nonzero(active)
    declared = hints.cutoff > 0 or not cut  # the claim must name what it leaves out
    if K is not None and declared and (least := _least_singular_value(problem, K)) > 0:
        # On the span of K, ``|P r| <= |(Z K)^H r| / (the least singular value of Z K)``.
        G, idle = _in_row_space(problem, hints, state.G, state.Y) if cut else (state.G, 0.0)
        rounding = noise * lengths(lengths(K)[:, None]) / least
        length = lengths(K.conj().T @ G) / least + idle + rounding
        if cut and hints.relations is not None:
            # What Y has along the dropped directions moves the residual outside the kept range.
            stray = hints.cutoff * lengths(_null_part(problem, hints, state.Y))
            length = np.hypot(length, np.sqrt(2 * stray * state.residual))
        yield _Bound(length, rounding, hints.cutoff * cut)
    yield from after_step()


def _in_row_space(problem: Problem, hints: Hints, G: Array, Y: Array) -> tuple[Array, Array]:
    """G without the ridge's pull on the part N of Y in the null space, and ``|penalty * N|``.

    That part fits nothing, so its whole penalty is excess. Where it is not known, all of Y counts.
    """
    if not problem.ridge:
        return G, np.zeros(1)
    pull = problem.penalty * _null_part(problem, hints, Y)
    return G + problem.penalty * pull, lengths(pull)


def _null_part(problem: Problem, hints: Hints, Y: Array) -> Array:
    return Y if hints.relations is None else Y - hints.relations.shortest(problem.lengths, Y)


def _least_singular_value(problem: Problem, K: Array) -> float:
    """A lower bound for ``Z K``, which is near 1 if K is what it should be."""
    Z, (m, n), rank = problem.Z, problem.Z.shape, K.shape[1]
    if not rank:
        return 0.0
    size = float(lengths(lengths(K)[:, None])[0])
    # A sum of m terms errs by about sqrt(m) roundings (Higham and Mary, 2019), in each of the n^2
    # entries. Products with K square no condition number, but take a pass.
    doubt = Z.eps * Z.cancellation * (math.sqrt(m) + n) * n * size * size
    if Z.knows_gram and doubt < 0.5:
        H = Z.gram @ K
    else:
        Z.meter.report("checking the factor")
        whole = Z.traits.place or isinstance(problem.stored, Dense)
        width, doubt = rank if whole else _VECTORS_AT_ONCE, 8 * Z.eps * size
        H = np.hstack([Z.gram_product(K[:, j : j + width]) for j in range(0, rank, width)])
    M = K.conj().T @ (H + problem.penalty * (problem.penalty * K))
    if not np.isfinite(M).all():
        return 0.0
    M = (M + M.conj().T) / 2
    least = 1 - float(np.linalg.norm(M - np.eye(rank)))  # by Weyl's inequality
    if least < 0.9:
        least = float(np.linalg.eigvalsh(M)[0])
    return math.sqrt(max(least - doubt, 0))


def _least_divisor(problem: Problem, tol: float) -> Array:
    """The square root of the smallest objective that a gap is relative to.

    An exact fit leaves only rounding, all of it excess. With this divisor a gap within `tol` puts
    the fit within ``tol |T|`` of the best one, or within the last digits of the response.
    """
    near = tol * problem.response_lengths + 4 * _EPS * problem.uncentred_lengths
    return np.asarray(near / math.sqrt(tol))


def _with_intercept(
    problem: Problem, state: Measured, intercept: Array
) -> tuple[Array, Array, Array]:
    """The residuals, their lengths, and the lengths of their parts along the constant column."""
    if problem.columns is None:
        return state.R, state.misfit, np.zeros(1)
    shift, root = (state.intercept[0] - intercept) + state.intercept[1], math.sqrt(problem.rows)
    if problem.weights is None:
        R = state.R + shift
        total = R.sum(axis=0)
    else:
        roots = np.sqrt(problem.weights)[:, None]
        R = state.R + roots * shift
        total = (roots * R).sum(axis=0)
    hidden = 0 if state.precise else _EPS * np.abs(problem.level) * root  # T's mean, in one double
    return R, lengths(R), np.abs(total) / root + hidden


def judge(
    problem: Problem, state: Measured, intercept: Array, hints: Hints, tol: float, eps: float
) -> Verdict:
    """For the coefficients of `state` and this intercept. `eps` is that of the returned type."""
    step = None if hints.step is None else _Step(problem, state, hints.step)
    error = float(backward_errors(problem, state, step).max())
    R, misfit, constant = _with_intercept(problem, state, intercept)
    residual, slack = np.hypot(misfit, state.penalised), residual_rounding(problem, state)
    divisor = np.maximum(residual, least_divisor := _least_divisor(problem, tol))

    excess, unavoidable = np.full(len(residual), np.inf), np.zeros(len(residual))
    cutoff = risk = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for bound in _bounds(problem, state, hints, step):
            length = np.hypot(bound.length + slack, constant)
            # A response whose gap is closed keeps the bound that closed it, which assumes least.
            if (better := (length < excess) & (_ratio(excess, divisor) ** 2 > tol)).any():
                excess = np.where(better, length, excess)
                unavoidable = np.where(better, bound.rounding, unavoidable)
                cutoff, risk = max(cutoff, bound.cutoff), max(risk, bound.risk)
            if (_ratio(excess, divisor) ** 2 <= tol).all():
                break
    gaps = np.minimum(_ratio(excess, divisor), 1) ** 2
    stored = eps * lengths(state.Y * np.hypot(1, problem.penalty))
    stored += _EPS * np.abs(intercept) * math.sqrt(problem.rows)
    rounded = (gaps <= tol) | (excess <= 2 * (stored + slack + unavoidable))
    # The computed objective has its own rounding, which the lower bound must clear too.
    least = np.maximum(residual - slack, 0)
    least = np.sqrt(np.maximum(least - excess, 0) * (least + np.minimum(excess, least)))
    shares = problem.units / problem.units.max()
    gap = _ratio(
        lengths((np.sqrt(gaps) * divisor * shares)[:, None]), lengths((divisor * shares)[:, None])
    )
    with np.errstate(over="ignore", under="ignore"):
        objective, lower_bound = (np.sum((x * problem.units) ** 2) for x in (residual, least))
    return Verdict(
        R=R,
        misfit=misfit,
        error=error,
        objective=float(objective),
        lower_bound=float(lower_bound),
        gap=float(gap[0] ** 2),
        worst_gap=float(gaps.max()),
        exact=bool((residual < least_divisor).any()),
        rounded=bool(rounded.all()),
        lost=float(_ratio(excess, np.maximum(problem.response_lengths, least_divisor)).max() ** 2),
        cutoff=cutoff,
        risk=risk,
    )


def certificate(
    problem: Problem, verdict: Verdict, tol: float, method: str, *, shortest: bool, split: bool
) -> Certificate:
    """`shortest` says whether the search for the solution of least norm came to its end.

    `split` says that real and imaginary parts were solved apart. They must share one change of the
    columns, which doubles it.
    """
    error = verdict.error * (2 if split else 1) + rounding_allowance(problem)
    status = status_from(error, tol, shortest and verdict.worst_gap <= tol)
    length = "length" if can_scan(problem.stored) else "estimated length"
    claim = (
        f"This is an exact {'ridge' if problem.ridge else 'least-squares'} solution once each "
        f"column{', with its ridge row,' if problem.ridge else ''} is changed by at most "
        f"{error:.1e} of its {length}"
    )
    if status == "unfinished":
        claim += f", which misses the tolerance of {tol:.1e}; nothing more is proven."
    else:
        claim += f". {_about_the_gap(problem, verdict, tol)}"
        claim += (
            " The rank is decided from a cut-off, not proven."
            if shortest
            else " It was not shown to be the shortest solution."
        )
    return Certificate(
        status=status,
        claim=claim,
        error=error,
        tolerance=tol,
        objective=verdict.objective,
        lower_bound=verdict.lower_bound,
        gap=verdict.gap,
        method=method,
        passes=problem.Z.meter.passes,
    )


def _about_the_gap(problem: Problem, verdict: Verdict, tol: float) -> str:
    if verdict.worst_gap >= 1:
        return "It was not shown that no other has a lower objective."
    text = "No other"
    if verdict.cutoff:
        text += f" that differs only along the directions kept at a cut-off of {verdict.cutoff:.1e}"
    text += f" has an objective lower by more than {verdict.worst_gap:.1e} of it"
    if verdict.exact:
        text += f" (for a nearly exact fit, of {tol:.1e} times the response's sum of squares)"
    if _flattened(problem):
        text += ", if columns that vary only in their last digit count as constant"
    if verdict.risk:
        text += f", with a failure probability below {verdict.risk:.0e}"
    return text + ("." if verdict.worst_gap <= tol else f"; the tolerance is {tol:.1e}.")
