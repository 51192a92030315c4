"""The residual and the gradient of any coefficients, with their rounding. No solver is imported."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._linalg.tall import lengths
from dyads._lstsq.precise import FAR, Pair, precise_residuals, precise_sum
from dyads._lstsq.problem import LstsqProblem

_PRECISE_EPS = 1e-22  # of `precise_residuals`, whose 27 digits are those of the largest entries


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


def measure(problem: LstsqProblem, X: Array, precise: bool = False) -> Measured:
    Y, penalty = X * problem.lengths[:, None], problem.penalty
    if precise:
        R, G, intercept = precise_residuals(problem, X)
    else:
        R, G = problem.Z.residual_products(Y, problem.T)
        intercept = plus_means(problem, problem.level, -X)
    G = G - penalty * (penalty * Y)
    return Measured(X, Y, R, G, intercept, lengths(penalty * Y), precise)


def plus_means(problem: LstsqProblem, level: Array, X: Array) -> Pair:
    """``level + mean @ X``, whose terms may cancel."""
    if (columns := problem.columns) is None:
        return level, 0 * level
    return precise_sum(level, np.r_[columns.shift, columns.rest], np.vstack([X, X]))


def residual_rounding(problem: LstsqProblem, state: Measured) -> Array:
    """How far the computed residual can be from the true one, in length."""
    if not state.precise:
        return np.asarray(8 * problem.Z.eps * (lengths(state.Y) + problem.response_lengths))
    terms = lengths(state.Y * problem.offsets[:, None]) + problem.uncentred_lengths
    return np.asarray(8 * EPS * state.residual + _PRECISE_EPS * terms)


def gradient_rounding(problem: LstsqProblem, state: Measured) -> Array:
    """How far G can be from the gradient at the computed residual."""
    if not state.precise:
        return np.asarray(8 * problem.Z.eps * state.misfit)
    # The mean of R, itself the rounding of ``mean @ X``, is taken out of G in plain doubles.
    offsets = np.minimum(problem.offsets, FAR)
    drift = EPS * (lengths(state.Y * offsets[:, None]) + problem.uncentred_lengths)
    share = 4 * EPS * drift * (problem.columns is not None) + _PRECISE_EPS * state.misfit
    return np.asarray(4 * EPS * lengths(state.G) + offsets.max() * share)
