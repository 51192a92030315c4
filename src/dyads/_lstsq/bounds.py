"""Bounds on the backward error and on the excess objective. No solver is imported.

The excess is ``|P r|^2``, with P the projector on the range of the columns. Throughout, a ridge
counts as extra rows ``diag(penalty)`` of Z, with a response of zero.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from dyads._base.arrays import Array
from dyads._kernels.threads import batched
from dyads._linalg.tall import lengths
from dyads._lstsq.measure import Measured, gradient_rounding
from dyads._lstsq.problem import LstsqProblem
from dyads._lstsq.relations import Relations
from dyads._matrices.matrix import Matrix

_NEGLIGIBLE = 1e-12  # a smaller error is not worth a pass to bound it better
_VECTORS_AT_ONCE = 32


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
    """What a solver offers. Poor offers of a step, a root or a floor only loosen the bounds."""

    step: Array | None = None  # a correction of Y
    root: Array | None = None  # K, whose columns span the kept directions, with Z K orthonormal
    cutoff: float = 0.0  # of the singular values that K leaves out
    singular: SingularBound | None = None
    relations: Relations | None = None
    floor: float = 0.0  # a guess that is below every singular value


@dataclass(frozen=True)
class Step:
    """Where a step d leads, with ``s = r - Z d``. The first use costs a pass."""

    problem: LstsqProblem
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


def backward_errors(problem: LstsqProblem, state: Measured, step: Step | None = None) -> Array:
    """For each response, a bound on the least change E of the columns that makes X exact.

    Take any d, and let ``s = r - Z d``. Then ``E = (I - P) Z d y^H / |y|^2 - P Z``, with P the
    projection on s, leaves y a residual along s, to which ``Z + E`` is orthogonal. Its norm is at
    most ``hypot(|Z d| / |y|, |Z^H s| / |s|)``. With d = 0 that needs no pass, and nor does
    ``E = r y^H / |y|^2``. Waldén, Karlson and Sun (1995) give the least E itself, at more cost.
    """
    # A column is measured against its centred length, unless its own rounding is near that large.
    share = 0.1 if np.finfo(problem.Z.dtype).bits == 32 else 1e-6
    reach = np.hypot(np.maximum(share * problem.offsets, 1)[:, None], problem.penalty)
    size, residual = lengths(state.Y * reach), state.residual
    errors = np.minimum(ratio(lengths(state.G / reach), residual), ratio(residual, size))
    if step is None or errors.max() <= _NEGLIGIBLE or not step.d.any():
        return np.asarray(errors)
    slope = lengths(step.G / reach) + step.rounding
    return np.asarray(np.fmin(errors, np.hypot(ratio(step.moved, size), ratio(slope, step.left))))


def ratio(top: Array, bottom: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(top == 0, 0, top / bottom)


@dataclass(frozen=True)
class ExcessBound:
    """On ``|P r|`` for the computed residual, and what it rests on."""

    length: Array
    rounding: Array | float = 0.0  # the part of it that only covers rounding
    cutoff: float = 0.0
    risk: float = 0.0


def excess_bounds(
    problem: LstsqProblem, state: Measured, hints: Hints, step: Step | None
) -> Iterator[ExcessBound]:
    """From ``|P r|^2 = G^H H^+ G``, with H half the Hessian; those that need no pass come first.

    Any ``H >= D^2`` gives ``|P r| <= |G / D|``. A step helps: ``|P r| <= |Z d| + |P (r - Z d)|``.
    """
    yield ExcessBound(state.residual)
    active, noise = problem.active, gradient_rounding(problem, state)
    if not active.any():
        yield ExcessBound(state.penalised)
        return

    def by_diagonal(
        G: Array, Y: Array, moved: Array | float, noise: Array
    ) -> Iterator[ExcessBound]:
        penalty = problem.penalty[active]
        if problem.ridge:
            rounding = ratio(noise, penalty.min())
            yield ExcessBound(moved + lengths(ratio(G[active], penalty)) + rounding, rounding)
        if (found := hints.singular) is not None:
            D, idle = np.hypot(found.smallest, penalty), np.zeros(1)
            if found.cutoff:
                D, (G, idle) = np.full_like(D, found.smallest), _in_row_space(problem, hints, G, Y)
            rounding = noise / D.min()
            length = moved + lengths(G[active] / D) + idle + rounding
            yield ExcessBound(length, rounding, found.cutoff, found.risk)

    def after_step() -> Iterator[ExcessBound]:
        if step is not None and (problem.ridge or hints.singular):
            moved = step.moved + 8 * problem.Z.eps * lengths(step.d)
            yield from by_diagonal(step.G, state.Y + step.d, moved, noise + step.rounding)

    yield from by_diagonal(state.G, state.Y, 0.0, noise)
    if hints.floor and _is_floor(problem, hints.floor):
        yield ExcessBound((lengths(state.G) + noise) / hints.floor, noise / hints.floor)
    K = hints.root
    cut = K is not None and K.shape[1] < np.count_nonzero(active)
    declared = hints.cutoff > 0 or not cut  # the claim must name what it leaves out
    if K is not None and declared and (least := _least_singular_value(problem, K)) > 0:
        # On the span of K, ``|P r| <= |(Z K)^H r| / (the least singular value of Z K)``.
        G, idle = _in_row_space(problem, hints, state.G, state.Y) if cut else (state.G, 0.0)
        rounding = noise * (size := lengths(lengths(K)[:, None])) / least
        length = lengths(K.conj().T @ G) / least + idle + rounding
        if cut:
            # Rounding turns the kept directions by about eps |K| (Wedin, 1972), and so another
            # storage of the same data would keep others. The gap must cover those too.
            turned = hints.cutoff * np.minimum(problem.Z.eps * size, 1) * lengths(state.Y)
            blur = np.sqrt(2 * turned * state.residual)
            length, rounding = np.hypot(length, blur), np.hypot(rounding, blur)
        if cut and hints.relations is not None:
            # What Y has along the dropped directions moves the residual outside the kept range.
            stray = hints.cutoff * lengths(_null_part(problem, hints, state.Y))
            length = np.hypot(length, np.sqrt(2 * stray * state.residual))
        yield ExcessBound(length, rounding, hints.cutoff * cut)
    yield from after_step()


def _in_row_space(problem: LstsqProblem, hints: Hints, G: Array, Y: Array) -> tuple[Array, Array]:
    """G without the ridge's pull on the part N of Y in the null space, and ``|penalty * N|``.

    That part fits nothing, so its whole penalty is excess. Where it is not known, all of Y counts.
    """
    if not problem.ridge:
        return G, np.zeros(1)
    pull = problem.penalty * _null_part(problem, hints, Y)
    return G + problem.penalty * pull, lengths(pull)


def _null_part(problem: LstsqProblem, hints: Hints, Y: Array) -> Array:
    return Y if hints.relations is None else Y - hints.relations.shortest(problem.lengths, Y)


def _gram_rounding(Z: Matrix) -> float:
    """A sum of m terms errs by about sqrt(m) roundings (Higham and Mary, 2019), in each entry."""
    return Z.eps * Z.cancellation * (math.sqrt(Z.shape[0]) + Z.shape[1]) * Z.shape[1]


def _is_floor(problem: LstsqProblem, floor: float) -> bool:
    """Whether the Gram matrix less that square has a Cholesky factor (Rump, 2006)."""
    shifted = problem.Z.gram.copy()
    shifted[np.diag_indices_from(shifted)] -= floor**2 + 2 * _gram_rounding(problem.Z)
    potrf = scipy.linalg.get_lapack_funcs("potrf", (shifted,))
    return not potrf(shifted.T, lower=True, clean=False, overwrite_a=True)[1]


def _least_singular_value(problem: LstsqProblem, K: Array) -> float:
    """A lower bound for ``Z K``, which is near 1 if K is what it should be."""
    Z, rank = problem.Z, K.shape[1]
    if not rank:
        return 0.0
    size = float(lengths(lengths(K)[:, None])[0])
    # Products with K square no condition number, but take a pass.
    doubt = _gram_rounding(Z) * size * size
    if Z.knows_gram and doubt < 0.5:
        H = Z.gram @ K
    else:
        Z.meter.report("checking the factor")
        width, doubt = rank if Z.traits.wide_blocks else _VECTORS_AT_ONCE, 8 * Z.eps * size
        H = np.hstack([Z.gram_product(K[:, part]) for part in batched(rank, width)])
    M = K.conj().T @ (H + problem.penalty * (problem.penalty * K))
    if not np.isfinite(M).all():
        return 0.0
    M = (M + M.conj().T) / 2
    least = 1 - float(np.linalg.norm(M - np.eye(rank)))  # by Weyl's inequality
    if least < 0.9:
        least = float(np.linalg.eigvalsh(M)[0])
    return math.sqrt(max(least - doubt, 0))
